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

mod analysis;
mod attach;
mod by_slot;
mod bytes;
mod catalog;
mod cli;
mod correlate;
mod daemon;
mod discover;
mod event;
mod live;
mod merge;
mod output;
mod record;
mod recording;
mod secrets;
mod stacks;
mod stuck;
mod subscriber;
mod summary;
mod sys;
mod top;
mod vendor;

pub use record::{
    Activity, Call, Collective, Direction, Dispatch, Execution, Handle, Kernel, Marker, Memcpy,
    Memory, MemoryKind, Memset, ProfilerRecord, Record, Value,
};
pub use stacks::{Frame, Stacks};
pub use subscriber::{Error, Site, Subscriber, read_recording, timestamp_ns};

/// The binary's entry point. Not a stable interface.
#[doc(hidden)]
pub fn main() -> std::process::ExitCode {
    cli::main()
}

/// For the targets under `fuzz/`. Not a stable interface.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::discover::code::exercise as code;
    pub use crate::recording::exercise as recording;
}
