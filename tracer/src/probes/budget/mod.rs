//! Keeps the time that probes add to each process under a share of wall time.
//!
//! Every trap is charged to its process. When one has used up its credit, its hottest functions
//! are sampled: a thread of its own probes them only for short windows.

mod cost_ledger;
pub mod sampled_sites;
mod window_scheduler;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use cost_ledger::CostLedger;
use rustc_hash::FxHashMap;
use window_scheduler::WindowScheduler;

use super::Message;
use super::cost::{self, CostCalibrator, Costs};
use super::state::{Context, ProbeState};
use super::traced::Traced;
use crate::base::sync::lock;
use crate::base::units::counted;
use crate::linux::clock::now_ns;
use crate::linux::process::raise_thread_priority;
use crate::linux::{SharedMemory, page_size};
use crate::model::event::{Metadata, ProcessId};

const SECOND_NS: u64 = 1_000_000_000;
const POLL: Duration = Duration::from_millis(50);
/// The rest of the budget is for bursts, and for traps that cost more than measured.
const PLANNED_SHARE: f64 = 0.5;
/// The least that a call puts into the ring.
const BYTES_PER_CALL: f64 = 40.0;

/// Stops its threads when dropped, which must not happen under the state's lock.
pub struct BudgetController {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl BudgetController {
    /// Enforces the state's `budget`, which may change later.
    pub(super) fn start(
        state: &Arc<Mutex<ProbeState>>,
        calibrator: CostCalibrator,
    ) -> Result<Self> {
        let maps = lock(state).context.maps.clone();
        let costs = cost::measure().with_usual_cold_cost();
        log::info!("a traced call costs {costs}");
        let planner = BudgetPlanner {
            state: state.clone(),
            ring_end: SharedMemory::map(maps.events.fd(), page_size(), page_size(), false)?,
            calibrator,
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

struct ProcessBudget {
    ledger: Arc<Mutex<CostLedger>>,
    scheduler: Option<JoinHandle<()>>,
    /// The cost that the reader was last told of, and when.
    reported_cost_ns: u64,
    reported_at_ns: u64,
}

struct BudgetPlanner {
    state: Arc<Mutex<ProbeState>>,
    /// Reading every slot's counts is dear. While the ring's end hardly moves, no process can have
    /// used up its credit, and they are left unread.
    ring_end: SharedMemory,
    calibrator: CostCalibrator,
    costs: Costs,
    processes: FxHashMap<ProcessId, ProcessBudget>,
    /// Of processes that have ended, until their schedulers have.
    retired: Vec<ProcessBudget>,
    /// These never become an API's, since the ring may still hold their events.
    idle_slots: Vec<u32>,
}

impl BudgetPlanner {
    fn run(mut self, stop: &AtomicBool) {
        raise_thread_priority();
        let mut looked_ns = 0;
        let mut measured_ns = now_ns();
        let mut due_bytes = 0;
        while !stop.load(Ordering::Relaxed) {
            let now = now_ns();
            let bytes = self.ring_end.word(0).load(Ordering::Relaxed);
            if bytes >= due_bytes || now - looked_ns >= SECOND_NS {
                // The cost follows the processor's clock and load. Estimates depend on process.
                let is_busy = self.processes.values().any(ProcessBudget::is_busy);
                if now - measured_ns >= SECOND_NS * if is_busy { 1 } else { 30 } {
                    self.costs.approach(cost::measure());
                    measured_ns = now;
                }
                let allowance = self.look();
                let safe_calls = self.unwatched_ns(allowance) / self.costs.highest();
                looked_ns = now;
                due_bytes = bytes + (safe_calls * BYTES_PER_CALL) as u64;
            }
            std::thread::park_timeout(POLL);
        }
        self.calibrator.close(&lock(&self.state).context);
        let all = self.processes.into_values().chain(self.retired);
        let schedulers: Vec<_> = all.filter_map(|process| process.dismiss().scheduler).collect();
        schedulers.into_iter().for_each(|scheduler| _ = scheduler.join());
    }

    /// What may be spent before the next look. Nothing is sampled while there is credit.
    fn unwatched_ns(&self, allowance: f64) -> f64 {
        let credits = self.processes.values().map(|process| lock(&process.ledger).credit_ns);
        credits.reduce(f64::min).unwrap_or(0.0).max(allowance * SECOND_NS as f64)
    }

    /// Gives the share of time that each process may be charged.
    fn look(&mut self) -> f64 {
        let state = self.state.clone();
        let ProbeState { context, processes, budget, .. } = &mut *lock(&state);
        let allowance = budget.unwrap_or(1.0) * PLANNED_SHARE;
        let mut before = std::mem::take(&mut self.processes);
        for traced in processes.values_mut().filter(|traced| traced.has_probes()) {
            let mut process = before.remove(&traced.id()).unwrap_or_else(|| ProcessBudget {
                ledger: Arc::new(Mutex::new(CostLedger::new(traced, allowance))),
                scheduler: None,
                reported_cost_ns: 0,
                reported_at_ns: 0,
            });
            self.govern(&mut process, traced, context, allowance);
            self.processes.insert(traced.id(), process);
        }
        self.retired.extend(before.into_values().map(ProcessBudget::dismiss));
        let is_done = |process: &mut ProcessBudget| {
            process.scheduler.as_ref().is_none_or(JoinHandle::is_finished)
        };
        let done = self.retired.extract_if(.., is_done);
        self.idle_slots.extend(done.filter_map(|process| lock(&process.ledger).idle_slot));
        allowance
    }

    fn govern(
        &mut self,
        process: &mut ProcessBudget,
        traced: &mut Traced,
        context: &mut Context,
        allowance: f64,
    ) {
        let mut ledger = lock(&process.ledger);
        ledger.allowance = allowance;
        ledger.costs = self.costs;
        ledger.charge(traced, &context.maps);
        let added_ns = ledger.spent_ns as u64;
        let now = now_ns();
        if added_ns != process.reported_cost_ns && now - process.reported_at_ns >= SECOND_NS / 2 {
            process.reported_cost_ns = added_ns;
            process.reported_at_ns = now;
            let metadata = Metadata::Overhead { process: traced.id(), added_ns };
            context.outbox.send(Message::Metadata(metadata));
        }
        let hot = traced.slots.with_all_that_share_sites(ledger.too_hot(&traced.sampled));
        if !hot.is_empty() {
            if ledger.idle_slot.is_none() {
                ledger.idle_slot = self.idle_slots.pop().or_else(|| context.tables.slot());
            }
            lock(&traced.sampled_sites).idle_slot = ledger.idle_slot;
            log::info!("pid {}: sampling {}", traced.pid(), counted(hot.len() as u64, "function"));
            traced.sampled.extend(hot);
            drop(ledger);
            traced.resample(context);
        }
        process.scheduler.take_if(|scheduler| scheduler.is_finished());
        if process.scheduler.is_none() && !traced.sampled.is_empty() {
            let scheduler = WindowScheduler::new(&self.state, &process.ledger, traced, context);
            process.scheduler = std::thread::Builder::new().spawn(move || _ = scheduler.run()).ok();
        }
    }
}

impl ProcessBudget {
    /// It is sampled, or would be if calls cost twice their price.
    fn is_busy(&self) -> bool {
        let ledger = lock(&self.ledger);
        self.scheduler.is_some() || 2.0 * ledger.steady_load > ledger.allowance
    }

    fn dismiss(self) -> Self {
        lock(&self.ledger).is_closed = true;
        self.scheduler.iter().for_each(|scheduler| scheduler.thread().unpark());
        self
    }
}
