//! A reading of several clocks at once.

use serde::{Deserialize, Serialize};

/// One instant on the clocks that profilers use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockSample {
    pub monotonic_ns: u64,
    pub realtime_ns: u64,
    pub ticks: u64,
}
