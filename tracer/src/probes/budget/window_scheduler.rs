//! Opens the windows of one process.
//!
//! A window's length is fixed beforehand and its start is random. One that ended on a count of
//! calls would stop at every burst, and miss most of them.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::cost_ledger::CostLedger;
use super::lock;
use super::sampled_sites::{Sample, SampledSites, SampledSlot};
use crate::base::units::counted;
use crate::linux::clock::{now_ns, thread_cpu_ns};
use crate::linux::process::{make_thread_urgent, on_cpu};
use crate::model::event::{GapKind, ProcessId};
use crate::probes::cost::{self, Costs, Usage};
use crate::probes::link::{Link, Target};
use crate::probes::traced::Traced;
use crate::probes::tracefs::Definition;
use crate::probes::{Attacher, BpfMaps, Context, Message, Outbox};

/// Closing a link takes the kernel up to half of this.
const CYCLE_NS: f64 = 150e6;
const SHORTEST_NS: f64 = 200e3;
const LONGEST_NS: f64 = 500e6;
/// A window that has cost its allowance for this long ends early: the load has jumped.
const ABORT_NS: f64 = 2e9;
/// A starved kernel can take seconds over one closing, which must not blind us for minutes.
const LONGEST_PAUSE_NS: f64 = 10e9;
const CHECK_NS: u64 = 10_000_000;
/// Writing a breakpoint copies a page of the target and flushes its TLB. In calls, for each site.
const SWITCH_CALLS: f64 = 16.0;
/// Where no core is idle, the work of switching displaces a caller for about this many calls.
const DISPLACED_CALLS: f64 = 64.0;
/// Where calls are cheap, that work is worth more of them. Callers lose this share of its time.
const DISPLACED_SHARE: f64 = 0.5;
/// A window's calls should cost this many times its switching, or its edges are all that it sees.
const WORTH: f64 = 5.0;
/// Above this load, the estimate depends enough on the cost of a call to measure that each time.
const HEAVY_LOAD: f64 = 0.1;
/// What that measuring takes from the thread that it displaces, in calls.
const MEASURING_CALLS: f64 = 24.0;
/// A function goes back to full tracing by its load over about this long.
const COOLING_NS: f64 = 5e9;

pub struct WindowScheduler {
    attacher: Arc<Mutex<Attacher>>,
    account: Arc<Mutex<CostLedger>>,
    gate: Arc<Mutex<SampledSites>>,
    kernel: Arc<BpfMaps>,
    /// How many times dearer than their price the calls of the last window were.
    surcharge: f64,
    outbox: Outbox,
    pid: u32,
    process: ProcessId,
    /// Kept between windows, since they are slow to make.
    definitions: Vec<Arc<Definition>>,
    /// For each slot, its load if it were traced in full, and for how long that has been watched.
    loads: FxHashMap<u32, (f64, f64)>,
    has_failed: bool,
}

impl WindowScheduler {
    pub fn new(
        attacher: &Arc<Mutex<Attacher>>,
        account: &Arc<Mutex<CostLedger>>,
        traced: &Traced,
        context: &Context,
    ) -> Self {
        Self {
            attacher: attacher.clone(),
            account: account.clone(),
            gate: traced.gate.clone(),
            kernel: context.kernel.clone(),
            surcharge: 1.0,
            outbox: context.outbox.clone(),
            pid: traced.info.pid,
            process: traced.info.id,
            definitions: Vec::new(),
            loads: FxHashMap::default(),
            has_failed: false,
        }
    }

    /// Returns when the process has ended, or nothing in it is sampled any more.
    pub fn run(mut self) -> Option<()> {
        make_thread_urgent();
        // Averages over windows: the cost per time while open, and that of opening and closing.
        let (mut load, mut fixed_ns, mut length_ns) = (0.0, 0.0, 1e6);
        for round in 1u64.. {
            let (idle_before, cpu_before_ns) = (self.idle_usage(), thread_cpu_ns());
            let (links, version, sites) = self.link()?;
            let window = self.watch(version, length_ns as u64);
            let end_ns = now_ns();
            unlink(links);

            let idle = self.idle_usage().since(idle_before);
            let displaced_ns = (thread_cpu_ns() - cpu_before_ns) as f64 * DISPLACED_SHARE;
            let mut account = lock(&self.account);
            let work_ns = (sites as f64 * SWITCH_CALLS + DISPLACED_CALLS) * account.costs.lowest();
            let switch_ns = account.costs.of(idle) * self.surcharge + work_ns.max(displaced_ns);
            account.spend(switch_ns);
            let available = (account.allowance - account.steady_load).max(0.1 * account.allowance)
                * if account.credit_ns < 0.0 { 0.5 } else { 1.0 };
            drop(account);

            let weight = (1.0 / round as f64).max(0.1);
            fixed_ns += weight * (switch_ns - fixed_ns);
            if let Some((now, was_aborted)) = window {
                load += if was_aborted { 1.0 } else { weight } * (now - load);
            }
            let worth_ns =
                (available * CYCLE_NS - fixed_ns).max((WORTH * fixed_ns).min(available * 1e9));
            length_ns =
                (worth_ns / load.max(1e-9)).min(4.0 * length_ns).clamp(SHORTEST_NS, LONGEST_NS);
            let off_ns = ((load * length_ns + fixed_ns) / available - length_ns)
                .clamp(CYCLE_NS / 8.0, LONGEST_PAUSE_NS);

            self.release_cool()?;
            // The closing took a part of the pause. What is random must come after it.
            let left_ns = (off_ns - (now_ns() - end_ns) as f64).max(off_ns / 8.0);
            let random = RandomState::new().hash_one(round) as f64 / u64::MAX as f64;
            self.sleep_until(now_ns() + (left_ns * 2.0 * random) as u64)?;
        }
        None
    }

    fn sleep_until(&self, time_ns: u64) -> Option<()> {
        while !lock(&self.account).is_closed {
            match time_ns.checked_sub(now_ns()) {
                Some(left) => std::thread::park_timeout(Duration::from_nanos(left)),
                None => return Some(()),
            }
        }
        None
    }

    fn idle_usage(&self) -> Usage {
        lock(&self.account)
            .idle_slot
            .map(|slot| Usage::read(&self.kernel, slot))
            .unwrap_or_default()
    }

    /// Puts the breakpoints in. Also gives the gate's version, if they all are, and their number.
    fn link(&mut self) -> Option<(Vec<Link>, Option<u64>, usize)> {
        let Attacher { context, processes, .. } = &mut *lock(&self.attacher);
        let traced = processes.get(&self.pid).filter(|it| it.info.id == self.process)?;
        let (gate, target) = (lock(&self.gate), Target { pid: self.pid, thread: traced.thread });
        let (mut links, mut version) = (Vec::new(), Some(gate.version));
        for (file, offsets) in &gate.gated.files {
            match context.linker.link(file, &Vec::from_iter(offsets.iter().copied()), target) {
                Ok(link) => links.push(link),
                Err(error) => {
                    version = None;
                    if target.thread.is_live() && !std::mem::replace(&mut self.has_failed, true) {
                        let sentence = format!("Pid {} missed a window: {error}.", self.pid);
                        self.outbox.gap(GapKind::Refused, 1, sentence);
                    }
                }
            }
        }
        self.definitions = links.iter().filter_map(Link::definition).collect();
        Some((links, version, gate.gated.sites.len()))
    }

    /// Keeps the gate open for a while. Gives the load meanwhile, and whether it was cut short.
    fn watch(&mut self, version: Option<u64>, length_ns: u64) -> Option<(f64, bool)> {
        let (shared, kernel) = (self.gate.clone(), self.kernel.clone());
        let current = || Some(lock(&shared)).filter(|gate| Some(gate.version) == version);
        let slots = Vec::from_iter(current()?.covered_ns.keys().copied());
        let account = lock(&self.account);
        let (costs, limit_ns) = (account.costs, account.allowance * ABORT_NS);
        drop(account);
        let before = Vec::from_iter(slots.iter().map(|&slot| Usage::read(&kernel, slot)));
        // For each slot, its calls and their cost.
        let used = || {
            slots.iter().zip(&before).map(|(&slot, &before)| {
                let usage = Usage::read(&kernel, slot).since(before);
                (usage.calls, costs.of(usage))
            })
        };
        let cost_ns = || used().map(|(_, slot_ns)| slot_ns).sum::<f64>();

        // Sites open and shut in the same order, so each is open for the same time.
        current()?.open(&kernel);
        let start_ns = now_ns();
        while now_ns() < start_ns + length_ns
            && cost_ns() < limit_ns
            && self.sleep_until((now_ns() + CHECK_NS).min(start_ns + length_ns)).is_some()
        {}
        let mut gate = current()?;
        let (end_ns, priced_ns) = (gate.shut(&kernel), cost_ns());

        let on_ns = (end_ns - start_ns).max(1) as f64;
        let used = Vec::from_iter(slots.iter().copied().zip(used()));
        let extra_ns = self.reprice(&used, costs, priced_ns, on_ns);
        let cost_ns = priced_ns * self.surcharge;
        let mut sample = Sample { process: self.process, start_ns, end_ns, cost_ns, slots: vec![] };
        for (slot, (calls, slot_ns)) in used {
            let off_ns = start_ns.saturating_sub(gate.covered_ns.insert(slot, end_ns)?);
            sample.slots.push(SampledSlot { slot, calls, off_ns });
            self.note_load(slot, slot_ns / on_ns, on_ns + off_ns as f64);
        }
        self.outbox.send(Message::Window(sample));
        drop(gate);
        lock(&self.account).spend(extra_ns);
        Some(((priced_ns + extra_ns) / on_ns, priced_ns >= limit_ns))
    }

    /// Measures what a heavy window's calls really cost, and gives what that adds to their price.
    fn reprice(
        &mut self,
        used: &[(u32, (u64, f64))],
        costs: Costs,
        priced_ns: f64,
        on_ns: f64,
    ) -> f64 {
        self.surcharge = 1.0;
        let hottest = used.iter().max_by_key(|(_, (calls, _))| *calls);
        let Some(&(slot, _)) = hottest.filter(|_| priced_ns > HEAVY_LOAD * on_ns) else {
            return 0.0;
        };
        // A call's cost differs by a third between cores, with what their sibling threads do.
        self.surcharge = on_cpu(self.kernel.recent_cpu(slot), || cost::surcharge(costs));
        priced_ns * (self.surcharge - 1.0) + MEASURING_CALLS * costs.lowest()
    }

    fn note_load(&mut self, slot: u32, now: f64, covered_ns: f64) {
        let (load, watched_ns) = self.loads.entry(slot).or_default();
        *watched_ns += covered_ns;
        // Halfway to a step within a second, so that what was very hot cools in seconds too.
        let weight = (covered_ns / watched_ns.min(COOLING_NS / 4.0)).min(1.0);
        *load += weight * (now - *load);
    }

    /// Goes back to tracing in full what has cooled down. `None` if that is everything.
    fn release_cool(&mut self) -> Option<()> {
        let account = lock(&self.account);
        let mut room = 0.4 * account.allowance - account.steady_load;
        let watched = self.loads.iter().filter(|(_, (_, watched_ns))| *watched_ns >= COOLING_NS);
        let mut cool = Vec::from_iter(watched.map(|(&slot, &(load, _))| (load, slot)));
        cool.sort_by(|a, b| a.0.total_cmp(&b.0));
        cool.retain(|(load, _)| {
            room -= load;
            room >= 0.0 && account.credit_ns > 0.0
        });
        drop(account);
        if cool.is_empty() {
            return Some(());
        }
        let Attacher { context, processes, .. } = &mut *lock(&self.attacher);
        let traced = processes.get_mut(&self.pid).filter(|it| it.info.id == self.process)?;
        let is_hot = |slot: &u32| !cool.iter().any(|(_, cool)| cool == slot);
        let staying = traced
            .with_all_that_share_sites(traced.sampled.iter().copied().filter(is_hot).collect());
        cool.retain(|(_, slot)| !staying.contains(slot));
        if cool.is_empty() {
            return Some(());
        }
        for (_, slot) in &cool {
            self.loads.remove(slot);
            traced.sampled.remove(slot);
        }
        traced.resample(context);
        log::info!(
            "pid {}: tracing {} in full again",
            self.pid,
            counted(cool.len() as u64, "function")
        );
        (!traced.sampled.is_empty()).then_some(())
    }
}

/// A breakpoint stays until its last link has begun to close, and each close then waits long.
fn unlink(mut links: Vec<Link>) {
    std::thread::scope(|scope| {
        let last = links.pop();
        for link in links {
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || drop(link));
        }
        drop(last);
    });
}
