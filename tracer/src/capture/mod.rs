//! A trace in progress: the probes, the thread that keeps them in step, and the reader.

mod annotate;
mod changes;
mod follower;
mod gpu_kernels;
mod keeper;
pub mod ptrace_supervisor;
mod reader;
mod ring;
pub mod sampler;
mod slow;
mod stacks;
mod stop;
mod totals;
mod windows;

use std::io::{self, PipeWriter, Write};
use std::ops::ControlFlow;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use aya_log::EbpfLogger;
use follower::Follower;
use keeper::Keeper;
use reader::Reader;
use stop::StopCondition;
pub use stop::{Ending, StopHandle};

use crate::base::arch::Arch;
use crate::catalog::{Kind, Selection};
use crate::inspect::code::ExitStyle;
use crate::inspect::{AddressSpace, Files, Scope};
use crate::linux::procfs::{Task, descendants};
use crate::linux::{clock, process};
use crate::model::event::{Consumer, Meta, Metadata, ProbeCost};
use crate::probes::cost::{self, CostCalibrator};
use crate::probes::{Attacher, BpfMaps, BudgetController, Message, Policy, mailbox};

const RING_BYTES: usize = 16 << 20;
/// A profiler reads its records in one burst. A job that has loaded nothing yet may bring one.
const RING_BYTES_FOR_BURSTS: usize = 64 << 20;

#[derive(Clone, Default)]
pub struct Options {
    pub policy: Policy,
    pub ring_bytes: Option<usize>,
    pub with_children: bool,
    /// The share of wall time that probes may add to each process's threads.
    pub budget: Option<f64>,
    /// Find out what the probes cost, by probing a function of this program.
    pub measures_cost: bool,
    /// Some processes will be under ptrace, and may be held.
    pub holds: bool,
    /// APIs may be switched off while others are traced.
    pub changes_selection: bool,
}

pub struct Session {
    pub attacher: Arc<Mutex<Attacher>>,
    with_children: bool,
    reader: Reader,
    probe_log: Option<EbpfLogger<&'static dyn log::Log>>,
    /// With the pipe that stops it.
    follower: Option<(JoinHandle<()>, PipeWriter)>,
    governor: Option<BudgetController>,
    keeper: Keeper,
    stop: StopCondition,
    is_scope_open: bool,
    /// Closed only once the targets are probed, since a closing holds up new links.
    spent_meter: Option<CostCalibrator>,
}

impl Session {
    /// Loads the programs. `scope` is only looked at, to size the ring.
    pub fn new(mut options: Options, scope: &Scope) -> Result<Self> {
        let replaces_links = options.changes_selection || options.budget.is_some();
        if replaces_links && options.policy.exits == ExitStyle::Cheapest {
            options.policy.exits = ExitStyle::ApartFromEntry;
        }
        let first_sample = clock::sample();
        let mut files = Files::new(&options.policy.selection.user_probes);
        let (with_native_stacks, slower_than_ns) =
            (options.policy.stacks.native.is_some(), options.policy.stacks.slower_than_ns);
        let ring_bytes = options
            .ring_bytes
            .or(with_native_stacks.then_some(RING_BYTES_FOR_BURSTS))
            .unwrap_or_else(|| default_ring_bytes(scope, &mut files));
        let with_log = log::log_enabled!(log::Level::Debug);
        let kernel =
            Arc::new(BpfMaps::load(ring_bytes, with_log, &options.policy.stacks, options.holds)?);
        let (outbox, inbox) = mailbox();
        let mut attacher = Attacher::new(kernel.clone(), files, options.policy, outbox.clone())?;
        let context = &mut attacher.context;
        context.budget = options.budget;
        let mut reader = Reader::new(kernel, inbox, context.tables.freed_slots.clone())?;
        reader.slow_filter = slower_than_ns.map(slow::SlowFilter::new);
        let meter = match options.budget {
            Some(_) => Some(CostCalibrator::new(context).map_err(|error| {
                anyhow!("cannot measure what a probe costs: {error:#}; see `npu-trace doctor`")
            })?),
            None => options.measures_cost.then(|| CostCalibrator::new(context).ok()).flatten(),
        };
        let probe_cost = meter.as_ref().and_then(|_| {
            Some(ProbeCost {
                added_ns: cost::least_ns(),
                in_latency_ns: reader.take_shortest_call_ns()?,
            })
        });
        // Under a budget, the governor keeps the account.
        if meter.is_some() && options.budget.is_none() {
            reader.costs = Some(cost::measure_after_pauses());
        }
        let (host, kernel_release) = process::uname();
        let meta = Meta {
            host,
            kernel: kernel_release,
            arch: Arch::HOST,
            tracer_version: env!("CARGO_PKG_VERSION").to_owned(),
            start_utc: humantime::format_rfc3339_nanos(SystemTime::now()).to_string(),
            start_ns: clock::now_ns(),
            attach: context.linker.method().to_owned(),
            slower_than_ns,
            probe_cost,
        };
        outbox.send(Message::Metadata(Metadata::Meta(meta)));
        outbox.send(Message::Metadata(Metadata::Clock(first_sample)));
        let program_id = context.linker.program_id().filter(|_| with_log);
        let attacher = Arc::new(Mutex::new(attacher));
        let mut session = Self {
            with_children: options.with_children,
            reader,
            probe_log: program_id.and_then(|id| EbpfLogger::init_from_id(id).ok()),
            keeper: Keeper::start(attacher.clone()),
            attacher,
            follower: None,
            stop: StopCondition::default(),
            is_scope_open: false,
            governor: None,
            spent_meter: meter,
        };
        if let Some(meter) = session.spent_meter.take_if(|_| options.budget.is_some()) {
            session.governor = Some(BudgetController::start(&session.attacher, meter)?);
        }
        Ok(session)
    }

    pub fn attacher(&self) -> MutexGuard<'_, Attacher> {
        self.attacher.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// Returns once the probes are live, and keeps them in step from then on.
    pub fn follow(&mut self, scope: Scope, is_late: bool) -> Result<()> {
        self.is_scope_open = scope.is_open();
        let follower = Follower::start(&mut self.attacher(), scope, self.with_children, is_late)?;
        let (attacher, (stopped, stop)) = (self.attacher.clone(), io::pipe()?);
        self.follower = Some((std::thread::spawn(move || follower.run(&attacher, &stopped)), stop));
        Ok(())
    }

    /// Takes the probes out after `duration`, or once `is_stopped` is set, even if our caller is
    /// blocked in its output then and does not come to `finish`.
    pub fn stop_even_if_blocked(&self, duration: Option<Duration>, is_stopped: Arc<AtomicBool>) {
        self.keeper.set_end(duration, is_stopped);
    }

    /// Ends `run` at the handle's word, or after `duration`. The probes are taken out on time
    /// even if the consumer is blocked in its output then.
    pub fn stop_when(&mut self, handle: &StopHandle, duration: Option<Duration>) -> Result<()> {
        self.reader.wake_on(handle.wakeup())?;
        self.stop = StopCondition::new(handle, duration);
        self.keeper.set_end(duration, handle.flag());
        Ok(())
    }

    /// Passes the stream on until the session is stopped or its processes have ended, and then
    /// finishes. `tick` follows each batch, and so comes at least once in each `batch` of time.
    pub fn run<C: Consumer>(
        &mut self,
        consumer: &mut C,
        batch: Duration,
        mut tick: impl FnMut(&mut Self, &mut C) -> Result<ControlFlow<()>>,
    ) -> Result<Ending> {
        while !self.stop.is_met() && !self.has_ended() {
            self.pump(batch, consumer)?;
            if tick(self, consumer)?.is_break() {
                break;
            }
        }
        let ending = if self.has_ended() { Ending::ProcessesEnded } else { Ending::Stopped };
        if ending == Ending::ProcessesEnded && self.is_scope_open {
            return Err(anyhow!("the thread that follows processes failed; please report this"));
        }
        self.finish(consumer)?;
        Ok(ending)
    }

    pub fn set_budget(&self, budget: f64) {
        self.attacher().context.budget = Some(budget);
    }

    /// Returns once the probes are in step with it.
    pub fn set_selection(&self, selection: Selection) {
        let mut attacher = self.attacher();
        attacher.context.policy.selection = selection;
        attacher.refresh_all(None);
    }

    /// Whether all the followed processes have ended.
    pub fn has_ended(&self) -> bool {
        self.follower.as_ref().is_some_and(|(thread, _)| thread.is_finished())
    }

    fn close_spent_meter(&mut self) {
        if let Some(meter) = self.spent_meter.take() {
            meter.close(&self.attacher().context);
        }
    }

    fn stop_probing(&mut self) {
        self.close_spent_meter();
        self.keeper.stop();
        if let Some((thread, mut stop)) = self.follower.take() {
            let _ = stop.write_all(&[0]);
            let _ = thread.join();
        }
        self.attacher().close();
    }

    /// Waits up to `timeout` for a batch, and passes it on.
    pub fn pump(&mut self, timeout: Duration, consumer: &mut impl Consumer) -> Result<()> {
        self.reader.wait(timeout);
        self.close_spent_meter();
        self.probe_log.iter_mut().for_each(EbpfLogger::flush);
        self.reader.read(consumer)
    }

    /// Passes on everything that has happened so far.
    pub fn catch_up(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        self.reader.catch_up(consumer, true)
    }

    /// Stops counting and passes on the rest. The breakpoints are gone once this is dropped.
    pub fn finish(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        self.stop_probing();
        // Lets the programs that are running now come to their end.
        std::thread::sleep(Duration::from_millis(2));
        self.probe_log.iter_mut().for_each(EbpfLogger::flush);
        self.reader.catch_up(consumer, false)?;
        if let Some(filter) = &mut self.reader.slow_filter {
            filter.end(|_| true, consumer)?;
        }
        consumer.metadata(&Metadata::End)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop_probing();
        self.governor = None;
        self.attacher().wait_for_links();
    }
}

fn default_ring_bytes(scope: &Scope, files: &mut Files) -> usize {
    let pids = [scope.pids.clone(), descendants(&scope.pids), scope.members()].concat();
    let (mut has_runtime, mut has_profiler) = (false, false);
    for thread in pids.into_iter().filter_map(|pid| Task(pid).live_thread()) {
        let space = AddressSpace::read(thread, files, &AddressSpace::default()).unwrap_or_default();
        has_runtime |= space.functions().next().is_some();
        has_profiler |= space.functions().any(|(_, function)| function.api.kind == Kind::Records);
    }
    if has_runtime && !has_profiler { RING_BYTES } else { RING_BYTES_FOR_BURSTS }
}
