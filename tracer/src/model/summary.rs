//! The summary, as `--json` prints it. docs/formats.md describes the fields.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::event::{Library, Meta, ProcessId};
use super::frames::{Frame, Stacks};
use super::record::{Direction, Handle, MemoryKind};

/// A row of any table, with the process that it is about.
#[derive(Serialize, Clone)]
pub struct PerProcess<T> {
    pub pid: u32,
    #[serde(skip)]
    pub process: ProcessId,
    #[serde(flatten)]
    pub origin: Option<RecordingId>,
    #[serde(flatten)]
    pub row: T,
}

/// Tells equal PIDs apart where several recordings are merged.
#[derive(Serialize, Clone, PartialEq)]
pub struct RecordingId {
    /// Its place on the command line, from zero.
    pub recording: usize,
    pub host: Arc<str>,
}

/// One of several recordings. `shift_ns` was added to its times, `start_ns` included.
#[derive(Serialize, Clone)]
pub struct RecordingRow {
    #[serde(flatten)]
    pub origin: RecordingId,
    pub start_utc: String,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub shift_ns: i64,
    pub slower_than_ns: Option<u64>,
    pub complete: bool,
    pub lost_events: u64,
}

impl RecordingRow {
    pub fn of(summary: &Summary, recording: usize, shift_ns: i64) -> Self {
        let Summary { meta: SummaryMeta { trace, duration_ns, .. }, coverage, .. } = summary;
        Self {
            origin: RecordingId { recording, host: trace.host.as_str().into() },
            start_utc: trace.start_utc.clone(),
            start_ns: trace.start_ns.saturating_add_signed(shift_ns),
            duration_ns: *duration_ns,
            shift_ns,
            slower_than_ns: trace.slower_than_ns,
            complete: coverage.complete,
            lost_events: coverage.lost_events,
        }
    }
}

#[derive(Serialize, Default)]
pub struct Summary {
    pub schema: u32,
    pub meta: SummaryMeta,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recordings: Vec<RecordingRow>,
    pub findings: Vec<PerProcess<FindingRow>>,
    pub processes: Vec<PerProcess<ProcessRow>>,
    pub apis: Vec<PerProcess<ApiRow>>,
    pub memory: Vec<PerProcess<MemoryRow>>,
    pub copies: Vec<PerProcess<CopyRow>>,
    pub kernels: Vec<PerProcess<KernelRow>>,
    pub collectives: Vec<PerProcess<CollectiveRow>>,
    pub resources: Vec<PerProcess<ResourceRow>>,
    pub graphs: Vec<PerProcess<GraphRow>>,
    pub heaps: Vec<PerProcess<HeapRow>>,
    pub profilers: Vec<PerProcess<ProfilerRow>>,
    pub dispatches: Vec<PerProcess<DispatchRow>>,
    pub in_flight: Vec<PerProcess<InFlightRow>>,
    pub waits: Vec<PerProcess<WaitRow>>,
    pub allocation_sites: Vec<PerProcess<AllocationSiteRow>>,
    pub out_of_memory: Vec<PerProcess<OutOfMemoryRow>>,
    pub slow_calls: Vec<PerProcess<SlowCallRow>>,
    pub last_collectives: Vec<PerProcess<LastCollectiveRow>>,
    pub coverage: Coverage,
}

impl Summary {
    /// When the recording that a row comes from ended.
    pub fn end_ns<T>(&self, of: &PerProcess<T>) -> u64 {
        match of.origin.as_ref().and_then(|origin| self.recordings.get(origin.recording)) {
            Some(recording) => recording.start_ns.saturating_add(recording.duration_ns),
            None => self.meta.trace.start_ns.saturating_add(self.meta.duration_ns),
        }
    }

    /// Such as `pid 3065`, or `rank 3 node12 pid 3065` where several recordings are merged.
    pub fn name_of<T>(&self, of: &PerProcess<T>) -> String {
        let Some(origin) = &of.origin else { return format!("pid {}", of.pid) };
        let is_it = |it: &&PerProcess<ProcessRow>| it.pid == of.pid && it.origin == of.origin;
        let rank = self.processes.iter().find(is_it).and_then(|it| it.row.rank);
        let rank = rank.map(|rank| format!("rank {rank} ")).unwrap_or_default();
        format!("{rank}{} pid {}", origin.host, of.pid)
    }

    /// A crash is more often the cause, and being told to end the consequence.
    pub fn put_deaths_first(&mut self) {
        let is_order = |of: &PerProcess<FindingRow>| {
            let process = self.processes.iter().find(|it| it.process == of.process);
            process.is_some_and(|it| {
                matches!(it.row.killed_by, Some(libc::SIGTERM | libc::SIGINT | libc::SIGHUP))
            })
        };
        self.findings.sort_by_cached_key(|of| {
            if of.row.kind == FindingRow::KILLED { u8::from(is_order(of)) } else { 2 }
        });
    }

    /// Adds another recording's tables, whose times must be on this summary's clock.
    pub fn append(&mut self, other: Self, origin: &RecordingId) {
        let offset = self.processes.iter().map(|it| it.process).max().unwrap_or(0);
        macro_rules! tables {
            ($($table:ident),*) => {$(
                let renumber = |row: PerProcess<_>| PerProcess {
                    process: row.process.wrapping_add(offset),
                    origin: Some(origin.clone()),
                    ..row
                };
                self.$table.extend(other.$table.into_iter().map(renumber));
            )*};
        }
        tables!(
            processes,
            apis,
            memory,
            copies,
            kernels,
            collectives,
            resources,
            graphs,
            heaps,
            profilers,
            dispatches,
            in_flight
        );
        tables!(findings, waits, allocation_sites, out_of_memory, slow_calls, last_collectives);
        self.put_deaths_first();
        self.meta.device_times |= other.meta.device_times;
        let (ours, theirs) = (&mut self.coverage, other.coverage);
        macro_rules! sums {
            ($($count:ident),*) => {$( ours.$count = ours.$count.saturating_add(theirs.$count); )*};
        }
        sums!(
            lost_events,
            unpaired_calls,
            evictions,
            refused_sites,
            blind_intervals,
            damaged_chunks,
            sampled_apis
        );
        ours.complete &= theirs.complete;
        let RecordingId { recording, host } = origin;
        ours.notes
            .extend(theirs.notes.iter().map(|it| format!("{host}, recording {recording}: {it}")));
    }
}

#[derive(Serialize, Default)]
pub struct SummaryMeta {
    #[serde(flatten)]
    pub trace: Meta,
    pub duration_ns: u64,
    pub device_times: bool,
}

#[derive(Serialize)]
pub struct ProcessRow {
    pub command: String,
    pub container_pid: Option<u32>,
    pub rank: Option<u32>,
    pub rank_source: Option<&'static str>,
    pub attached_late: bool,
    pub returns: &'static str,
    pub probed_functions: usize,
    pub added_ns: Option<u64>,
    pub slowdown: Option<f64>,
    pub killed_by: Option<i32>,
    pub vendors: Vec<String>,
    pub libraries: Vec<Library>,
}

#[derive(Serialize, Clone)]
pub struct ApiRow {
    pub name: Arc<str>,
    pub domain: Arc<str>,
    pub kind: &'static str,
    pub calls: u64,
    pub errors: u64,
    pub unpaired: u64,
    pub error_counts: BTreeMap<Arc<str>, u64>,
    pub total_ns: Option<u64>,
    pub min_ns: Option<u64>,
    pub p50_ns: Option<u64>,
    pub p90_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
    pub histogram: Vec<Bucket>,
    pub sampled: Option<Sampled>,
}

/// Of an API that a budget switched off for a part of the time.
#[derive(Serialize, Clone, Copy, Default)]
pub struct Sampled {
    pub estimated_calls: u64,
    /// The probes took nearly all of the callers' time, which hides how fast they are without.
    pub may_be_far_more: bool,
    /// Calls that were open when their window closed.
    pub cut_calls: u64,
    /// One of those lasted at least this long.
    pub longest_cut_ns: Option<u64>,
}

#[derive(Serialize, Clone, Copy)]
pub struct Bucket {
    pub low_ns: u64,
    pub high_ns: u64,
    pub count: u64,
}

#[derive(Serialize)]
pub struct MemoryRow {
    pub device: Option<u32>,
    pub device_source: Option<&'static str>,
    pub kind: MemoryKind,
    pub live_bytes: Option<u64>,
    pub peak_bytes: Option<u64>,
    pub allocations: u64,
    pub frees: u64,
    pub unknown_frees: u64,
}

#[derive(Serialize, Clone)]
pub struct CopyRow {
    pub direction: Direction,
    pub count: u64,
    pub bytes: Option<u64>,
}

#[derive(Serialize, Clone, Default)]
pub struct KernelRow {
    pub name: Arc<str>,
    pub launches: u64,
    pub device_ns: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<Arc<str>, CounterRow>,
}

#[derive(Serialize, Clone, Copy)]
pub struct CounterRow {
    pub dispatches: u64,
    /// A derived counter has none.
    pub total: Option<u64>,
    pub mean: Option<f64>,
}

/// Where the numbering of a communicator's collectives starts.
#[derive(Serialize, Clone, Copy, PartialEq, Debug)]
#[serde(rename_all = "lowercase")]
pub enum SequenceFrom {
    /// At its creation, so that the numbers can be compared between ranks.
    Init,
    Attach,
    /// A budget hid some collectives, so the numbers mean nothing.
    Sampled,
}

#[derive(Serialize, Clone)]
pub struct CollectiveRow {
    pub name: Arc<str>,
    pub communicator: Option<Handle>,
    pub communicator_id: Option<Handle>,
    pub rank: Option<u32>,
    pub rank_source: Option<&'static str>,
    pub ranks: Option<u32>,
    pub sequence_from: SequenceFrom,
    pub last_sequence: u64,
    pub calls: u64,
    pub bytes: Option<u64>,
}

#[derive(Serialize, Clone, Default)]
pub struct ResourceRow {
    pub kind: String,
    pub created: u64,
    pub destroyed: u64,
    pub live: u64,
    pub peak: u64,
}

#[derive(Serialize, Clone)]
pub struct GraphRow {
    pub graph: Handle,
    pub captured_launches: Option<u64>,
    pub replays: u64,
}

#[derive(Serialize, Clone, Default)]
pub struct HeapRow {
    pub entity: Option<Handle>,
    pub rank: Option<u32>,
    pub state: &'static str,
    pub size_bytes: Option<u64>,
    pub live_bytes: u64,
    pub peak_bytes: u64,
    pub registered_bytes: u64,
    pub allocations: u64,
    pub frees: u64,
    pub exports: u64,
    pub imports: u64,
}

#[derive(Serialize, Clone, Default)]
pub struct ProfilerRow {
    pub name: &'static str,
    pub client: Option<Arc<str>>,
    pub subscribed: bool,
    pub activities: Vec<String>,
    pub records: u64,
    pub joined: u64,
    pub unjoined: u64,
    pub implausible: u64,
    pub dropped: Option<u64>,
    pub clock: Option<&'static str>,
}

#[derive(Serialize, Clone, Default)]
pub struct DispatchRow {
    pub queues: u64,
    pub decoded: u64,
    pub from_helper: u64,
    pub timed: u64,
    pub counted: u64,
    pub thread_traced: u64,
    pub gaps: u64,
    pub failed_reads: u64,
    pub hidden: u64,
    pub helper: Option<&'static str>,
}

#[derive(Serialize)]
pub struct FindingRow {
    pub kind: &'static str,
    pub text: String,
}

impl FindingRow {
    pub const KILLED: &str = "killed";
}

#[derive(Serialize)]
pub struct WaitRow {
    #[serde(flatten)]
    pub caller: Frame,
    pub calls: u64,
    pub syncs: u64,
    pub blocking_copies: u64,
    pub total_ns: u64,
    pub bytes_to_host: u64,
}

#[derive(Serialize)]
pub struct AllocationSiteRow {
    pub kind: MemoryKind,
    #[serde(flatten)]
    pub caller: Frame,
    pub python: Option<Frame>,
    pub in_pool: bool,
    pub live_bytes: u64,
    pub live_blocks: u64,
    pub allocations: u64,
    pub age_ns: Option<u64>,
    pub growth_bytes_per_second: u64,
    pub bytes_at_peak: u64,
    pub bytes_at_oom: Option<u64>,
    #[serde(flatten)]
    pub stacks: Arc<Stacks>,
}

#[derive(Serialize, Clone)]
pub struct OutOfMemoryRow {
    pub name: Arc<str>,
    pub time_ns: u64,
    pub requested_bytes: Option<u64>,
    pub live_bytes: u64,
}

#[derive(Serialize, Clone)]
pub struct SlowCallRow {
    pub tid: u32,
    pub name: Arc<str>,
    pub start_ns: u64,
    pub utc: Option<String>,
    pub duration_ns: u64,
    #[serde(flatten)]
    pub stacks: Arc<Stacks>,
}

#[derive(Serialize, Clone)]
pub struct LastCollectiveRow {
    pub rank: Option<u32>,
    pub name: Arc<str>,
    pub communicator: Option<Handle>,
    pub communicator_id: Option<Handle>,
    pub sequence: Option<u64>,
    pub sequence_from: SequenceFrom,
    pub start_ns: u64,
}

#[derive(Serialize, Clone)]
pub struct InFlightRow {
    pub tid: u32,
    pub name: Arc<str>,
    pub start_ns: u64,
}

#[derive(Serialize, Default, Clone)]
pub struct Coverage {
    pub complete: bool,
    pub lost_events: u64,
    pub unpaired_calls: u64,
    pub evictions: u64,
    pub refused_sites: u64,
    pub blind_intervals: u64,
    pub damaged_chunks: u64,
    pub sampled_apis: u64,
    pub notes: Vec<String>,
}
