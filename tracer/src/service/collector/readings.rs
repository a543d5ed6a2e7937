//! All that the collector asks the analysis about a process.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::amounts::Amounts;
use super::process::ProcessMetrics;
use crate::analysis::Analysis;
use crate::model::summary::{CollectiveRow, MemoryRow};

/// A call that has not returned, and that no window has cut off.
pub struct RunningCall {
    pub slot: u32,
    pub name: Arc<str>,
    pub tid: u32,
    pub start_ns: u64,
}

pub struct Readings {
    pub running: Vec<RunningCall>,
    pub memory: Vec<MemoryRow>,
    /// The collectives that all ranks take part in, so no sends or receives.
    pub group_collectives: Vec<CollectiveRow>,
    /// For each slot that was sampled, the calls that were open when their window closed.
    pub cut_calls: FxHashMap<u32, u64>,
}

impl Readings {
    pub fn of(process: &ProcessMetrics, analysis: &Analysis<Amounts>) -> Self {
        let id = process.info.id;
        let running = analysis.open_calls(id).map(|open| RunningCall {
            slot: open.entry.slot,
            name: open.api.name.clone(),
            tid: open.entry.tid,
            start_ns: open.entry.time_ns,
        });
        let mut group_collectives = analysis.collectives_of(id);
        group_collectives.retain(|row| !row.is_point_to_point);
        let sampled = process.slots.iter().filter(|(_, counters)| counters.was_sampled());
        Self {
            running: running.collect(),
            memory: analysis.memory_of(id),
            group_collectives,
            cut_calls: sampled.map(|(&slot, _)| (slot, analysis.cut_calls(slot))).collect(),
        }
    }
}
