//! Turns running processes into the stream of events: one [`Session`] for every live command.
//!
//! The caller's thread reads, enriches and consumes. Beside it run the [`drain`], the [`follower`]
//! or the [`ptrace_supervisor`], the [`watchdog`], and the threads of the budget.

mod annotate;
mod changes;
mod decoder;
mod drain;
mod enricher;
mod follower;
mod gpu_kernels;
mod ptrace_supervisor;
mod reader;
mod ring;
pub mod sampler;
mod session;
mod slow;
mod stacks;
mod stop;
mod totals;
mod upkeep;
mod watchdog;
mod windows;

pub use session::{Options, Session, host_meta};
pub use stop::{Ending, StopHandle};
