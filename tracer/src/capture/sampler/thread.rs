//! What a series of samples shows of one thread.

use std::io;
use std::time::{Duration, Instant};

use super::calls::{Call, Entries};
use super::capture::{SleepState, capture};
use crate::inspect::AddressSpace;
use crate::inspect::stacks::native::Unwinder;
use crate::linux::procfs::Task;
use crate::linux::task_iterator::SavedRegisters;
use crate::model::frames::Frame;
use crate::model::snapshot::State;

/// How long a thread that wants a CPU is waited for, the first time and later.
const PATIENCE: [Duration; 2] = [Duration::from_secs(10), Duration::from_millis(100)];

#[derive(Default)]
pub struct Sample {
    pub addresses: Vec<u64>,
    pub is_complete: bool,
    pub call: Option<Call>,
}

pub struct ThreadObservation {
    pub task: Task,
    pub sample: Option<Sample>,
    pub python_stack: Option<Vec<Frame>>,
    /// Why a sample or a count could not be had.
    pub problem: Option<String>,
    /// When the count of entries began.
    pub counted_since: Option<Instant>,
    rest: Option<SleepState>,
    entries: Option<Entries>,
    /// The last sample was outside the call, and was set aside.
    is_in_doubt: bool,
    has_run: bool,
    has_left_call: bool,
    has_polled: bool,
    has_moved: bool,
    has_worked: bool,
}

impl Sample {
    /// A stack that is cut short may have lost the call, unless it got as far as the interpreter.
    pub fn is_telling(&self, space: &AddressSpace) -> bool {
        let is_python =
            |&it: &u64| space.locate(it).is_some_and(|(file, _)| file.contents.python.is_some());
        self.call.is_some() || self.is_complete || self.addresses.iter().any(is_python)
    }
}

impl ThreadObservation {
    pub fn new(task: Task) -> Self {
        Self {
            task,
            sample: None,
            python_stack: None,
            problem: None,
            counted_since: None,
            rest: None,
            entries: None,
            is_in_doubt: false,
            has_run: false,
            has_left_call: false,
            has_polled: false,
            has_moved: false,
            has_worked: false,
        }
    }

    pub fn call(&self) -> Option<&Call> {
        self.sample.as_ref()?.call.as_ref()
    }

    pub fn state(&self) -> State {
        match self {
            Self { has_worked: true, .. } => State::Working,
            Self { has_moved: true, has_polled: false, .. } => State::Moving,
            Self { has_run: false, .. } if self.is_stopped() => State::Stopped,
            Self { has_run: false, .. } => State::Blocked,
            Self { entries: Some(_), .. } => State::Spinning,
            _ => State::Running,
        }
    }

    fn is_stopped(&self) -> bool {
        self.task.status("State").is_some_and(|state| state.starts_with(['T', 't']))
    }

    /// Whether it was in the same call in every sample, with no sign of having left it.
    pub fn is_held(&self) -> bool {
        self.call().is_some() && !self.has_left_call
    }

    /// Fails if the thread has ended, or may not be looked at.
    pub fn look(
        &mut self,
        space: &AddressSpace,
        unwinder: &mut Unwinder,
        saved: Option<&mut SavedRegisters>,
        python_stack: impl FnOnce() -> Option<Vec<Frame>>,
    ) -> io::Result<()> {
        let rest = SleepState::of(self.task)?;
        if rest.is_some() && rest == self.rest && self.sample.is_some() {
            return Ok(());
        }
        self.has_run |= rest.is_none() || self.rest.is_some() && rest != self.rest;
        self.rest = rest;

        let is_first = self.sample.is_none() && self.problem.is_none();
        let captured = capture(self.task, saved, PATIENCE[usize::from(!is_first)]);
        if let Some(stack) = python_stack() {
            if self.python_stack.as_ref().is_some_and(|earlier| *earlier != stack) {
                self.has_moved = true;
                self.leave_call();
            }
            self.python_stack = Some(stack);
        }
        if self.entries.as_ref().is_some_and(Entries::any) {
            self.leave_call();
        }
        match captured {
            Ok(it) => {
                let (addresses, is_complete) = unwinder.unwind(space, it.registers, &it.stack);
                let call = Call::in_stack(space, &addresses);
                self.compare(space, Sample { addresses, is_complete, call });
            }
            Err(error) if self.sample.is_none() => {
                self.problem = Some(format!("a running thread could not be sampled ({error})"));
            }
            Err(_) => {}
        }
        self.start_counting(space);
        Ok(())
    }

    fn leave_call(&mut self) {
        self.has_worked |= self.call().is_some_and(Call::is_work);
        (self.has_left_call, self.entries, self.counted_since) = (true, None, None);
    }

    fn compare(&mut self, space: &AddressSpace, sample: Sample) {
        self.has_polled |= sample.call.as_ref().is_some_and(Call::is_poll);
        if let Some(earlier) = self.sample.as_ref().filter(|it| it.is_telling(space)) {
            if !sample.is_telling(space) {
                return;
            }
            // Code without unwind tables can make one sample of a running thread miss the call.
            let seems_to_leave = self.is_held() && sample.call.is_none() && self.rest.is_none();
            self.is_in_doubt = seems_to_leave && !self.is_in_doubt;
            if self.is_in_doubt {
                return;
            }
            let entry = |it: &Sample| it.call.as_ref().map(|call| call.entry);
            if entry(earlier) != entry(&sample) {
                self.has_worked |= sample.call.as_ref().is_some_and(Call::is_work);
                self.leave_call();
            } else if sample.call.is_none() && self.python_stack.is_none() {
                self.has_moved |= earlier.addresses.get(1..) != sample.addresses.get(1..);
            }
        }
        if self.sample.replace(sample).is_none() {
            self.problem = None;
        }
    }

    fn start_counting(&mut self, space: &AddressSpace) {
        let is_needed = self.has_run && self.is_held() && self.entries.is_none();
        let Some(call) = self.call().filter(|_| is_needed && self.problem.is_none()) else {
            return;
        };
        match Entries::count(self.task, space, call) {
            Ok(entries) => {
                (self.entries, self.counted_since) = (Some(entries), Some(Instant::now()))
            }
            Err(error) => {
                self.problem = Some(format!(
                    "one long call cannot be told from many, since {} cannot be probed ({error})",
                    call.api.name
                ));
            }
        }
    }
}
