//! Traces the accelerator calls of another process, as MSPTI's and CUPTI's subscriber interfaces
//! do for their own. It needs the privileges of `npu-trace attach`; reading a recording needs none.
//!
//! ```no_run
//! use std::time::Duration;
//! use npu_trace::{Activity, Subscriber};
//!
//! # fn main() -> Result<(), npu_trace::Error> {
//! let mut subscriber = Subscriber::subscribe(1234)?;
//! subscriber.enable_domain("acl")?;
//! subscriber.enable_activity("memory")?;
//! while subscriber.poll(Duration::from_millis(100))? {
//!     for record in subscriber.records() {
//!         if let Activity::Memory(memory) = record.activity {
//!             println!("{} of {:?} bytes", memory.operation, memory.bytes);
//!         }
//!     }
//! }
//! # Ok(())
//! # }
//! ```
#![deny(missing_docs)]

mod accelerators;
mod analysis;
mod base;
mod capture;
mod catalog;
mod commands;
mod frameworks;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod inspect;
mod linux;
mod model;
mod probes;
mod recording;
mod report;
mod service;
mod subscriber;
#[cfg(test)]
mod tests;

pub use model::frames::{Frame, Stacks};
pub use model::record::{
    Activity, Call, Collective, Direction, Dispatch, Execution, Handle, Kernel, Marker, Memcpy,
    Memory, MemoryKind, Memset, ProfilerRecord, Record, Value,
};
pub use subscriber::{Error, ErrorKind, Site, Subscriber, read_recording, timestamp_ns};

/// The binary's entry point. Not a stable interface.
#[doc(hidden)]
pub fn main() -> std::process::ExitCode {
    commands::main()
}
