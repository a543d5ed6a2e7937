//! Live memory over time, as the running sum of allocations and frees.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::record::{Activity, MemoryKind};

/// No real device has such a number, and the table must stay small.
const MAX_DEVICE: u32 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pool(MemoryKind, Option<u32>);

impl Pool {
    pub fn name(self) -> String {
        let device = self.1.map(|device| format!(" on device {device}")).unwrap_or_default();
        format!("{} memory{device}", self.0.name())
    }
}

#[derive(Clone, Copy)]
pub struct Level {
    pub pool: Pool,
    pub time_ns: u64,
    pub bytes: u64,
}

#[derive(Default)]
struct Sum {
    bytes: u64,
    time_ns: u64,
    before_window: Option<u64>,
}

#[derive(Default)]
pub struct Levels {
    sums: BTreeMap<usize, BTreeMap<Pool, Sum>>,
    exec_ns: FxHashMap<usize, u64>,
}

impl Levels {
    pub fn exec(&mut self, process: usize, time_ns: u64) {
        self.exec_ns.insert(process, time_ns);
    }

    /// Gives the levels that the record changes.
    pub fn change(&mut self, process: usize, activity: &Activity, from_ns: u64) -> Vec<Level> {
        let mut changed = Vec::new();
        let Activity::Memory(memory) = activity else { return changed };
        let Some(bytes) = memory.bytes else { return changed };
        let mut set = |pool, sum: &mut Sum, bytes| {
            // A free is dated at its entry, and so may come after a later allocation.
            (sum.bytes, sum.time_ns) = (bytes, sum.time_ns.max(memory.time_ns));
            if sum.time_ns < from_ns {
                sum.before_window = Some(bytes);
            }
            changed.push(Level { pool, time_ns: sum.time_ns, bytes });
        };
        let sums = self.sums.entry(process).or_default();
        if self.exec_ns.get(&process).is_some_and(|&exec_ns| exec_ns < memory.time_ns) {
            self.exec_ns.remove(&process);
            sums.iter_mut().for_each(|(&pool, sum)| set(pool, sum, 0));
        }
        let pool = Pool(memory.kind, memory.device.filter(|&device| device < MAX_DEVICE));
        let sum = sums.entry(pool).or_default();
        let bytes = match memory.operation {
            "free" => sum.bytes.saturating_sub(bytes),
            _ => sum.bytes.saturating_add(bytes),
        };
        set(pool, sum, bytes);
        changed
    }

    /// What each process held when the window opened.
    pub fn inherited(&self, from_ns: u64) -> impl Iterator<Item = (usize, Level)> {
        self.sums.iter().flat_map(move |(&process, sums)| {
            sums.iter().filter_map(move |(&pool, sum)| {
                Some((process, Level { pool, time_ns: from_ns, bytes: sum.before_window? }))
            })
        })
    }
}
