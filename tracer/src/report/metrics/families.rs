//! The names of the metrics. docs/fleet.md describes them.

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Counter,
    Histogram,
    Gauge(Combine),
}

/// Processes with the same labels share a gauge. This says how their values make one.
#[derive(Clone, Copy, PartialEq)]
pub enum Combine {
    Sum,
    Highest,
    Lowest,
}

struct Description {
    kind: Type,
    name: &'static str,
    help: &'static str,
}

macro_rules! families {
    ($($variant:ident: $kind:ident $(($combine:ident))? $name:literal $help:literal)*) => {
        /// A metric: all the series that have one name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Family { $($variant),* }

        const DESCRIPTIONS: &[Description] = &[$(Description {
            kind: Type::$kind $((Combine::$combine))?,
            name: concat!("npu_trace_", $name),
            help: $help,
        }),*];
    };
}

families! {
    Duration: Histogram "api_duration_seconds" "Host time of the sampled calls."
    Calls: Counter "api_calls_total" "Calls, scaled to estimate all of them."
    Errors: Counter "api_errors_total" "Sampled calls that failed."
    CutCalls: Counter "api_cut_calls_total" "Calls that were open when their window closed."
    SampledRatio: Gauge(Lowest) "sampled_ratio" "The share of recent calls that was seen."
    Memory: Gauge(Sum) "memory_live_bytes" "Memory allocated and not freed since tracing began."
    UnknownFrees: Counter "memory_unknown_frees_total" "Frees of blocks whose allocation was not seen."
    CopyBytes: Counter "copy_bytes_total" "Bytes copied, scaled to estimate all copies."
    Collectives: Counter "collective_calls_total" "Successful collectives, scaled to estimate all."
    Sequence: Gauge(Highest) "collective_sequence" "Collectives since the communicator was made, where that is exact."
    Launches: Counter "kernel_launches_total" "Launches, scaled to estimate all of them."
    OldestCall: Gauge(Highest) "oldest_call_seconds" "Age of the oldest open call that is traced in full."
    Overhead: Gauge(Highest) "overhead_ratio" "Time lately added to a process's threads, over wall time."
    Incomplete: Gauge(Highest) "incomplete" "1 where sampling or loss has made a figure incomplete."
    Process: Gauge(Sum) "process_info" "1 for each traced process."
    Budget: Gauge(Sum) "budget_ratio" "The limit on the overhead ratio."
    LostEvents: Counter "lost_events_total" "Events that found the ring full."
    Gaps: Counter "gaps_total" "Blind intervals, refused sites and entries that found no room."
    Incidents: Counter "incidents_total" "Incidents that called for a recording."
    DroppedPushes: Counter "otlp_dropped_pushes_total" "Pushes that never reached the collector."
    UsedSeries: Gauge(Sum) "used_series" "Series that count against the cap."
}

impl Family {
    pub fn kind(self) -> Type {
        DESCRIPTIONS[self as usize].kind
    }

    pub fn is_gauge(self) -> bool {
        matches!(self.kind(), Type::Gauge(_))
    }

    pub fn name(self) -> &'static str {
        DESCRIPTIONS[self as usize].name
    }

    pub fn help(self) -> &'static str {
        DESCRIPTIONS[self as usize].help
    }
}
