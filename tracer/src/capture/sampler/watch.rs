//! Samples every thread of some processes for a while.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustc_hash::FxHashSet;

use super::calls::{Call, runtime_library};
use super::identity::identify;
use super::python;
use super::thread::{Sample, ThreadObservation};
use crate::inspect::AddressSpace;
use crate::inspect::stacks::native::Unwinder;
use crate::inspect::stacks::python::Interpreter;
use crate::linux::process::{raise_limits, uname};
use crate::linux::procfs::Task;
use crate::linux::task_iterator::SavedRegisters;
use crate::model::snapshot::{Process, SCHEMA, Snapshot, State, Thread};
use crate::probes::host;

const MIN_ROUNDS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(50);
const MAX_THREADS: usize = 8192;

struct Target {
    process: Process,
    space: AddressSpace,
    interpreter: Option<Interpreter>,
    threads: BTreeMap<u32, ThreadObservation>,
}

/// Watches for `time`, or until every process has moved on.
pub fn watch(
    found: Vec<(u32, Task, AddressSpace)>,
    time: Duration,
    is_interrupted: &AtomicBool,
) -> Result<Snapshot> {
    raise_limits();
    let (host, mut notes) = (uname().0, BTreeSet::new());
    let chosen: FxHashSet<_> = found.iter().map(|(pid, ..)| *pid).collect();
    let mut targets = Vec::new();
    for (pid, thread, space) in found {
        let interpreter = Interpreter::find(&space).transpose().unwrap_or_else(|reason| {
            notes.insert(format!(
                "{host}: pid {pid} has no Python stacks, since its Python is {reason}."
            ));
            None
        });
        let live = Task(pid).threads().filter(|it| it.is_live());
        let threads: BTreeMap<_, _> =
            live.take(MAX_THREADS).map(|it| (it.0, ThreadObservation::new(it))).collect();
        if threads.len() == MAX_THREADS {
            notes
                .insert(format!("{host}: only {MAX_THREADS} threads of pid {pid} were looked at."));
        }
        targets.push(Target {
            process: identify(&host, pid, thread, &chosen),
            space,
            interpreter,
            threads,
        });
    }
    let saved = match host::is_withheld("task_iterator") {
        true => Err(ErrorKind::Unsupported.into()),
        false => SavedRegisters::new(),
    };
    let mut saved = saved
        .inspect_err(|error| {
            notes.insert(format!(
                "{host}: stacks may be cut short, since the registers of sleeping threads cannot be read ({error})."
            ));
        })
        .ok();

    let mut unwinder = Unwinder::default();
    let (mut start, mut rounds) = (None, 0);
    let watched = loop {
        let round_start = Instant::now();
        saved.iter_mut().for_each(SavedRegisters::forget);
        for target in &mut targets {
            target.look(&mut unwinder, &mut saved)?;
        }
        let start = *start.get_or_insert_with(Instant::now);
        rounds += 1;
        let has_moved = |it: &Target| it.principal().is_none_or(|it| it.state().has_moved());
        if targets.iter().all(has_moved) {
            break start.elapsed();
        }
        // Each thread was seen, and its calls were counted, from before this time until after it.
        let counts = targets.iter().filter_map(|it| it.principal()?.counted_since);
        let watched = round_start.saturating_duration_since(counts.fold(start, Instant::max));
        if rounds >= MIN_ROUNDS && (watched >= time || is_interrupted.load(Ordering::Relaxed)) {
            break watched;
        }
        std::thread::sleep(PAUSE);
    };

    let mut snapshot = Snapshot { schema: SCHEMA, ..Snapshot::default() };
    for target in &targets {
        let pid = target.process.pid;
        let Some(principal) = target.principal() else {
            notes.insert(format!("{host}: pid {pid} exited while it was watched."));
            continue;
        };
        let (tid, watched_ns) = (principal.task.0, watched.as_nanos() as u64);
        snapshot.processes.push(Process { tid, watched_ns, ..target.process.clone() });
        for thread in target.threads.values() {
            snapshot.threads.push(target.describe(thread, &mut unwinder));
            notes.extend(thread.problem.iter().map(|it| format!("{host}: in pid {pid}, {it}.")));
        }
    }
    Ok(Snapshot { notes: notes.into_iter().collect(), ..snapshot })
}

impl Target {
    fn look(&mut self, unwinder: &mut Unwinder, saved: &mut Option<SavedRegisters>) -> Result<()> {
        let reader = self.threads.values().map(|it| it.task).find(|it| it.is_live());
        let stack_of =
            self.interpreter.as_ref().zip(reader).map(|(it, reader)| python::stacks(it, reader));
        let mut is_refused = false;
        self.threads.retain(|&tid, thread| {
            let python_stack = || stack_of.as_ref()?(Task(tid));
            let outcome = thread.look(&self.space, unwinder, saved.as_mut(), python_stack);
            let is_live = thread.task.is_live();
            is_refused |= is_live
                && outcome.as_ref().is_err_and(|it| it.kind() == ErrorKind::PermissionDenied);
            is_live && outcome.is_ok()
        });
        if is_refused {
            bail!("cannot read the stacks of process {}; run it with sudo", self.process.pid);
        }
        Ok(())
    }

    /// The thread that says most about the process. Runtimes keep threads of their own that wait
    /// for ever, so a wait in another thread counts only if it is for work.
    fn principal(&self) -> Option<&ThreadObservation> {
        self.threads.values().min_by_key(|thread| {
            let is_main = thread.task.0 == self.process.pid;
            let is_working = thread.state() == State::Working;
            match () {
                () if is_main && (is_working || thread.is_held()) => 0,
                () if thread.is_held() && thread.call().is_some_and(Call::is_work) => 1,
                () if is_working => 2,
                () if is_main => 3,
                () => 4,
            }
        })
    }

    fn describe(&self, thread: &ThreadObservation, unwinder: &mut Unwinder) -> Thread {
        let none = Sample::default();
        let sample = thread.sample.as_ref().unwrap_or(&none);
        let Sample { addresses, is_complete, call } = sample;
        let runtime_library =
            call.is_none().then(|| runtime_library(&self.space, addresses)).flatten();
        Thread {
            host: self.process.host.clone(),
            pid: self.process.pid,
            tid: thread.task.0,
            rank: self.process.rank,
            name: thread.task.text("comm").trim_end().to_owned(),
            state: thread.state(),
            api: call.as_ref().map(|call| call.api.name.to_string()),
            outside_runtime: call.is_none()
                && runtime_library.is_none()
                && sample.is_telling(&self.space),
            runtime_library,
            stack: addresses.iter().map(|&address| unwinder.frame(&self.space, address)).collect(),
            stack_complete: *is_complete,
            python_stack: thread.python_stack.clone().unwrap_or_default(),
        }
    }
}
