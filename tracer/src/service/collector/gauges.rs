//! The gauges of one process.

use std::collections::{BTreeMap, VecDeque};

use super::counters::RecentCalls;
use super::process::ProcessMetrics;
use super::readings::Readings;
use crate::catalog::Kind;
use crate::model::summary::SequenceFrom;
use crate::report::metrics::{Family, Label, Registry, label};
use crate::service::labels;

const OVERHEAD_ROUNDS: usize = 15;
const SECOND_NS: u64 = 1_000_000_000;

/// The figures that are only right if every call of some kinds was seen.
#[derive(Clone, Copy, PartialEq)]
enum Figure {
    Memory,
    Collectives,
    Syncs,
}

impl Figure {
    const ALL: [Self; 3] = [Self::Memory, Self::Collectives, Self::Syncs];

    fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Collectives => "collectives",
            Self::Syncs => "syncs",
        }
    }

    fn depends_on(self, kind: Kind) -> bool {
        match self {
            Self::Memory => kind.changes_memory(),
            Self::Collectives => kind.uses_communicator(),
            Self::Syncs => kind == Kind::Sync,
        }
    }
}

#[derive(Clone, Copy)]
struct Cost {
    time_ns: u64,
    added_ns: u64,
}

/// What the probes have cost a process lately.
pub struct Overhead {
    /// Since the process was found.
    pub added_ns: u64,
    /// The same at each of the latest rounds, oldest first. It is never empty.
    rounds: VecDeque<Cost>,
}

impl Overhead {
    pub fn since(time_ns: u64) -> Self {
        Self { added_ns: 0, rounds: [Cost { time_ns, added_ns: 0 }].into() }
    }

    /// Ends a round, and gives the added time over the wall time of the latest ones.
    fn ratio(&mut self, now_ns: u64) -> f64 {
        let oldest = self.rounds[0];
        self.rounds.push_back(Cost { time_ns: now_ns, added_ns: self.added_ns });
        if self.rounds.len() > OVERHEAD_ROUNDS {
            self.rounds.pop_front();
        }
        let wall_ns = now_ns.saturating_sub(oldest.time_ns).max(SECOND_NS);
        self.added_ns.saturating_sub(oldest.added_ns) as f64 / wall_ns as f64
    }
}

impl ProcessMetrics {
    pub fn publish_gauges(&mut self, readings: &Readings, now_ns: u64, registry: &mut Registry) {
        let owner = &self.labels;
        registry.add(Family::Process, owner, vec![label("pid", self.info.pid)], 1.0);
        registry.add(Family::Overhead, owner, Vec::new(), self.overhead.ratio(now_ns));
        let oldest = self.oldest_call(readings);
        let age_ns = oldest.map_or(0, |call| now_ns.saturating_sub(call.start_ns));
        registry.add(Family::OldestCall, owner, Vec::new(), age_ns as f64 / 1e9);

        let is_memory_unknown = readings.memory.iter().any(|pool| pool.live_bytes.is_none());
        for figure in Figure::ALL {
            let is_incomplete =
                self.misses_calls_for(figure) || (figure == Figure::Memory && is_memory_unknown);
            let subject = vec![label("figure", figure.name())];
            registry.add(Family::Incomplete, owner, subject, is_incomplete.into());
        }
        self.publish_sequences(readings, registry);
        self.publish_sampled_ratios(registry);
        self.publish_memory(readings, registry);
    }

    fn misses_calls_for(&self, figure: Figure) -> bool {
        let mut involved = self.slots.values().filter(|slot| figure.depends_on(slot.api.kind));
        involved.any(|slot| slot.was_sampled() || slot.totals.lost_events > 0)
    }

    /// The point is to compare ranks, so only counts that are the same on every rank that keeps up
    /// are given: exact ones, from the communicator's creation, without sends and receives.
    fn publish_sequences(&self, readings: &Readings, registry: &mut Registry) {
        if self.misses_calls_for(Figure::Collectives) {
            return;
        }
        let mut sequences = BTreeMap::<_, u64>::new();
        for row in &readings.group_collectives {
            if let (Some(id), Some(rank)) = (row.communicator_id, row.rank)
                && row.sequence_from == SequenceFrom::Init
            {
                let subject = vec![label("communicator", id), label("communicator_rank", rank)];
                *sequences.entry(subject).or_default() += row.calls;
            }
        }
        for (subject, calls) in sequences {
            registry.add(Family::Sequence, &self.labels, subject, calls as f64);
        }
    }

    /// Several slots may share a label, and then get one ratio for all their calls.
    fn publish_sampled_ratios(&self, registry: &mut Registry) {
        let mut by_label = BTreeMap::<&Label, RecentCalls>::new();
        for slot in self.slots.values() {
            if let Some(api) = &slot.label {
                let calls = by_label.entry(api).or_default();
                calls.seen += slot.recent.seen;
                calls.missed += slot.recent.missed;
            }
        }
        for (api, calls) in by_label {
            registry.add(Family::SampledRatio, &self.labels, vec![api.clone()], calls.share_seen());
        }
    }

    fn publish_memory(&self, readings: &Readings, registry: &mut Registry) {
        for pool in &readings.memory {
            if let Some(bytes) = pool.live_bytes {
                registry.add(Family::Memory, &self.labels, labels::of_pool(pool), bytes as f64);
            }
        }
    }
}
