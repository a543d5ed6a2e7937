//! What the threads of a session may ask of the probes. Each method takes the locks that it needs.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;

use super::cost::CostCalibrator;
use super::inspector::Inspector;
use super::state::{Context, ProbeState};
use super::traced::{LowerLayers, Obstacle, Traced};
use super::{BpfMaps, BudgetController, FreedSlots, Outbox, Policy};
use crate::base::sync::lock;
use crate::catalog::Selection;
use crate::inspect::{AddressSpace, Files, lower_layers};
use crate::linux::clock::now_ns;
use crate::linux::process::{pidfd, wait};
use crate::linux::wait_readable;
use crate::model::event::GapKind;

/// A refresh fails if the thread that it works through ends. Each further try picks another.
const MAX_TRIES: usize = 8;

/// How a process came to be traced.
#[derive(Clone, Copy, Default)]
pub struct AttachReason {
    /// The user named it, so it is reported even if it has no runtime.
    pub is_named: bool,
    /// It was running before the trace began.
    pub is_late: bool,
    /// It is under ptrace, so a probe can stop a thread that has loaded a library.
    pub is_held: bool,
}

/// How much is probed.
#[derive(Default)]
pub struct Extent {
    pub processes: usize,
    pub functions: usize,
    /// Some process has a runtime loaded, whether or not any of its functions is selected.
    pub sees_runtime: bool,
}

pub struct Attacher {
    inspector: Mutex<Inspector>,
    state: Arc<Mutex<ProbeState>>,
    outbox: Outbox,
}

impl Attacher {
    pub fn new(maps: Arc<BpfMaps>, files: Files, policy: Policy, outbox: Outbox) -> Result<Self> {
        Ok(Self {
            inspector: Mutex::new(Inspector::new(files, policy)),
            state: Arc::new(Mutex::new(ProbeState::new(maps, outbox.clone())?)),
            outbox,
        })
    }

    fn state(&self) -> MutexGuard<'_, ProbeState> {
        lock(&self.state)
    }

    /// `None` if the process is not followed.
    fn with<T>(&self, pid: u32, work: impl FnOnce(&mut Traced, &mut Context) -> T) -> Option<T> {
        let ProbeState { processes, context, .. } = &mut *self.state();
        processes.get_mut(&pid).map(|traced| work(traced, context))
    }

    pub fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    pub fn freed_slots(&self) -> FreedSlots {
        self.state().context.tables.freed_slots.clone()
    }

    pub fn link_method(&self) -> &'static str {
        self.state().context.linker.method()
    }

    pub fn program_id(&self) -> Option<u32> {
        self.state().context.linker.program_id()
    }

    pub fn open_calibrator(&self) -> Result<CostCalibrator> {
        let own_code = CostCalibrator::find_own_code(lock(&self.inspector).files())?;
        CostCalibrator::new(&own_code, &mut self.state().context)
    }

    pub fn close_calibrator(&self, calibrator: CostCalibrator) {
        calibrator.close(&self.state().context);
    }

    pub fn enforce_budget(
        &self,
        budget: f64,
        calibrator: CostCalibrator,
    ) -> Result<BudgetController> {
        self.set_budget(budget);
        BudgetController::start(&self.state, calibrator)
    }

    pub fn set_budget(&self, budget: f64) {
        self.state().budget = Some(budget);
    }

    /// Starts to follow a process, without looking at it yet.
    pub fn add(&self, pid: u32, reason: AttachReason) -> io::Result<()> {
        let mut state = self.state();
        if !state.is_closed && !state.processes.contains_key(&pid) {
            state.last_id += 1;
            let traced = Traced::new(state.last_id, pid, pidfd(pid)?, reason, self.outbox.clone());
            state.processes.insert(pid, traced);
        }
        Ok(())
    }

    /// Brings a process's probes in step with its mappings. That it has ended is no error.
    ///
    /// `blind_since` is when the change happened, unless the process has been held since.
    pub fn try_refresh(&self, pid: u32, blind_since: Option<u64>) -> io::Result<()> {
        let mut inspector = lock(&self.inspector);
        for _ in 0..MAX_TRIES {
            let Err(error) = self.refresh_once(&mut inspector, pid, blind_since) else { break };
            let is_thread_live = self.with(pid, |traced, _| traced.thread.is_live()) == Some(true);
            if is_thread_live && error.raw_os_error() != Some(libc::ESRCH) {
                return Err(error);
            }
        }
        Ok(())
    }

    /// The state's lock is let go for everything that reads a file.
    fn refresh_once(
        &self,
        inspector: &mut Inspector,
        pid: u32,
        blind_since: Option<u64>,
    ) -> io::Result<()> {
        let begun = self.with(pid, |traced, context| {
            (!traced.has_ended()).then(|| traced.begin_refresh(context, blind_since))
        });
        let Some(subject) = begun.flatten().transpose()? else { return Ok(()) };
        let inspection = inspector.inspect(&subject)?;
        let space = inspection.space.clone();
        let mut unapplied = Some(inspection);
        let mut layers = LowerLayers::default();
        loop {
            let mut state = self.state();
            let Some((traced, context)) = state.same_process(pid, subject.id) else {
                return Ok(());
            };
            if let Some(inspection) = unapplied.take() {
                traced.apply(context, inspection);
            }
            let outcome = traced.place_probes(context, &layers, blind_since);
            drop(state);
            match outcome {
                Ok(()) => return Ok(()),
                Err(Obstacle::ThreadEnded) => {
                    return Err(io::Error::from_raw_os_error(libc::ESRCH));
                }
                Err(Obstacle::NeedsLowerLayers(file)) => {
                    let found = lower_layers(subject.thread, &space.files[&file]);
                    layers.insert(file, found.into_iter().map(Arc::new).collect());
                }
            }
        }
    }

    pub fn refresh(&self, pid: u32, blind_since: Option<u64>) {
        if let Err(error) = self.try_refresh(pid, blind_since) {
            let sentence = format!("Pid {pid} could not be looked at: {error}.");
            self.outbox.gap(GapKind::Refused, 1, sentence);
        }
    }

    pub fn refresh_all(&self, blind_since: Option<u64>) {
        for pid in self.pids() {
            self.refresh(pid, blind_since);
        }
    }

    /// No notice tells that a process has filled a dispatch table, or that a tool has changed one.
    pub fn refresh_changed_tables(&self) {
        for pid in self.pids() {
            let known = self.with(pid, |traced, _| (traced.readings.clone(), traced.thread));
            if known.is_some_and(|(readings, thread)| readings.are_outdated(thread)) {
                // While an entry's probe moves to the function behind a pointer, calls go unseen.
                self.refresh(pid, Some(now_ns()));
            }
        }
    }

    /// Returns once the probes are in step with the changed selection.
    pub fn change_selection<T>(&self, change: impl FnOnce(&mut Selection) -> T) -> T {
        let outcome = change(lock(&self.inspector).selection());
        self.refresh_all(None);
        outcome
    }

    pub fn exec(&self, pid: u32, time_ns: u64) {
        // An inspection of the old program that is under way must not be applied to the new one.
        let _no_inspection = lock(&self.inspector);
        self.with(pid, |traced, context| traced.begin_new_program(context, time_ns));
    }

    /// Says whether the probes hung on that thread, so that a refresh is due.
    pub fn thread_is_ending(&self, pid: u32, tid: u32) -> bool {
        self.with(pid, |traced, _| traced.thread_is_ending(tid)) == Some(true)
    }

    /// For a process whose wait status we collected ourselves.
    pub fn note_status(&self, pid: u32, status: i32) {
        self.with(pid, |traced, _| traced.note_status(Some(status)));
    }

    /// Gives the wait status of a child of ours that has ended. Once it is collected, `/proc` no
    /// longer tells how it ended, so the lock keeps the follower from asking in between.
    pub fn collect_child(&self, pid: u32) -> i32 {
        let mut state = self.state();
        let status = wait(pid as i32, 0).map_or(0, |(_, status)| status);
        if let Some(traced) = state.processes.get_mut(&pid) {
            traced.note_status(Some(status));
        }
        status
    }

    /// Takes out the probes that stop its threads.
    pub fn stop_holding(&self, pid: u32) {
        self.with(pid, |traced, _| traced.reason.is_held = false);
        self.refresh(pid, None);
    }

    /// As of the last refresh, and empty for a process that is not followed.
    pub fn space(&self, pid: u32) -> Arc<AddressSpace> {
        self.with(pid, |traced, _| traced.space.clone()).unwrap_or_default()
    }

    pub fn remove(&self, pid: u32) {
        let mut state = self.state();
        if let Some(traced) = state.processes.remove(&pid) {
            traced.end(&mut state.context);
        }
    }

    pub fn ended(&self) -> Vec<u32> {
        let processes = &self.state().processes;
        let fds = Vec::from_iter(processes.values().map(|traced| traced.pidfd.as_raw_fd()));
        let states = processes.keys().zip(wait_readable(&fds, Duration::ZERO));
        states.filter(|(_, has_ended)| *has_ended).map(|(pid, _)| *pid).collect()
    }

    /// Whether a mapping that was announced has never been seen by a scan, and held a wanted API.
    pub fn missed_runtime(&self, pid: u32, start: u64, path: &Path) -> bool {
        let mut inspector = lock(&self.inspector);
        let space = self.space(pid);
        let was_seen =
            space.mappings.iter().any(|mapping| mapping.start == start && mapping.path == path);
        let is_closed = self.state().is_closed;
        !is_closed && !was_seen && inspector.has_wanted_api(pid, path)
    }

    /// Whether some process has had this function of `--probe`.
    pub fn has_found(&self, symbol: &str) -> bool {
        lock(&self.inspector).has_found(symbol)
    }

    pub fn pids(&self) -> Vec<u32> {
        self.state().processes.keys().copied().collect()
    }

    pub fn pidfds(&self) -> Vec<RawFd> {
        self.state().processes.values().map(|traced| traced.pidfd.as_raw_fd()).collect()
    }

    pub fn follows(&self, pid: u32) -> bool {
        self.state().processes.contains_key(&pid)
    }

    pub fn has_ended(&self, pid: u32) -> bool {
        self.state().processes.get(&pid).is_some_and(Traced::has_ended)
    }

    pub fn has_probes(&self, pid: u32) -> bool {
        self.state().processes.get(&pid).is_some_and(Traced::has_probes)
    }

    pub fn scanned_ns(&self, pid: u32) -> u64 {
        self.state().processes.get(&pid).map_or(0, |traced| traced.scanned_ns)
    }

    pub fn extent(&self) -> Extent {
        let mut extent = Extent::default();
        for traced in self.state().processes.values() {
            extent.sees_runtime |= !traced.space.vendors().is_empty();
            if traced.has_probes() {
                extent.processes += 1;
                extent.functions += traced.probed_functions();
            }
        }
        extent
    }

    /// Stops all counting for good.
    pub fn close(&self) {
        let ProbeState { processes, context, is_closed, .. } = &mut *self.state();
        *is_closed = true;
        for (_, mut traced) in processes.drain() {
            traced.detach(context);
        }
    }

    /// Returns once no breakpoint is left.
    pub fn wait_for_links(&self) {
        let reaper = self.state().context.reaper.clone();
        reaper.wait();
    }
}
