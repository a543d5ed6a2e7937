//! All that the collector asks the analysis about a process.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::amounts::Amounts;
use super::process::ProcessMetrics;
use crate::analysis::Analysis;
use crate::catalog::Role;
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
        let summary = analysis.summary_of(process.info.id);
        let slot_named =
            |name: &Arc<str>| process.slots.iter().find(|(_, slot)| slot.api.name == *name);
        let running = summary.in_flight.into_iter().filter_map(|call| {
            let call = call.row;
            let (&slot, _) = slot_named(&call.name)?;
            Some(RunningCall { slot, name: call.name, tid: call.tid, start_ns: call.start_ns })
        });
        let is_of_group = |row: &CollectiveRow| {
            slot_named(&row.name)
                .is_none_or(|(_, slot)| !slot.api.has(Role::Peer) && !slot.api.has(Role::Items))
        };
        let collectives = summary.collectives.into_iter().map(|collective| collective.row);
        let cut_calls = summary.apis.iter().filter_map(|api| {
            let cut_calls = api.row.sampled?.cut_calls;
            Some((*slot_named(&api.row.name)?.0, cut_calls))
        });
        Self {
            running: running.collect(),
            memory: summary.memory.into_iter().map(|pool| pool.row).collect(),
            group_collectives: collectives.filter(is_of_group).collect(),
            cut_calls: cut_calls.collect(),
        }
    }
}
