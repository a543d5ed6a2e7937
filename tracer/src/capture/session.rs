//! A trace in progress, from loading the probe programs to taking the last probe out.

use std::io::{self, PipeWriter, Write};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use aya_log::EbpfLogger;

use super::follower::Follower;
use super::ptrace_supervisor::{self, PtraceSupervisor};
use super::reader::{Reader, WhichTotals};
use super::slow::SlowFilter;
use super::stop::{Ending, StopCondition, StopHandle};
use super::watchdog::Watchdog;
use crate::base::arch::Arch;
use crate::catalog::{Kind, Selection};
use crate::inspect::code::ExitStyle;
use crate::inspect::{AddressSpace, Files, Scope};
use crate::linux::procfs::{Task, descendants};
use crate::linux::{clock, process};
use crate::model::event::{Consumer, GapKind, Meta, Metadata, ProbeCost};
use crate::probes::cost::{self, CostCalibrator};
use crate::probes::{
    AttachReason, Attacher, BpfMaps, BudgetController, Extent, Message, Policy, host, mailbox,
};

const RING_BYTES: usize = 16 << 20;
/// A profiler reads its records in one burst. A job that has loaded nothing yet may bring one.
const RING_BYTES_FOR_BURSTS: usize = 64 << 20;
/// How long the drain leaves the ring alone. Under a budget it fills slowly, and idle time counts.
const DRAIN_PATIENCE: Duration = Duration::from_millis(20);
const DRAIN_PATIENCE_UNDER_BUDGET: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Options {
    pub policy: Policy,
    pub ring_bytes: Option<usize>,
    pub with_children: bool,
    /// The share of wall time that probes may add to each process's threads.
    pub budget: Option<f64>,
    /// Find out what the probes cost, by probing a function of this program.
    pub measures_cost: bool,
    /// The command of [`Session::follow_child`] is to be under ptrace, and may be held.
    pub holds: bool,
    /// APIs may be switched off while others are traced.
    pub changes_selection: bool,
}

struct FollowerThread {
    thread: JoinHandle<()>,
    stop: PipeWriter,
    /// New processes can always come, so it has no reason to end by itself.
    is_scope_open: bool,
}

/// Make one, tell it what to follow and when to stop, and then [`run`](Self::run) it.
pub struct Session {
    attacher: Arc<Attacher>,
    with_children: bool,
    holds: bool,
    reader: Reader,
    probe_log: Option<EbpfLogger<&'static dyn log::Log>>,
    stop: StopCondition,
    follower: Option<FollowerThread>,
    budget_controller: Option<BudgetController>,
    watchdog: Option<Watchdog>,
    /// Closed only once the targets are probed, since a closing holds up new links.
    spent_calibrator: Option<CostCalibrator>,
}

impl Session {
    /// Loads the programs, and starts threads. `scope` is only looked at, to size the ring.
    pub fn new(mut options: Options, scope: &Scope) -> Result<Self> {
        let replaces_links = options.changes_selection || options.budget.is_some();
        if replaces_links && options.policy.exits == ExitStyle::Cheapest {
            options.policy.exits = ExitStyle::ApartFromEntry;
        }
        let first_sample = clock::sample();
        let mut files = Files::new(&options.policy.selection.user_probes);
        let stacks = &options.policy.stacks;
        let slower_than_ns = stacks.slower_than_ns;
        let ring_bytes = options
            .ring_bytes
            .or(stacks.native.is_some().then_some(RING_BYTES_FOR_BURSTS))
            .unwrap_or_else(|| default_ring_bytes(scope, &mut files));
        let with_log = log::log_enabled!(log::Level::Debug);
        let maps = Arc::new(BpfMaps::load(ring_bytes, with_log, stacks, options.holds)?);
        let (outbox, inbox) = mailbox();
        let attacher = Attacher::new(maps.clone(), files, options.policy, outbox.clone())?;
        let attacher = Arc::new(attacher);
        let patience = options.budget.map_or(DRAIN_PATIENCE, |_| DRAIN_PATIENCE_UNDER_BUDGET);
        let mut reader = Reader::new(maps, inbox, attacher.freed_slots(), patience)?;
        reader.slow_filter = slower_than_ns.map(SlowFilter::new);

        let calibrator = match options.budget {
            Some(_) => Some(attacher.open_calibrator().map_err(|error| {
                anyhow!("cannot measure what a probe costs: {error:#}; see `npu-trace doctor`")
            })?),
            None => options.measures_cost.then(|| attacher.open_calibrator().ok()).flatten(),
        };
        let probe_cost = calibrator.as_ref().and_then(|_| {
            let added_ns = cost::least_ns();
            Some(ProbeCost { added_ns, in_latency_ns: reader.take_shortest_call_ns()? })
        });
        // Under a budget, its controller reports the costs.
        if calibrator.is_some() && options.budget.is_none() {
            reader.costs = Some(cost::measure_after_pauses());
        }

        let meta = Meta { slower_than_ns, probe_cost, ..host_meta(attacher.link_method()) };
        outbox.send(Message::Metadata(Metadata::Meta(meta)));
        outbox.send(Message::Metadata(Metadata::Clock(first_sample)));
        if host::has_empty_probes() {
            let sentence = "NPU_TRACE_EMPTY_PROBES is set, so the probes see no call. Unset it.";
            outbox.gap(GapKind::Refused, 1, sentence.to_owned());
        }
        let program_id = with_log.then(|| attacher.program_id()).flatten();
        let mut session = Self {
            with_children: options.with_children,
            holds: options.holds,
            reader,
            probe_log: program_id.and_then(|id| EbpfLogger::init_from_id(id).ok()),
            stop: StopCondition::default(),
            follower: None,
            budget_controller: None,
            watchdog: Some(Watchdog::start(attacher.clone())),
            spent_calibrator: calibrator,
            attacher,
        };
        if let Some(budget) = options.budget
            && let Some(calibrator) = session.spent_calibrator.take()
        {
            session.budget_controller = Some(session.attacher.enforce_budget(budget, calibrator)?);
        }
        Ok(session)
    }

    /// Returns once the probes are live, and keeps them in step from then on.
    pub fn follow(&mut self, scope: Scope, is_late: bool) -> Result<()> {
        let is_scope_open = scope.is_open();
        let follower = Follower::start(self.attacher.clone(), scope, self.with_children, is_late)?;
        let (stopped, stop) = io::pipe()?;
        let thread = std::thread::spawn(move || follower.run(&stopped));
        self.follower = Some(FollowerThread { thread, stop, is_scope_open });
        Ok(())
    }

    /// Follows a child of ours that has not begun its command yet. The thread gives its wait
    /// status, and goes on after the session if the command does.
    pub fn follow_child(&mut self, pid: u32) -> Result<JoinHandle<i32>> {
        if self.holds {
            return self.supervise(pid);
        }
        self.follow(Scope { pids: vec![pid], ..Scope::default() }, false)?;
        let child = process::pidfd(pid)?;
        let attacher = self.attacher.clone();
        Ok(std::thread::spawn(move || {
            process::wait_until_ended(&child);
            attacher.collect_child(pid)
        }))
    }

    fn supervise(&self, pid: u32) -> Result<JoinHandle<i32>> {
        self.attacher.add(pid, AttachReason { is_named: true, is_late: false, is_held: true })?;
        let with_children = self.with_children;
        let mut supervisor = PtraceSupervisor::new(self.attacher.clone(), with_children);
        let (tell, seized) = channel();
        let thread = std::thread::spawn(move || {
            let _ = tell.send(ptrace_supervisor::seize(pid, with_children));
            supervisor.follow(pid)
        });
        seized.recv()?.map_err(|error| {
            anyhow!("cannot use ptrace on the command: {error}; allow ptrace, or use --no-hold")
        })?;
        Ok(thread)
    }

    /// Ends `run` at the handle's word, or after `duration`. The probes are taken out on time
    /// even if the consumer is blocked in its output then.
    pub fn stop_when(&mut self, handle: &StopHandle, duration: Option<Duration>) -> Result<()> {
        self.reader.wake_on(handle.wakeup())?;
        self.stop = StopCondition::new(handle, duration);
        if let Some(watchdog) = &self.watchdog {
            watchdog.enforce(self.stop.clone());
        }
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
        let ending = loop {
            if let Some(ending) = self.step(batch, consumer)? {
                break ending;
            }
            if tick(self, consumer)?.is_break() {
                break Ending::Stopped;
            }
        };
        self.finish(consumer)?;
        Ok(ending)
    }

    /// One turn of `run`, for a caller who keeps the thread. Reads nothing once there is an ending.
    pub fn step(
        &mut self,
        batch: Duration,
        consumer: &mut impl Consumer,
    ) -> Result<Option<Ending>> {
        match self.follower.as_ref().filter(|follower| follower.thread.is_finished()) {
            Some(follower) if follower.is_scope_open => {
                Err(anyhow!("the thread that follows processes failed; please report this"))
            }
            Some(_) => Ok(Some(Ending::ProcessesEnded)),
            None if self.stop.is_met() => Ok(Some(Ending::Stopped)),
            None => self.pump(batch, consumer).map(|()| None),
        }
    }

    /// Waits up to `timeout` for a batch, and passes it on.
    pub fn pump(&mut self, timeout: Duration, consumer: &mut impl Consumer) -> Result<()> {
        self.reader.wait(timeout);
        self.close_spent_calibrator();
        self.probe_log.iter_mut().for_each(EbpfLogger::flush);
        self.reader.read(consumer)
    }

    /// Passes on everything that has happened so far, with fresh totals.
    pub fn catch_up(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        self.reader.catch_up(consumer, WhichTotals::Changed)
    }

    /// Stops counting and passes on the rest. The breakpoints are gone once this is dropped.
    pub fn finish(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        self.stop_probing();
        // Lets the programs that are running now come to their end.
        std::thread::sleep(Duration::from_millis(2));
        self.probe_log.iter_mut().for_each(EbpfLogger::flush);
        self.reader.catch_up(consumer, WhichTotals::All)?;
        if let Some(filter) = &mut self.reader.slow_filter {
            filter.end(|_| true, consumer)?;
        }
        consumer.metadata(&Metadata::End)
    }

    /// Only for a session that began with a budget.
    pub fn set_budget(&self, budget: f64) {
        self.attacher.set_budget(budget);
    }

    pub fn set_selection(&self, selection: Selection) {
        self.change_selection(|current| *current = selection);
    }

    /// Returns once the probes are in step with the change.
    pub fn change_selection<T>(&self, change: impl FnOnce(&mut Selection) -> T) -> T {
        self.attacher.change_selection(change)
    }

    pub fn extent(&self) -> Extent {
        self.attacher.extent()
    }

    /// Whether some process has had this function of `--probe`.
    pub fn has_found(&self, symbol: &str) -> bool {
        self.attacher.has_found(symbol)
    }

    fn close_spent_calibrator(&mut self) {
        if let Some(calibrator) = self.spent_calibrator.take() {
            self.attacher.close_calibrator(calibrator);
        }
    }

    fn stop_probing(&mut self) {
        self.close_spent_calibrator();
        if let Some(watchdog) = self.watchdog.take() {
            watchdog.stop();
        }
        if let Some(mut follower) = self.follower.take() {
            // Both fail only for a thread that has ended already.
            let _ = follower.stop.write_all(&[0]);
            let _ = follower.thread.join();
        }
        self.attacher.close();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.stop_probing();
        self.budget_controller = None;
        self.attacher.wait_for_links();
    }
}

/// The start of a stream that is made on this host, now. `attach` says how its events are got.
pub fn host_meta(attach: &str) -> Meta {
    let (host, kernel) = process::uname();
    Meta {
        host,
        kernel,
        arch: Arch::HOST,
        tracer_version: env!("CARGO_PKG_VERSION").to_owned(),
        start_utc: humantime::format_rfc3339_nanos(SystemTime::now()).to_string(),
        start_ns: clock::now_ns(),
        attach: attach.to_owned(),
        ..Meta::default()
    }
}

fn default_ring_bytes(scope: &Scope, files: &mut Files) -> usize {
    let pids = [scope.pids.clone(), descendants(&scope.pids), scope.members()].concat();
    let mut has_runtime = false;
    let mut has_profiler = false;
    for thread in pids.into_iter().filter_map(|pid| Task(pid).live_thread()) {
        let space = AddressSpace::read(thread, files, &AddressSpace::default()).unwrap_or_default();
        has_runtime |= space.functions().next().is_some();
        has_profiler |= space.functions().any(|(_, function)| function.api.kind == Kind::Records);
    }
    if has_runtime && !has_profiler { RING_BYTES } else { RING_BYTES_FOR_BURSTS }
}
