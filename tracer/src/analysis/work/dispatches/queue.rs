//! One queue's indices. Several threads may fill it, and they ring in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::{Cause, Pending};

/// In each table of a queue.
pub const MAX_ENTRIES: usize = 4096;
/// As many as a queue of HIP's holds, since the helper may be that far behind the doorbell.
const MAX_RINGS: usize = 16384;

#[derive(Default)]
pub struct Queue {
    pub id: u64,
    /// One more than the highest index that was rung.
    next: u64,
    /// The latest indices below `next` whose packets have not been read.
    pub unseen: BTreeSet<u64>,
    /// Dispatches whose own ring may still come, and since when they have waited for it.
    pub unclaimed: BTreeMap<u64, (u64, Pending)>,
    /// It is the helper's, so its packets come in reports.
    pub is_wrapped: bool,
    rings: BTreeMap<u64, Arc<Cause>>,
    /// All rings from this index on were seen. Earlier ones may have come before the trace.
    seen_from: Option<u64>,
    /// The tokens of reported dispatches that are running and lack their own ring, by index.
    pub borrowed: BTreeMap<u64, u64>,
}

impl Queue {
    pub fn new(id: u64, next: u64) -> Self {
        Self { id, next, ..Self::default() }
    }

    /// Gives how many indices this ring is the first to announce.
    pub fn advance_to(&mut self, rung: u64) -> u64 {
        let before = self.next;
        let next = self.next.max(rung.saturating_add(1));
        self.next = next;
        self.unseen.extend(before.max(next.saturating_sub(MAX_ENTRIES as u64))..next);
        while self.unseen.len() > MAX_ENTRIES {
            self.unseen.pop_first();
        }
        next - before
    }

    pub fn take_unclaimed(&mut self, before_ns: u64) -> Vec<Pending> {
        let due = self.unclaimed.extract_if(.., |_, (time_ns, _)| *time_ns <= before_ns);
        due.map(|(_, (_, pending))| pending).collect()
    }

    /// Gives the indices below its own that this ring is the first to announce.
    pub fn remember_ring(&mut self, rung: u64, cause: &Arc<Cause>) -> Range<u64> {
        self.rings.entry(rung).or_insert_with(|| cause.clone());
        if self.rings.len() > MAX_RINGS {
            self.rings.pop_first();
        }
        let first = self.next.max(*self.seen_from.get_or_insert(rung));
        self.next = self.next.max(rung.saturating_add(1));
        first.min(rung)..rung
    }

    /// The first ring that covers an index, and whether it was for that very index.
    /// Reports come in the order of their indices.
    pub fn ring_of(&mut self, index: u64, is_in_a_ring: bool) -> Option<(Arc<Cause>, bool)> {
        self.rings.extract_if(..index, |_, _| true).for_each(drop);
        if is_in_a_ring {
            self.seen_from.get_or_insert(index);
        }
        let (&rung, cause) = self.rings.first_key_value()?;
        (rung == index || self.seen_from? <= index).then(|| (cause.clone(), rung == index))
    }

    pub fn borrow(&mut self, index: u64, token: u64) {
        self.borrowed.insert(index, token);
        if self.borrowed.len() > MAX_ENTRIES {
            self.borrowed.pop_first();
        }
    }
}
