//! Opens the windows of one process.
//!
//! A window's length is fixed beforehand and its start is random. One that ended on a count of
//! calls would stop at every burst, and miss most of them.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::cost_ledger::CostLedger;
use super::sampled_sites::{Sample, SampledSites, SampledSlot};
use crate::base::sync::lock;
use crate::base::units::counted;
use crate::linux::clock::{now_ns, thread_cpu_ns};
use crate::linux::process::{make_thread_urgent, on_cpu};
use crate::model::event::{GapKind, ProcessId};
use crate::probes::cost::{self, Costs, Usage};
use crate::probes::link::Link;
use crate::probes::state::{Context, ProbeState};
use crate::probes::traced::Traced;
use crate::probes::tracefs::Definition;
use crate::probes::{BpfMaps, Message, Outbox};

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

/// The process has ended, or nothing in it is sampled any more.
pub struct Done;

/// The breakpoints of one window.
struct Linked {
    links: Vec<Link>,
    /// That of the sampled sites. `None` if some link could not be made.
    version: Option<u64>,
    site_count: usize,
}

struct WindowOutcome {
    /// The cost of its calls, over its length.
    load: f64,
    was_aborted: bool,
}

/// What one slot did in a window.
struct SlotCost {
    slot: u32,
    calls: u64,
    cost_ns: f64,
}

/// What a slot would cost if it were traced in full.
#[derive(Default)]
struct SlotLoad {
    load: f64,
    watched_ns: f64,
}

pub struct WindowScheduler {
    state: Arc<Mutex<ProbeState>>,
    ledger: Arc<Mutex<CostLedger>>,
    sampled_sites: Arc<Mutex<SampledSites>>,
    maps: Arc<BpfMaps>,
    /// How many times dearer than their price the calls of the last window were.
    surcharge: f64,
    outbox: Outbox,
    pid: u32,
    process: ProcessId,
    /// Kept between windows, since they are slow to make.
    definitions: Vec<Arc<Definition>>,
    loads: FxHashMap<u32, SlotLoad>,
    has_failed: bool,
}

impl WindowScheduler {
    pub fn new(
        state: &Arc<Mutex<ProbeState>>,
        ledger: &Arc<Mutex<CostLedger>>,
        traced: &Traced,
        context: &Context,
    ) -> Self {
        Self {
            state: state.clone(),
            ledger: ledger.clone(),
            sampled_sites: traced.sampled_sites.clone(),
            maps: context.maps.clone(),
            surcharge: 1.0,
            outbox: context.outbox.clone(),
            pid: traced.pid(),
            process: traced.id(),
            definitions: Vec::new(),
            loads: FxHashMap::default(),
            has_failed: false,
        }
    }

    pub fn run(mut self) -> Result<(), Done> {
        make_thread_urgent();
        // Averages over windows: the cost per time while open, and that of opening and closing.
        let mut load = 0.0;
        let mut fixed_ns = 0.0;
        let mut length_ns = 1e6;
        for round in 1u64.. {
            let idle_before = self.idle_usage();
            let cpu_before_ns = thread_cpu_ns();
            let Linked { links, version, site_count } = self.link()?;
            let window = self.watch(version, length_ns as u64);
            let end_ns = now_ns();
            unlink(links);

            let idle = self.idle_usage().since(idle_before);
            let displaced_ns = (thread_cpu_ns() - cpu_before_ns) as f64 * DISPLACED_SHARE;
            let mut ledger = lock(&self.ledger);
            let work_ns =
                (site_count as f64 * SWITCH_CALLS + DISPLACED_CALLS) * ledger.costs.lowest();
            let switch_ns = ledger.costs.of(idle) * self.surcharge + work_ns.max(displaced_ns);
            ledger.spend(switch_ns);
            let available = (ledger.allowance - ledger.steady_load).max(0.1 * ledger.allowance)
                * if ledger.credit_ns < 0.0 { 0.5 } else { 1.0 };
            drop(ledger);

            let weight = (1.0 / round as f64).max(0.1);
            fixed_ns += weight * (switch_ns - fixed_ns);
            if let Some(WindowOutcome { load: now, was_aborted }) = window {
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
        Ok(())
    }

    fn sleep_until(&self, time_ns: u64) -> Result<(), Done> {
        while !lock(&self.ledger).is_closed {
            match time_ns.checked_sub(now_ns()) {
                Some(left) => std::thread::park_timeout(Duration::from_nanos(left)),
                None => return Ok(()),
            }
        }
        Err(Done)
    }

    fn idle_usage(&self) -> Usage {
        lock(&self.ledger).idle_slot.map(|slot| Usage::read(&self.maps, slot)).unwrap_or_default()
    }

    fn link(&mut self) -> Result<Linked, Done> {
        let mut state = lock(&self.state);
        let (traced, context) = state.same_process(self.pid, self.process).ok_or(Done)?;
        let target = traced.target();
        let sampled_sites = lock(&self.sampled_sites);
        let mut links = Vec::new();
        let mut version = Some(sampled_sites.version);
        for (file, offsets) in &sampled_sites.set.files {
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
        Ok(Linked { links, version, site_count: sampled_sites.set.sites.len() })
    }

    /// Keeps a window open. `None` if the sites changed meanwhile, so that it is of no use.
    fn watch(&mut self, version: Option<u64>, length_ns: u64) -> Option<WindowOutcome> {
        let shared = self.sampled_sites.clone();
        let maps = self.maps.clone();
        let current =
            || Some(lock(&shared)).filter(|sampled_sites| Some(sampled_sites.version) == version);
        let slots = Vec::from_iter(current()?.covered_ns.keys().copied());
        let ledger = lock(&self.ledger);
        let costs = ledger.costs;
        let limit_ns = ledger.allowance * ABORT_NS;
        drop(ledger);
        let before = Vec::from_iter(slots.iter().map(|&slot| Usage::read(&maps, slot)));
        let used = || {
            slots.iter().zip(&before).map(|(&slot, &before)| {
                let usage = Usage::read(&maps, slot).since(before);
                SlotCost { slot, calls: usage.calls, cost_ns: costs.of(usage) }
            })
        };
        let cost_ns = || used().map(|slot| slot.cost_ns).sum::<f64>();

        // Sites open and shut in the same order, so each is open for the same time.
        current()?.open(&maps);
        let start_ns = now_ns();
        while now_ns() < start_ns + length_ns
            && cost_ns() < limit_ns
            && self.sleep_until((now_ns() + CHECK_NS).min(start_ns + length_ns)).is_ok()
        {}
        let mut sampled_sites = current()?;
        let end_ns = sampled_sites.shut(&maps);
        let priced_ns = cost_ns();

        let on_ns = (end_ns - start_ns).max(1) as f64;
        let used = Vec::from_iter(used());
        let extra_ns = self.reprice(&used, costs, priced_ns, on_ns);
        let cost_ns = priced_ns * self.surcharge;
        let mut sample = Sample { process: self.process, start_ns, end_ns, cost_ns, slots: vec![] };
        for SlotCost { slot, calls, cost_ns: slot_ns } in used {
            let off_ns = start_ns.saturating_sub(sampled_sites.covered_ns.insert(slot, end_ns)?);
            sample.slots.push(SampledSlot { slot, calls, off_ns });
            self.note_load(slot, slot_ns / on_ns, on_ns + off_ns as f64);
        }
        self.outbox.send(Message::Window(sample));
        drop(sampled_sites);
        lock(&self.ledger).spend(extra_ns);
        Some(WindowOutcome {
            load: (priced_ns + extra_ns) / on_ns,
            was_aborted: priced_ns >= limit_ns,
        })
    }

    /// Measures what a heavy window's calls really cost, and gives what that adds to their price.
    fn reprice(&mut self, used: &[SlotCost], costs: Costs, priced_ns: f64, on_ns: f64) -> f64 {
        self.surcharge = 1.0;
        let hottest = used.iter().max_by_key(|slot| slot.calls);
        let Some(&SlotCost { slot, .. }) = hottest.filter(|_| priced_ns > HEAVY_LOAD * on_ns)
        else {
            return 0.0;
        };
        // A call's cost differs by a third between cores, with what their sibling threads do.
        self.surcharge = on_cpu(self.maps.recent_cpu(slot), || cost::surcharge(costs));
        priced_ns * (self.surcharge - 1.0) + MEASURING_CALLS * costs.lowest()
    }

    fn note_load(&mut self, slot: u32, now: f64, covered_ns: f64) {
        let SlotLoad { load, watched_ns } = self.loads.entry(slot).or_default();
        *watched_ns += covered_ns;
        // Halfway to a step within a second, so that what was very hot cools in seconds too.
        let weight = (covered_ns / watched_ns.min(COOLING_NS / 4.0)).min(1.0);
        *load += weight * (now - *load);
    }

    /// Goes back to tracing in full what has cooled down.
    fn release_cool(&mut self) -> Result<(), Done> {
        let ledger = lock(&self.ledger);
        let mut room = 0.4 * ledger.allowance - ledger.steady_load;
        let watched = self.loads.iter().filter(|(_, slot)| slot.watched_ns >= COOLING_NS);
        let mut cool = Vec::from_iter(watched.map(|(&slot, &SlotLoad { load, .. })| (load, slot)));
        cool.sort_by(|a, b| a.0.total_cmp(&b.0));
        cool.retain(|(load, _)| {
            room -= load;
            room >= 0.0 && ledger.credit_ns > 0.0
        });
        drop(ledger);
        if cool.is_empty() {
            return Ok(());
        }
        let mut state = lock(&self.state);
        let (traced, context) = state.same_process(self.pid, self.process).ok_or(Done)?;
        let is_hot = |slot: &u32| !cool.iter().any(|(_, cool)| cool == slot);
        let hot = traced.sampled.iter().copied().filter(is_hot);
        let staying = traced.slots.with_all_that_share_sites(hot);
        cool.retain(|(_, slot)| !staying.contains(slot));
        if cool.is_empty() {
            return Ok(());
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
        if traced.sampled.is_empty() { Err(Done) } else { Ok(()) }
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
