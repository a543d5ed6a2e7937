//! The gauges of one process.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::ProcessMetrics;
use crate::catalog::{Kind, Role};
use crate::linux::clock::now_ns;
use crate::model::summary::{InFlightRow, SequenceFrom, Summary};
use crate::report::metrics::{Family, Labels, Registry, label};

const OVERHEAD_ROUNDS: usize = 15;
const FIGURES: [(&str, &[Kind]); 3] = [
    ("memory", &[Kind::Allocate, Kind::Free, Kind::Map, Kind::Unmap]),
    ("collectives", &[Kind::Collective, Kind::Join, Kind::Leave]),
    ("syncs", &[Kind::Sync]),
];

/// The time and the cost so far, at the latest rounds.
pub struct Overhead(VecDeque<(u64, u64)>);

impl Overhead {
    pub fn since(time_ns: u64) -> Self {
        Self([(time_ns, 0)].into())
    }

    fn ratio(&mut self, added_ns: u64) -> f64 {
        let (now, (then, before_ns)) = (now_ns(), self.0[0]);
        self.0.push_back((now, added_ns));
        if self.0.len() > OVERHEAD_ROUNDS {
            self.0.pop_front();
        }
        added_ns.saturating_sub(before_ns) as f64 / (now - then).max(1_000_000_000) as f64
    }
}

impl ProcessMetrics {
    /// A call whose return may have been lost is left out. So is one that a window cut off.
    pub(super) fn oldest_call<'a>(&self, summary: &'a Summary) -> Option<&'a InFlightRow> {
        let may_have_ended = |call: &InFlightRow| {
            self.slots.values().any(|it| it.api.name == call.name && it.totals.lost_events > 0)
        };
        let open = summary.in_flight.iter().map(|it| &it.row).filter(|it| !may_have_ended(it));
        open.min_by_key(|call| call.start_ns)
    }

    fn is_incomplete(&self, kinds: &[Kind]) -> bool {
        let mut involved = self.slots.values().filter(|it| kinds.contains(&it.api.kind));
        involved.any(|it| it.was_sampled || it.totals.lost_events > 0)
    }

    pub(super) fn publish_gauges(&mut self, summary: &Summary, registry: &mut Registry) {
        let owner = self.labels.clone();
        let mut add = |family, about, value| registry.add(family, &owner, about, value);
        add(Family::Process, vec![label("pid", self.info.pid)], 1.0);
        let added_ns = summary.processes.first().and_then(|it| it.row.added_ns);
        add(Family::Overhead, vec![], self.overhead.ratio(added_ns.unwrap_or(0)));
        let age_ns = self.oldest_call(summary).map(|call| now_ns().saturating_sub(call.start_ns));
        add(Family::OldestCall, vec![], age_ns.unwrap_or(0) as f64 / 1e9);

        let is_memory_unknown = summary.memory.iter().any(|it| it.row.live_bytes.is_none());
        for (figure, kinds) in FIGURES {
            let is_incomplete =
                self.is_incomplete(kinds) || (figure == "memory" && is_memory_unknown);
            add(Family::Incomplete, vec![label("figure", figure)], is_incomplete.into());
        }
        for (about, calls) in self.sequences(summary) {
            add(Family::Sequence, about, calls as f64);
        }

        let mut recent = BTreeMap::<Labels, [f64; 2]>::new();
        for counted in self.slots.values_mut().filter(|it| !it.name().is_empty()) {
            let [seen, missed] = recent.entry(counted.name().clone()).or_default();
            (*seen, *missed) = (*seen + counted.recent[0], *missed + counted.recent[1]);
            let rows = summary.apis.iter().filter(|_| counted.was_sampled);
            let row = rows.into_iter().find(|it| it.row.name == counted.api.name);
            if let Some(sampled) = row.and_then(|it| it.row.sampled) {
                let before = std::mem::replace(&mut counted.cut_calls, sampled.cut_calls);
                add(Family::CutCalls, counted.name().clone(), (sampled.cut_calls - before) as f64);
            }
        }
        for (about, [seen, missed]) in recent {
            add(
                Family::SampledRatio,
                about,
                if missed < 1.0 { 1.0 } else { seen / (seen + missed) },
            );
        }
        self.publish_memory(summary, registry);
    }

    /// The ledger numbers devices as the process does, and the host's exporters do not.
    fn publish_memory(&self, summary: &Summary, registry: &mut Registry) {
        for row in summary.memory.iter().map(|it| &it.row) {
            let Some(bytes) = row.live_bytes else { continue };
            let mut about = vec![label("kind", row.kind.name())];
            about.extend(row.device.map(|device| label("logical_device", device)));
            registry.add(Family::Memory, &self.labels, about, bytes as f64);
        }
    }

    /// Only counts that are the same on every rank that keeps up: exact ones, from the
    /// communicator's creation, without sends and receives.
    fn sequences(&self, summary: &Summary) -> BTreeMap<Labels, u64> {
        let is_point_to_point = |name: &Arc<str>| {
            let mut apis = self.slots.values().map(|it| &it.api);
            apis.any(|api| api.name == *name && (api.has(Role::Peer) || api.has(Role::Items)))
        };
        let mut sequences = BTreeMap::new();
        for row in summary.collectives.iter().map(|it| &it.row) {
            if let (Some(id), Some(rank), SequenceFrom::Init) =
                (row.communicator_id, row.rank, row.sequence_from)
                && !is_point_to_point(&row.name)
                && !self.is_incomplete(FIGURES[1].1)
            {
                let about = vec![label("communicator", id), label("communicator_rank", rank)];
                *sequences.entry(about).or_default() += row.calls;
            }
        }
        sequences
    }
}
