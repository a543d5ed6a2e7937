//! Which incidents of a process are waiting to be recorded.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// An allocator that is short of memory fails again and again, so a process gets only one recording
/// for each reason in this time.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Allocation,
    Killed,
    Stuck,
}

impl Reason {
    /// As it appears in a file's name and in the label `reason`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allocation => "allocation",
            Self::Killed => "killed",
            Self::Stuck => "stuck",
        }
    }
}

#[derive(Default)]
pub struct Triggers {
    /// With a sentence that says what happened.
    due: BTreeMap<Reason, String>,
    last_raised: BTreeMap<Reason, Instant>,
}

impl Triggers {
    /// Says whether it will be recorded.
    pub fn raise(&mut self, reason: Reason, cause: String) -> bool {
        let was_quiet = self.last_raised.get(&reason).is_none_or(|last| last.elapsed() >= QUIET);
        if was_quiet {
            self.last_raised.insert(reason, Instant::now());
            self.due.insert(reason, cause);
        }
        was_quiet
    }

    pub fn is_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn take_due(&mut self) -> BTreeMap<Reason, String> {
        std::mem::take(&mut self.due)
    }
}
