//! Finds out what a job that already hangs is waiting for, without stopping it.

mod calls;
mod capture;
mod job;
mod python;
mod screen;
mod snapshot;
mod thread;
mod verdict;
mod watch;
mod words;

pub use screen::screen;
pub use snapshot::{SCHEMA, Snapshot};
pub use verdict::{Verdict, judge};
pub use watch::watch;
