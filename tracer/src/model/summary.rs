//! The summary, as `--json` prints it. docs/formats.md describes the fields.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::event::{Library, Meta, ProcessId};
use super::frames::{Frame, Stacks};
use super::record::{Direction, Handle, MemoryKind};
use super::snapshot::Hang;

/// A row of any table, with the process that it is about.
#[derive(Serialize, Clone, Default)]
pub struct PerProcess<T> {
    pub pid: u32,
    #[serde(skip)]
    pub process: ProcessId,
    #[serde(flatten)]
    pub origin: Option<RecordingId>,
    #[serde(flatten)]
    pub row: T,
}

impl<T> PerProcess<T> {
    /// Another row about the same process.
    pub fn with<U>(&self, row: U) -> PerProcess<U> {
        PerProcess { pid: self.pid, process: self.process, origin: self.origin.clone(), row }
    }
}

/// Tells equal PIDs apart where several recordings are merged.
#[derive(Serialize, Clone, Default, PartialEq)]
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
    pub fn new(
        origin: RecordingId,
        meta: &SummaryMeta,
        coverage: &Coverage,
        shift_ns: i64,
    ) -> Self {
        Self {
            origin,
            start_utc: meta.trace.start_utc.clone(),
            start_ns: meta.trace.start_ns,
            duration_ns: meta.duration_ns,
            shift_ns,
            slower_than_ns: meta.trace.slower_than_ns,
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
    /// Only where the threads of the job were observed, as `stuck` does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hang: Option<Hang>,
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
        let is_same = |process: &&PerProcess<ProcessRow>| {
            process.pid == of.pid && process.origin == of.origin
        };
        let rank = self.processes.iter().find(is_same).and_then(|process| process.row.rank);
        let rank = rank.map(|rank| format!("rank {rank} ")).unwrap_or_default();
        format!("{rank}{} pid {}", origin.host, of.pid)
    }
}

#[derive(Serialize, Default, Clone)]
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
    #[serde(skip)]
    pub is_point_to_point: bool,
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
    pub helper: Option<HelperState>,
}

#[derive(Serialize, Clone, Copy, PartialEq, Debug)]
#[serde(rename_all = "snake_case")]
pub enum HelperState {
    Active,
    NoQueue,
    UnknownRuntime,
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
