//! How a session is told to end, from any thread or from a signal.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, eventfd};

/// Stops the session that was given it in [`super::Session::stop_when`].
#[derive(Clone)]
pub struct StopHandle {
    is_stopped: Arc<AtomicBool>,
    /// Becomes readable at the stop, so that the session does not wait for the end of a batch.
    wakeup: Arc<OwnedFd>,
}

impl StopHandle {
    pub fn new() -> io::Result<Self> {
        let wakeup = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { is_stopped: Arc::default(), wakeup: Arc::new(wakeup) })
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        // It fails only if the counter is full, and then it is readable already.
        let _ = rustix::io::write(&self.wakeup, &1u64.to_ne_bytes());
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::SeqCst)
    }

    /// For a signal handler to set. The signal itself interrupts the session's wait.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.is_stopped.clone()
    }

    pub(super) fn wakeup(&self) -> BorrowedFd<'_> {
        self.wakeup.as_fd()
    }
}

/// Why [`super::Session::run`] returned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// By the handle, the deadline or the caller's own tick.
    Stopped,
    ProcessesEnded,
}

#[derive(Clone, Default)]
pub(super) struct StopCondition {
    handle: Option<StopHandle>,
    deadline: Option<Instant>,
}

impl StopCondition {
    pub fn new(handle: &StopHandle, duration: Option<Duration>) -> Self {
        let deadline = duration.map(|duration| Instant::now() + duration);
        Self { handle: Some(handle.clone()), deadline }
    }

    pub fn is_met(&self) -> bool {
        self.handle.as_ref().is_some_and(StopHandle::is_stopped)
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}
