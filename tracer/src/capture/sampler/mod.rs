//! Samples the threads of a job that already hangs, without stopping it.

mod calls;
mod capture;
mod identity;
mod python;
mod thread;
mod watch;

pub use watch::watch;
