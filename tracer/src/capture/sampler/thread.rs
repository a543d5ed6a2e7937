//! What a series of samples shows of one thread.

use std::io;
use std::time::{Duration, Instant};

use super::calls::{Call, EntryCounter};
use super::stack_copy::{SleepState, StackCopy};
use crate::inspect::AddressSpace;
use crate::inspect::stacks::native::Unwinder;
use crate::linux::procfs::Task;
use crate::linux::task_iterator::SavedRegisters;
use crate::model::frames::Frame;
use crate::model::snapshot::State;

/// How long a thread that wants a CPU is waited for. Without a first sample nothing is known of it.
const FIRST_SAMPLE_PATIENCE: Duration = Duration::from_secs(10);
const LATER_SAMPLE_PATIENCE: Duration = Duration::from_millis(100);

/// One unwound native stack.
#[derive(Default)]
pub struct Sample {
    /// Innermost first.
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
    /// As of the last look; `None` if it was running then.
    sleep: Option<SleepState>,
    entry_counter: Option<EntryCounter>,
    /// The last sample was outside the call, and was set aside.
    is_in_doubt: bool,
    evidence: Evidence,
}

/// What has been seen at least once.
#[derive(Default)]
struct Evidence {
    has_run: bool,
    has_left_call: bool,
    /// A loop that polls changes its stack without getting anywhere.
    has_polled: bool,
    has_changed_stack: bool,
    has_worked: bool,
}

impl Sample {
    /// Whether this shows which call the thread is in, or that it is in none. A stack that is cut
    /// short may have lost the call, unless it got as far as the interpreter.
    pub fn is_conclusive(&self, space: &AddressSpace) -> bool {
        let is_python = |&address: &u64| {
            space.locate(address).is_some_and(|(file, _)| file.contents.python.is_some())
        };
        self.call.is_some() || self.is_complete || self.addresses.iter().any(is_python)
    }

    fn call_entry(&self) -> Option<u64> {
        self.call.as_ref().map(|call| call.entry)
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
            sleep: None,
            entry_counter: None,
            is_in_doubt: false,
            evidence: Evidence::default(),
        }
    }

    pub fn call(&self) -> Option<&Call> {
        self.sample.as_ref()?.call.as_ref()
    }

    pub fn state(&self) -> State {
        let Evidence { has_run, has_polled, has_changed_stack, has_worked, .. } = self.evidence;
        if has_worked {
            State::Working
        } else if has_changed_stack && !has_polled {
            State::Moving
        } else if !has_run {
            if self.is_stopped() { State::Stopped } else { State::Blocked }
        } else if self.entry_counter.is_some() {
            State::Spinning
        } else {
            State::Running
        }
    }

    fn is_stopped(&self) -> bool {
        self.task.status("State").is_some_and(|state| state.starts_with(['T', 't']))
    }

    /// Whether it was in the same call in every sample, with no sign of having left it.
    pub fn stays_in_call(&self) -> bool {
        self.call().is_some() && !self.evidence.has_left_call
    }

    /// Fails if the thread has ended, or may not be looked at.
    pub fn look(
        &mut self,
        space: &AddressSpace,
        unwinder: &mut Unwinder,
        saved: Option<&mut SavedRegisters>,
        python_stack: impl FnOnce() -> Option<Vec<Frame>>,
    ) -> io::Result<()> {
        let sleep = SleepState::of(self.task)?;
        if sleep.is_some() && sleep == self.sleep && self.sample.is_some() {
            // It has not run since the last sample, which therefore still holds.
            return Ok(());
        }
        self.evidence.has_run |= sleep.is_none() || (self.sleep.is_some() && sleep != self.sleep);
        self.sleep = sleep;

        let is_first = self.sample.is_none() && self.problem.is_none();
        let patience = if is_first { FIRST_SAMPLE_PATIENCE } else { LATER_SAMPLE_PATIENCE };
        let copy = StackCopy::take(self.task, saved, patience);
        if let Some(stack) = python_stack() {
            if self.python_stack.as_ref().is_some_and(|earlier| *earlier != stack) {
                self.evidence.has_changed_stack = true;
                self.leave_call();
            }
            self.python_stack = Some(stack);
        }
        if self.entry_counter.as_ref().is_some_and(EntryCounter::has_counted_any) {
            self.leave_call();
        }
        match copy {
            Ok(StackCopy { registers, stack }) => {
                let (addresses, is_complete) = unwinder.unwind(space, registers, &stack);
                let call = Call::in_stack(space, &addresses);
                self.add_sample(space, Sample { addresses, is_complete, call });
            }
            Err(error) if self.sample.is_none() => {
                self.problem = Some(format!("a running thread could not be sampled ({error})"));
            }
            // The earlier sample stands.
            Err(_) => {}
        }
        self.start_counting(space);
        Ok(())
    }

    fn leave_call(&mut self) {
        self.evidence.has_worked |= self.call().is_some_and(Call::is_work);
        self.evidence.has_left_call = true;
        self.entry_counter = None;
        self.counted_since = None;
    }

    /// Notes what has changed since the last sample that was kept.
    fn add_sample(&mut self, space: &AddressSpace, sample: Sample) {
        self.evidence.has_polled |= sample.call.as_ref().is_some_and(Call::is_poll);
        if let Some(earlier) = self.sample.as_ref().filter(|earlier| earlier.is_conclusive(space)) {
            if !sample.is_conclusive(space) {
                return;
            }
            // Code without unwind tables can make one sample of a running thread miss the call.
            let seems_to_leave =
                self.stays_in_call() && sample.call.is_none() && self.sleep.is_none();
            self.is_in_doubt = seems_to_leave && !self.is_in_doubt;
            if self.is_in_doubt {
                return;
            }
            if earlier.call_entry() != sample.call_entry() {
                self.evidence.has_worked |= sample.call.as_ref().is_some_and(Call::is_work);
                self.leave_call();
            } else if sample.call.is_none() && self.python_stack.is_none() {
                // The innermost address changes in any loop, so only the callers count.
                self.evidence.has_changed_stack |=
                    earlier.addresses.get(1..) != sample.addresses.get(1..);
            }
        }
        if self.sample.replace(sample).is_none() {
            self.problem = None;
        }
    }

    fn start_counting(&mut self, space: &AddressSpace) {
        let is_needed =
            self.evidence.has_run && self.stays_in_call() && self.entry_counter.is_none();
        let Some(call) = self.call().filter(|_| is_needed && self.problem.is_none()) else {
            return;
        };
        match EntryCounter::start(self.task, space, call) {
            Ok(counter) => {
                self.entry_counter = Some(counter);
                self.counted_since = Some(Instant::now());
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
