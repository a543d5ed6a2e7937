//! The data that the other folders pass on: events, frames, records and the summary.

pub mod counters;
pub mod event;
pub mod frames;
pub mod gpu_kernel;
pub mod latency;
pub mod record;
pub mod snapshot;
pub mod summary;
