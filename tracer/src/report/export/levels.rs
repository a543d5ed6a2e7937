//! Live memory over time, as the ledger has it, for the counters of a timeline.

use std::collections::BTreeMap;

use crate::model::record::MemoryKind;
use crate::model::summary::MemoryRow;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pool {
    kind: MemoryKind,
    device: Option<u32>,
}

impl Pool {
    pub fn name(self) -> String {
        let device = self.device.map(|device| format!(" on device {device}")).unwrap_or_default();
        format!("{} memory{device}", self.kind.name())
    }
}

#[derive(Clone, Copy)]
pub struct Level {
    pub pool: Pool,
    pub time_ns: u64,
    pub bytes: u64,
}

/// The latest value of one counter.
#[derive(Default)]
struct Counter {
    bytes: u64,
    time_ns: u64,
    before_window: Option<u64>,
}

#[derive(Default)]
pub struct Levels {
    /// By the number of the process.
    counters: BTreeMap<(usize, Pool), Counter>,
}

impl Levels {
    /// Gives a level if the pool has changed. The window of the export opens at `from_ns`.
    pub fn change(
        &mut self,
        process: usize,
        row: &MemoryRow,
        time_ns: u64,
        from_ns: u64,
    ) -> Option<Level> {
        let bytes = row.live_bytes?;
        let pool = Pool { kind: row.kind, device: row.device };
        let counter = self.counters.entry((process, pool)).or_default();
        if counter.bytes == bytes {
            return None;
        }
        counter.bytes = bytes;
        // A free is dated at its entry, and so may come after a later allocation.
        counter.time_ns = counter.time_ns.max(time_ns);
        if counter.time_ns < from_ns {
            counter.before_window = Some(bytes);
        }
        Some(Level { pool, time_ns: counter.time_ns, bytes })
    }

    /// What each process held when the window opened.
    pub fn inherited(&self, from_ns: u64) -> impl Iterator<Item = (usize, Level)> {
        self.counters.iter().filter_map(move |(&(process, pool), counter)| {
            Some((process, Level { pool, time_ns: from_ns, bytes: counter.before_window? }))
        })
    }
}
