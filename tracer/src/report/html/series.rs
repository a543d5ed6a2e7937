//! What the page needs beyond the summary, gathered from the records in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use super::columns::{Columns, Merge, Period};
use crate::analysis::{Analysis, Sink};
use crate::model::event::{Metadata, ProcessId};
use crate::model::frames::Stacks;
use crate::model::record::{Activity, Call, MemoryKind, Record};
use crate::model::summary::MemoryRow;
use crate::recording::merge::since_epoch_ns;

pub const ROWS_PER_OCTAVE: u32 = 4;
const MAX_APIS: usize = 512;
const MAX_SERIES: usize = 4096;
const MAX_STACKS: usize = 1 << 16;

/// A recording's place on the command line, and a PID in it.
pub type Who = (usize, u32);
/// Calls by the row of their duration.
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
        let (lowest, highest) = (self.lowest.min(later.lowest), self.highest.max(later.highest));
        *self = Self { lowest, highest, last: later.last };
    }
}

pub struct Path {
    pub stacks: Option<Arc<Stacks>>,
    pub total_ns: u64,
}

#[derive(Default)]
pub struct Series {
    /// If there are any, only the APIs that match are gathered.
    globs: Vec<WildMatch>,
    recording: usize,
    /// When that recording began, on its own clock and in UTC, which is the clock of the charts.
    start_ns: u64,
    start_utc_ns: u64,
    /// The time of its latest clock sample, one of which comes just before each exit.
    sampled_ns: u64,
    /// Its processes that have not ended.
    pids: BTreeMap<ProcessId, u32>,
    pub ends: BTreeMap<Who, u64>,
    pub period: Option<Period>,
    pub heat_of_all: Heat,
    pub heat: FxHashMap<Arc<str>, Heat>,
    pub memory: BTreeMap<(Who, MemoryKind, Option<u32>), Columns<Level>>,
    /// By rank and process.
    pub collectives: BTreeMap<(Option<u32>, Who), Columns<u64>>,
    /// By process, the address of the stacks, and API.
    pub paths: FxHashMap<(Who, usize, Arc<str>), Path>,
    /// Some calls are in the flame graph without their stacks, or not at all.
    pub has_too_many_stacks: bool,
}

impl Series {
    pub fn of_apis(globs: &[String]) -> Self {
        Self { globs: globs.iter().map(|it| WildMatch::new(it)).collect(), ..Self::default() }
    }

    pub fn is_chosen(&self, api: &str) -> bool {
        self.globs.is_empty() || self.globs.iter().any(|it| it.matches(api))
    }

    /// For `play_watched`.
    pub fn watch(analysis: &mut Analysis<Self>, metadata: Option<&Metadata>) {
        let series = &mut analysis.sink;
        match metadata {
            Some(Metadata::Meta(meta)) => {
                let start = humantime::parse_rfc3339(&meta.start_utc).map_or(0, since_epoch_ns);
                (series.start_ns, series.start_utc_ns) = (meta.start_ns, start as u64);
                series.place(meta.start_ns);
            }
            Some(Metadata::Clock(sample)) => series.sampled_ns = series.place(sample.monotonic_ns),
            Some(Metadata::Process(info)) => {
                with_room(&mut series.pids, info.id).into_iter().for_each(|pid| *pid = info.pid);
            }
            Some(Metadata::Exit { process }) => {
                series.pids.remove(process).into_iter().for_each(|pid| series.end(pid));
            }
            Some(_) => {}
            None => {
                std::mem::take(&mut series.pids).into_values().for_each(|pid| series.end(pid));
                series.recording += 1;
            }
        }
    }

    fn end(&mut self, pid: u32) {
        if let Some(end_ns) = with_room(&mut self.ends, (self.recording, pid)) {
            *end_ns = self.sampled_ns;
        }
    }

    /// Moves a time to UTC, and extends the period to hold it.
    fn place(&mut self, time_ns: u64) -> u64 {
        let time_ns = self.start_utc_ns.saturating_add(time_ns.saturating_sub(self.start_ns));
        let period = self.period.get_or_insert(Period::new(time_ns, time_ns));
        *period = Period::new(period.start_ns.min(time_ns), period.end_ns.max(time_ns));
        time_ns
    }

    fn add_call(&mut self, pid: u32, call: Call) {
        let Some(end_ns) = call.end_ns.filter(|_| self.is_chosen(&call.name)) else { return };
        let (time_ns, ns) = (self.place(call.start_ns), end_ns.saturating_sub(call.start_ns));
        let row = ((ns.max(1) as f64).log2() * f64::from(ROWS_PER_OCTAVE)) as u8;
        *self.heat_of_all.at(time_ns).entry(row).or_default() += 1;
        if self.heat.len() < MAX_APIS || self.heat.contains_key(&call.name) {
            *self.heat.entry(call.name.clone()).or_default().at(time_ns).entry(row).or_default() +=
                1;
        }
        // The time of a call inside another is a part of that one's.
        if call.parent_id.is_none() {
            self.add_path(pid, call, ns);
        }
    }

    fn add_path(&mut self, pid: u32, call: Call, ns: u64) {
        // The table keeps the stacks alive, so no others can get their address.
        let address = call.stacks.as_ref().map_or(0, |stacks| Arc::as_ptr(stacks).addr());
        let (mut key, mut stacks) = (((self.recording, pid), address, call.name), call.stacks);
        if self.paths.len() >= MAX_STACKS && !self.paths.contains_key(&key) {
            self.has_too_many_stacks = true;
            (key.1, stacks) = (0, None);
        }
        if self.paths.len() < 2 * MAX_STACKS || self.paths.contains_key(&key) {
            self.paths.entry(key).or_insert(Path { stacks, total_ns: 0 }).total_ns.merge(&ns);
        }
    }
}

fn with_room<K: Ord, V: Default>(series: &mut BTreeMap<K, V>, key: K) -> Option<&mut V> {
    (series.len() < MAX_SERIES || series.contains_key(&key)).then(|| series.entry(key).or_default())
}

impl Sink for Series {
    fn record(&mut self, record: Record) {
        match record.activity {
            Activity::Call(call) => self.add_call(record.pid, call),
            Activity::Collective(collective) => {
                let Some(time_ns) = collective.execution.start_ns else { return };
                let (time_ns, who) = (self.place(time_ns), (self.recording, record.pid));
                if let Some(calls) = with_room(&mut self.collectives, (collective.rank, who)) {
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
        let (time_ns, who) = (self.place(time_ns), (self.recording, pid));
        for pool in pools {
            if let Some(bytes) = pool.live_bytes
                && let Some(levels) = with_room(&mut self.memory, (who, pool.kind, pool.device))
            {
                levels.at(time_ns).merge(&Level { lowest: bytes, highest: bytes, last: bytes });
            }
        }
    }
}
