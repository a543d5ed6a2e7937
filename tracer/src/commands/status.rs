//! What a live command says on stderr of how the trace is going.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::say;
use crate::base::units::counted;
use crate::capture::Session;
use crate::probes::Extent;

const UPDATE_EVERY: Duration = Duration::from_millis(250);
const ERASE_LINE: &str = "\r\x1b[K";

static IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Says that the probes are live.
pub fn announce(session: &Session) {
    match session.extent() {
        Extent { processes: 0, sees_runtime: true, .. } => {
            say("tracing; the runtime has no chosen API; see `npu-trace list -p`");
        }
        Extent { processes: 0, .. } => say("tracing; no runtime is loaded yet"),
        Extent { processes, functions, .. } => say(&format!(
            "tracing {} in {}",
            counted(functions as u64, "function"),
            counted(processes as u64, "process")
        )),
    }
}

/// What to write before anything else goes to stderr.
pub fn eraser() -> &'static str {
    if IS_SHOWN.swap(false, Ordering::Relaxed) { ERASE_LINE } else { "" }
}

/// A line on the terminal that is written over again and again.
pub struct StatusLine {
    start: Instant,
    due: Instant,
}

impl StatusLine {
    pub fn begin() -> Self {
        Self { start: Instant::now(), due: Instant::now() }
    }

    /// True a few times a second.
    pub fn is_due(&self) -> bool {
        Instant::now() >= self.due
    }

    pub fn show(&mut self, calls: u64, lost_events: u64) {
        self.due = Instant::now() + UPDATE_EVERY;
        let mut line = format!("{} s, {}", self.start.elapsed().as_secs(), counted(calls, "call"));
        if lost_events > 0 {
            line += &format!(", {} lost", counted(lost_events, "event"));
        }
        let _ = write!(io::stderr(), "{ERASE_LINE}{line}; Ctrl-C prints the summary");
        IS_SHOWN.store(true, Ordering::Relaxed);
    }
}
