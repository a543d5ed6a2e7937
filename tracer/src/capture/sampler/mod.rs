//! Samples the threads of a job that already hangs, without stopping it.
//!
//! Like a session, this is a source of the stream: it sends observations, and judges nothing.

mod calls;
mod identity;
mod process;
mod python;
mod stack_copy;
mod thread;
mod watch;

pub use process::Target;
pub use watch::watch;
