//! What a series of samples shows of one process.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use anyhow::{Result, bail};

use super::calls::{Call, runtime_library};
use super::python;
use super::thread::{Sample, ThreadObservation};
use crate::inspect::AddressSpace;
use crate::inspect::stacks::native::Unwinder;
use crate::inspect::stacks::python::Interpreter;
use crate::linux::procfs::Task;
use crate::linux::task_iterator::SavedRegisters;
use crate::model::snapshot::{Process, State, Thread};

const MAX_THREADS: usize = 8192;

/// A process that is to be watched.
pub struct Target {
    pub pid: u32,
    /// The main thread, unless that has exited.
    pub live_thread: Task,
    pub space: AddressSpace,
}

pub struct ProcessObservation {
    pub identity: Process,
    space: AddressSpace,
    interpreter: Option<Interpreter>,
    /// Those that were there at the start, and still are.
    pub threads: BTreeMap<u32, ThreadObservation>,
    /// What cannot be seen of the process as a whole, each as a sentence.
    pub problems: Vec<String>,
}

/// How much a thread says about its process, the most first. Runtimes keep threads of their own
/// that wait for ever, so a wait outside the main thread counts only if it is for work.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Relevance {
    MainUsesRuntime,
    WaitsForWork,
    Works,
    Main,
    Other,
}

impl ProcessObservation {
    pub fn new(identity: Process, space: AddressSpace) -> Self {
        let pid = identity.pid;
        let mut problems = Vec::new();
        let interpreter = Interpreter::find(&space).transpose().unwrap_or_else(|reason| {
            problems.push(format!("pid {pid} has no Python stacks, since its Python is {reason}."));
            None
        });
        let live = Task(pid).threads().filter(|task| task.is_live()).take(MAX_THREADS);
        let threads: BTreeMap<_, _> =
            live.map(|task| (task.0, ThreadObservation::new(task))).collect();
        if threads.len() == MAX_THREADS {
            problems.push(format!("only {MAX_THREADS} threads of pid {pid} were looked at."));
        }
        Self { identity, space, interpreter, threads, problems }
    }

    /// Samples each thread once, and forgets those that have ended.
    pub fn look(
        &mut self,
        unwinder: &mut Unwinder,
        mut saved: Option<&mut SavedRegisters>,
    ) -> Result<()> {
        let reader = self.threads.values().map(|thread| thread.task).find(|task| task.is_live());
        let python_stack_of = (self.interpreter.as_ref().zip(reader))
            .map(|(interpreter, reader)| python::stacks(interpreter, reader));
        let mut is_refused = false;
        self.threads.retain(|&tid, thread| {
            let python_stack = || python_stack_of.as_ref()?(Task(tid));
            let outcome = thread.look(&self.space, unwinder, saved.as_deref_mut(), python_stack);
            let is_live = thread.task.is_live();
            is_refused |= is_live
                && outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
            is_live && outcome.is_ok()
        });
        if is_refused {
            bail!("cannot read the stacks of process {}; run it with sudo", self.identity.pid);
        }
        Ok(())
    }

    /// The thread that stands for the process. `None` once the process has exited.
    pub fn principal(&self) -> Option<&ThreadObservation> {
        self.threads.values().min_by_key(|thread| self.relevance(thread))
    }

    fn relevance(&self, thread: &ThreadObservation) -> Relevance {
        let is_main = thread.task.0 == self.identity.pid;
        let is_working = thread.state() == State::Working;
        if is_main && (is_working || thread.stays_in_call()) {
            Relevance::MainUsesRuntime
        } else if thread.stays_in_call() && thread.call().is_some_and(Call::is_work) {
            Relevance::WaitsForWork
        } else if is_working {
            Relevance::Works
        } else if is_main {
            Relevance::Main
        } else {
            Relevance::Other
        }
    }

    pub fn has_moved_or_exited(&self) -> bool {
        self.principal().is_none_or(|thread| thread.state().has_moved())
    }

    /// Gives names to the addresses of the thread's last sample.
    pub fn describe(&self, thread: &ThreadObservation, unwinder: &mut Unwinder) -> Thread {
        let no_sample = Sample::default();
        let sample = thread.sample.as_ref().unwrap_or(&no_sample);
        let Sample { addresses, is_complete, call } = sample;
        let runtime_library =
            if call.is_none() { runtime_library(&self.space, addresses) } else { None };
        let stack = addresses.iter().flat_map(|&address| unwinder.frames(&self.space, address));
        Thread {
            host: self.identity.host.clone(),
            pid: self.identity.pid,
            tid: thread.task.0,
            rank: self.identity.rank,
            name: thread.task.text("comm").trim_end().to_owned(),
            state: thread.state(),
            api: call.as_ref().map(|call| call.api.name.to_string()),
            outside_runtime: call.is_none()
                && runtime_library.is_none()
                && sample.is_conclusive(&self.space),
            runtime_library,
            stack: stack.collect(),
            stack_complete: *is_complete,
            python_stack: thread.python_stack.clone().unwrap_or_default(),
        }
    }
}
