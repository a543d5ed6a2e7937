//! The slots of one process. A slot stands for one API, and indexes its totals in the BPF maps.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::catalog::Api;
use crate::inspect::Place;
use crate::linux::clock::now_ns;
use crate::linux::procfs::FileKey;
use crate::model::event::ProcessId;
use crate::probes::state::Context;
use crate::probes::{BpfMaps, Message};

struct SlotUse {
    slot: u32,
    api: Arc<Api>,
    /// The file and offset of each entry that stands for the API.
    layers: Vec<(FileKey, u64)>,
    is_enabled: bool,
}

#[derive(Default)]
pub struct Slots {
    by_name: FxHashMap<Arc<str>, SlotUse>,
    /// Their counts are read with cold caches, which is far faster in the order of memory.
    sorted: Vec<u32>,
    /// Sets of slots with a site in common, which can only be switched together.
    pub(super) sharing_a_site: Vec<Vec<u32>>,
}

/// As [`npu_trace_common::ProbeSite`] has them.
pub struct SlotAndLayer {
    pub slot: u32,
    pub layer: u16,
}

impl Slots {
    pub fn all(&self) -> &[u32] {
        &self.sorted
    }

    pub fn api(&self, slot: u32) -> Option<&Api> {
        self.by_name.values().find_map(|used| (used.slot == slot).then_some(&*used.api))
    }

    pub(super) fn any_changes_memory(&self, slots: &[u32]) -> bool {
        self.by_name
            .values()
            .any(|used| used.api.kind.changes_memory() && slots.contains(&used.slot))
    }

    /// Gives the API a slot if it has none. `None` if none is free.
    pub(super) fn for_entry(
        &mut self,
        context: &mut Context,
        process: ProcessId,
        api: &Arc<Api>,
        entry: Place,
    ) -> Option<SlotAndLayer> {
        let used = match self.by_name.entry(api.name.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let slot = context.tables.slot()?;
                context.outbox.send(Message::Slot { slot, process, api: api.clone() });
                self.sorted.insert(self.sorted.partition_point(|&other| other < slot), slot);
                new.insert(SlotUse { slot, api: api.clone(), layers: vec![], is_enabled: false })
            }
        };
        let own = (entry.file, entry.offset);
        let layer = used.layers.iter().position(|layer| *layer == own).unwrap_or_else(|| {
            used.layers.push(own);
            used.layers.len() - 1
        });
        Some(SlotAndLayer { slot: used.slot, layer: 1 << (layer as u32 % u16::BITS) })
    }

    /// Tells the probes since when each slot's entries have been seen.
    pub(super) fn enable_only(&mut self, enabled: &FxHashSet<u32>, maps: &BpfMaps) {
        let now = now_ns();
        for used in self.by_name.values_mut() {
            if used.is_enabled != enabled.contains(&used.slot) {
                used.is_enabled = !used.is_enabled;
                let since_ns = if used.is_enabled { now } else { u64::MAX };
                maps.enabled_ns(used.slot).store(since_ns, Ordering::SeqCst);
            }
        }
    }

    /// An exit that two APIs share traps for both, for as long as either is traced.
    pub fn with_all_that_share_sites(
        &self,
        slots: impl IntoIterator<Item = u32>,
    ) -> FxHashSet<u32> {
        let mut all = FxHashSet::from_iter(slots);
        loop {
            let before = all.len();
            for sharing in &self.sharing_a_site {
                if sharing.iter().any(|slot| all.contains(slot)) {
                    all.extend(sharing);
                }
            }
            if all.len() == before {
                return all;
            }
        }
    }
}

#[test]
fn sharing_a_site_carries_over_from_slot_to_slot() {
    let sharing_a_site = vec![vec![3, 4], vec![2, 3], vec![1, 2], vec![8, 9]];
    let slots = Slots { sharing_a_site, ..Slots::default() };
    assert_eq!(slots.with_all_that_share_sites([1, 7]), FxHashSet::from_iter([1, 2, 3, 4, 7]));
}
