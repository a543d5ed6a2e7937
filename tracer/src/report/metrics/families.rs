//! The names of the metrics. docs/fleet.md describes them.

/// Gauges differ in how the values of several processes make one.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Counter,
    Histogram,
    Sum,
    Highest,
    Lowest,
}

macro_rules! families {
    ($($variant:ident: $type:ident $name:literal $help:literal)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Family { $($variant),* }

        const FAMILIES: &[(Type, &str, &str)] =
            &[$((Type::$type, concat!("npu_trace_", $name), $help)),*];
    };
}

families! {
    Duration: Histogram "api_duration_seconds" "Host time of the sampled calls."
    Calls: Counter "api_calls_total" "Calls, scaled to estimate all of them."
    Errors: Counter "api_errors_total" "Sampled calls that failed."
    CutCalls: Counter "api_cut_calls_total" "Calls that were open when their window closed."
    SampledRatio: Lowest "sampled_ratio" "The share of recent calls that was seen."
    Memory: Sum "memory_live_bytes" "Memory allocated and not freed since tracing began."
    CopyBytes: Counter "copy_bytes_total" "Bytes copied, scaled to estimate all copies."
    Collectives: Counter "collective_calls_total" "Successful collectives, scaled to estimate all."
    Sequence: Highest "collective_sequence" "Collectives since the communicator was made, where that is exact."
    Launches: Counter "kernel_launches_total" "Launches, scaled to estimate all of them."
    OldestCall: Highest "oldest_call_seconds" "Age of the oldest open call that is traced in full."
    Overhead: Highest "overhead_ratio" "Time lately added to a process's threads, over wall time."
    Incomplete: Highest "incomplete" "1 where sampling or loss has made a figure incomplete."
    Process: Sum "process_info" "1 for each traced process."
    Budget: Sum "budget_ratio" "The limit on the overhead ratio."
    LostEvents: Counter "lost_events_total" "Events that found the ring full."
    Gaps: Counter "gaps_total" "Blind intervals, refused sites and entries that found no room."
    Incidents: Counter "incidents_total" "Incidents that called for a recording."
    DroppedPushes: Counter "otlp_dropped_pushes_total" "Pushes that never reached the collector."
    UsedSeries: Sum "used_series" "Series that count against the cap."
}

impl Family {
    pub fn kind(self) -> Type {
        FAMILIES[self as usize].0
    }

    pub fn is_gauge(self) -> bool {
        !matches!(self.kind(), Type::Counter | Type::Histogram)
    }

    pub fn name(self) -> &'static str {
        FAMILIES[self as usize].1
    }

    pub fn help(self) -> &'static str {
        FAMILIES[self as usize].2
    }
}
