//! What the page needs beyond the summary, gathered from the records in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use super::columns::{Columns, Merge, Period};
use crate::analysis::Sink;
use crate::model::event::{Metadata, ProcessId};
use crate::model::frames::Stacks;
use crate::model::record::{Activity, Call, MemoryKind, Record};
use crate::model::summary::{MemoryRow, PerProcess};
use crate::recording::merge::{CommonClock, Source};

pub const ROWS_PER_OCTAVE: u32 = 4;
const MAX_APIS: usize = 512;
const MAX_SERIES: usize = 4096;
const MAX_STACKS: usize = 1 << 16;

/// PIDs repeat between hosts, so a process is known by its recording too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessKey {
    /// Its place on the command line.
    recording: usize,
    pid: u32,
}

impl ProcessKey {
    pub fn of<T>(row: &PerProcess<T>) -> Self {
        Self { recording: row.origin.as_ref().map_or(0, |origin| origin.recording), pid: row.pid }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolKey {
    pub process: ProcessKey,
    pub kind: MemoryKind,
    pub device: Option<u32>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct RankKey {
    pub rank: Option<u32>,
    process: ProcessKey,
}

#[derive(PartialEq, Eq, Hash)]
pub struct PathKey {
    pub process: ProcessKey,
    /// Hashing every frame of every call would be slow, and calls with equal stacks mostly share
    /// them. `Path` keeps the stacks alive, so no others can get their address. Zero is none.
    stacks_address: usize,
    pub api: Arc<str>,
}

/// Calls by column and by the row of their duration. A page has tens of thousands of columns, so
/// each holds only its few rows that are not empty, and not a `Latency`.
pub type Heat = Columns<BTreeMap<u8, u64>>;

/// Live bytes within a column.
#[derive(Clone)]
pub struct Level {
    pub lowest: u64,
    pub highest: u64,
    pub last: u64,
}

impl Default for Level {
    fn default() -> Self {
        Self { lowest: u64::MAX, highest: 0, last: 0 }
    }
}

impl Merge for Level {
    fn merge(&mut self, later: &Self) {
        self.lowest = self.lowest.min(later.lowest);
        self.highest = self.highest.max(later.highest);
        self.last = later.last;
    }
}

/// The calls of one API from one stack.
pub struct Path {
    pub stacks: Option<Arc<Stacks>>,
    pub total_ns: u64,
}

/// What is needed of one recording while it is read.
#[derive(Default)]
struct Recording {
    /// An exit has no time of its own, but a clock sample comes just before each.
    latest_clock_ns: u64,
    /// The PIDs of the processes that have not ended.
    running: BTreeMap<ProcessId, u32>,
}

/// All its times are in UTC.
#[derive(Default)]
pub struct Series {
    /// If there are any, only the APIs that match are gathered.
    globs: Vec<WildMatch>,
    /// When the first recording began, on the common clock and in UTC.
    start_ns: u64,
    start_utc_ns: u64,
    /// By their place on the command line. They are read in turns.
    recordings: BTreeMap<usize, Recording>,
    current: usize,
    /// When each process ended, or else its recording.
    pub ends: BTreeMap<ProcessKey, u64>,
    pub period: Option<Period>,
    pub heat_of_all: Heat,
    pub heat: FxHashMap<Arc<str>, Heat>,
    pub memory: BTreeMap<PoolKey, Columns<Level>>,
    pub collectives: BTreeMap<RankKey, Columns<u64>>,
    pub paths: FxHashMap<PathKey, Path>,
    /// Some calls are in the flame graph without their stacks, or not at all.
    pub has_too_many_stacks: bool,
}

impl Series {
    pub fn new(api_globs: &[String], clock: &CommonClock) -> Self {
        Self {
            globs: api_globs.iter().map(|glob| WildMatch::new(glob)).collect(),
            start_ns: clock.start_ns(),
            start_utc_ns: clock.start_utc_ns() as u64,
            ..Self::default()
        }
    }

    pub fn is_chosen(&self, api: &str) -> bool {
        self.globs.is_empty() || self.globs.iter().any(|glob| glob.matches(api))
    }

    fn recording(&mut self) -> &mut Recording {
        self.recordings.entry(self.current).or_default()
    }

    fn key_of(&self, pid: u32) -> ProcessKey {
        ProcessKey { recording: self.current, pid }
    }

    fn end(&mut self, pid: u32) {
        let process = self.key_of(pid);
        let now_ns = self.recording().latest_clock_ns;
        if let Some(end_ns) = entry_if_room(&mut self.ends, process) {
            *end_ns = now_ns;
        }
    }

    /// Moves a time to UTC, and extends the period to hold it.
    fn place(&mut self, time_ns: u64) -> u64 {
        let time_ns = self.start_utc_ns.saturating_add(time_ns.saturating_sub(self.start_ns));
        let period = self.period.get_or_insert(Period::new(time_ns, time_ns));
        *period = Period::new(period.start_ns.min(time_ns), period.end_ns.max(time_ns));
        time_ns
    }

    fn add_call(&mut self, pid: u32, call: &Call) {
        let Some(end_ns) = call.end_ns.filter(|_| self.is_chosen(&call.name)) else { return };
        let time_ns = self.place(call.start_ns);
        let duration_ns = end_ns.saturating_sub(call.start_ns);
        let row = ((duration_ns.max(1) as f64).log2() * f64::from(ROWS_PER_OCTAVE)) as u8;
        let count_in = |heat: &mut Heat| *heat.at(time_ns).entry(row).or_default() += 1;
        count_in(&mut self.heat_of_all);
        if self.heat.len() < MAX_APIS || self.heat.contains_key(&call.name) {
            count_in(self.heat.entry(call.name.clone()).or_default());
        }
        // The time of a call inside another is a part of that one's.
        if call.parent_id.is_none() {
            self.add_path(pid, call, duration_ns);
        }
    }

    /// Past `MAX_STACKS` a new path is kept without its stacks, and past twice that not at all.
    fn add_path(&mut self, pid: u32, call: &Call, duration_ns: u64) {
        let mut stacks = call.stacks.as_ref();
        let stacks_address = stacks.map_or(0, |stacks| Arc::as_ptr(stacks).addr());
        let mut key = PathKey { process: self.key_of(pid), stacks_address, api: call.name.clone() };
        if self.paths.len() >= MAX_STACKS && !self.paths.contains_key(&key) {
            self.has_too_many_stacks = true;
            key.stacks_address = 0;
            stacks = None;
        }
        if self.paths.len() < 2 * MAX_STACKS || self.paths.contains_key(&key) {
            let path = self
                .paths
                .entry(key)
                .or_insert_with(|| Path { stacks: stacks.cloned(), total_ns: 0 });
            path.total_ns = path.total_ns.saturating_add(duration_ns);
        }
    }
}

/// `None` for a new key when `MAX_SERIES` are there, which is far more than a chart draws.
fn entry_if_room<K: Ord, V: Default>(series: &mut BTreeMap<K, V>, key: K) -> Option<&mut V> {
    (series.len() < MAX_SERIES || series.contains_key(&key)).then(|| series.entry(key).or_default())
}

impl Sink for Series {
    fn switch_to(&mut self, source: &Source) {
        self.current = source.origin.recording;
    }

    fn metadata(&mut self, metadata: &Metadata) {
        match metadata {
            Metadata::Meta(meta) => _ = self.place(meta.start_ns),
            Metadata::Clock(sample) => {
                self.recording().latest_clock_ns = self.place(sample.monotonic_ns);
            }
            Metadata::Process(info) => {
                if let Some(pid) = entry_if_room(&mut self.recording().running, info.id) {
                    *pid = info.pid;
                }
            }
            Metadata::Exit { process } => {
                if let Some(pid) = self.recording().running.remove(process) {
                    self.end(pid);
                }
            }
            _ => {}
        }
    }

    fn source_ended(&mut self) {
        for pid in std::mem::take(&mut self.recording().running).into_values() {
            self.end(pid);
        }
    }

    fn wants_arguments(&self) -> bool {
        false
    }

    fn record(&mut self, record: &Record) {
        match &record.activity {
            Activity::Call(call) => self.add_call(record.pid, call),
            Activity::Collective(collective) => {
                let Some(start_ns) = collective.execution.start_ns else { return };
                let time_ns = self.place(start_ns);
                let key = RankKey { rank: collective.rank, process: self.key_of(record.pid) };
                if let Some(calls) = entry_if_room(&mut self.collectives, key) {
                    *calls.at(time_ns) += 1;
                }
            }
            _ => {}
        }
    }

    fn memory_changed(
        &mut self,
        pid: u32,
        time_ns: u64,
        pools: &mut dyn Iterator<Item = MemoryRow>,
    ) {
        let time_ns = self.place(time_ns);
        for pool in pools {
            let key = PoolKey { process: self.key_of(pid), kind: pool.kind, device: pool.device };
            if let Some(bytes) = pool.live_bytes
                && let Some(levels) = entry_if_room(&mut self.memory, key)
            {
                levels.at(time_ns).merge(&Level { lowest: bytes, highest: bytes, last: bytes });
            }
        }
    }
}
