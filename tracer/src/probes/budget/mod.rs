//! Keeps the time that probes add to each process under a share of wall time.
//!
//! Every hit is charged to its process. When one has used up its credit, its hottest functions
//! move behind a gate, which a thread of its own opens for short windows.

mod cost_ledger;
pub mod sampled_sites;
mod window_scheduler;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use cost_ledger::CostLedger;
use rustc_hash::FxHashMap;
use window_scheduler::WindowScheduler;

use super::cost::{self, CostCalibrator, Costs};
use super::traced::Traced;
use super::{Attacher, Context, Message};
use crate::base::units::counted;
use crate::linux::clock::now_ns;
use crate::linux::process::raise_thread_priority;
use crate::linux::{SharedMemory, page_size};
use crate::model::event::{Metadata, ProcessId};

const SECOND_NS: u64 = 1_000_000_000;
const POLL: Duration = Duration::from_millis(50);
/// The rest of the budget is for bursts, and for hits that cost more than measured.
const PLANNED_SHARE: f64 = 0.5;
/// The least that a call puts into the ring.
const BYTES_PER_CALL: f64 = 40.0;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stops its threads when dropped, which must not happen under the attacher's lock.
pub struct BudgetController {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl BudgetController {
    /// Enforces the attacher's `budget`, which may change later.
    pub fn start(attacher: &Arc<Mutex<Attacher>>, meter: CostCalibrator) -> Result<Self> {
        let context = &lock(attacher).context;
        let costs = cost::measure().with_usual_chill();
        log::info!("a traced call costs {costs}");
        let planner = BudgetPlanner {
            attacher: attacher.clone(),
            ring_end: SharedMemory::map(
                context.kernel.events.fd(),
                page_size(),
                page_size(),
                false,
            )?,
            meter,
            costs,
            processes: FxHashMap::default(),
            retired: Vec::new(),
            idle_slots: Vec::new(),
        };
        let stop = Arc::<AtomicBool>::default();
        let stopped = stop.clone();
        Ok(Self { stop, thread: Some(std::thread::spawn(move || planner.run(&stopped))) })
    }
}

impl Drop for BudgetController {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

struct Governed {
    account: Arc<Mutex<CostLedger>>,
    switch: Option<JoinHandle<()>>,
    /// The cost that the reader was last told of, and when.
    reported: (u64, u64),
}

struct BudgetPlanner {
    attacher: Arc<Mutex<Attacher>>,
    /// Tells at a glance that nothing is busy, so that the counts need not be read.
    ring_end: SharedMemory,
    meter: CostCalibrator,
    costs: Costs,
    processes: FxHashMap<ProcessId, Governed>,
    /// Of processes that have ended, until their switches have.
    retired: Vec<Governed>,
    /// These never become an API's, since the ring may still hold their events.
    idle_slots: Vec<u32>,
}

impl BudgetPlanner {
    fn run(mut self, stop: &AtomicBool) {
        raise_thread_priority();
        let (mut looked_ns, mut measured_ns, mut due_bytes) = (0, now_ns(), 0);
        while !stop.load(Ordering::Relaxed) {
            let (now, bytes) = (now_ns(), self.ring_end.word(0).load(Ordering::Relaxed));
            if bytes >= due_bytes || now - looked_ns >= SECOND_NS {
                // The cost follows the processor's clock and load. Estimates depend on it.
                let is_busy = self.processes.values().any(Governed::is_busy);
                if now - measured_ns >= SECOND_NS * if is_busy { 1 } else { 30 } {
                    self.costs.approach(cost::measure());
                    measured_ns = now;
                }
                let allowance = self.look();
                let safe_calls = self.unwatched_ns(allowance) / self.costs.highest();
                (looked_ns, due_bytes) = (now, bytes + (safe_calls * BYTES_PER_CALL) as u64);
            }
            std::thread::park_timeout(POLL);
        }
        self.meter.close(&lock(&self.attacher).context);
        let all = self.processes.into_values().chain(self.retired);
        let switches: Vec<_> = all.filter_map(|it| it.dismiss().switch).collect();
        switches.into_iter().for_each(|switch| _ = switch.join());
    }

    /// What may be spent before the next look. Nothing is sampled while there is credit.
    fn unwatched_ns(&self, allowance: f64) -> f64 {
        let credits = self.processes.values().map(|it| lock(&it.account).credit_ns);
        credits.reduce(f64::min).unwrap_or(0.0).max(allowance * SECOND_NS as f64)
    }

    /// Gives the share of time that each process may be charged.
    fn look(&mut self) -> f64 {
        let attacher = self.attacher.clone();
        let Attacher { context, processes, .. } = &mut *lock(&attacher);
        let allowance = context.budget.unwrap_or(1.0) * PLANNED_SHARE;
        let mut before = std::mem::take(&mut self.processes);
        for traced in processes.values_mut().filter(|traced| traced.has_probes()) {
            let mut governed = before.remove(&traced.info.id).unwrap_or_else(|| Governed {
                account: Arc::new(Mutex::new(CostLedger::new(traced, allowance))),
                switch: None,
                reported: (0, 0),
            });
            self.govern(&mut governed, traced, context, allowance);
            self.processes.insert(traced.info.id, governed);
        }
        self.retired.extend(before.into_values().map(Governed::dismiss));
        let is_done = |it: &mut Governed| it.switch.as_ref().is_none_or(JoinHandle::is_finished);
        let done = self.retired.extract_if(.., is_done);
        self.idle_slots.extend(done.filter_map(|it| lock(&it.account).idle_slot));
        allowance
    }

    fn govern(
        &mut self,
        governed: &mut Governed,
        traced: &mut Traced,
        context: &mut Context,
        allowance: f64,
    ) {
        let mut account = lock(&governed.account);
        (account.allowance, account.costs) = (allowance, self.costs);
        account.charge(traced, &context.kernel);
        let now = (account.spent_ns as u64, now_ns());
        if now.0 != governed.reported.0 && now.1 - governed.reported.1 >= SECOND_NS / 2 {
            governed.reported = now;
            let metadata = Metadata::Overhead { process: traced.info.id, added_ns: now.0 };
            context.outbox.send(Message::Metadata(metadata));
        }
        let hot = traced.with_all_that_share_sites(account.too_hot(&traced.sampled));
        if !hot.is_empty() {
            if account.idle_slot.is_none() {
                account.idle_slot = self.idle_slots.pop().or_else(|| context.tables.slot());
            }
            lock(&traced.gate).idle_slot = account.idle_slot;
            log::info!(
                "pid {}: sampling {}",
                traced.info.pid,
                counted(hot.len() as u64, "function")
            );
            traced.sampled.extend(hot);
            drop(account);
            traced.resample(context);
        }
        governed.switch.take_if(|switch| switch.is_finished());
        if governed.switch.is_none() && !traced.sampled.is_empty() {
            let switch = WindowScheduler::new(&self.attacher, &governed.account, traced, context);
            governed.switch = std::thread::Builder::new().spawn(move || _ = switch.run()).ok();
        }
    }
}

impl Governed {
    /// It is sampled, or would be if calls cost twice their price.
    fn is_busy(&self) -> bool {
        let account = lock(&self.account);
        self.switch.is_some() || 2.0 * account.steady_load > account.allowance
    }

    fn dismiss(self) -> Self {
        lock(&self.account).is_closed = true;
        self.switch.iter().for_each(|switch| switch.thread().unpark());
        self
    }
}
