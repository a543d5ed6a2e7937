//! Communicators, and the count of the collectives on each.

use std::sync::Arc;

use crate::accelerators::ascend::structs::{HCCL_ITEM, HcclItem};
use crate::base::bounded::{Bounded, add_known};
use crate::base::digest::digest;
use crate::catalog::call::Call;
use crate::catalog::{Api, Kind, Role};
use crate::model::record::{Collective, Handle};
use crate::model::summary::{CollectiveRow, LastCollectiveRow, SequenceFrom};

#[derive(Default, Clone)]
struct Communicator {
    /// Tells it from a later one under the same handle.
    serial: u64,
    /// The same on every rank.
    id: Option<u64>,
    rank: Option<u32>,
    ranks: Option<u32>,
    creation_seen: bool,
    sequence: u64,
    splits: u64,
}

#[derive(Default)]
pub struct Communicators {
    pub last: Option<LastCollectiveRow>,
    by_handle: Bounded<u64, Communicator>,
    /// By the serial of the communicator, and the name of the collective.
    rows: Bounded<(u64, Arc<str>), CollectiveRow>,
    next_serial: u64,
}

impl Communicators {
    fn communicator(&mut self, handle: u64) -> Option<&mut Communicator> {
        self.next_serial += 1;
        let serial = self.next_serial;
        self.by_handle.get_or_insert_with(handle, || Communicator { serial, ..Default::default() })
    }

    /// Learns from a successful call.
    pub fn observe(&mut self, call: Call) {
        let kind = call.api().kind;
        let id = if kind == Kind::Join { self.new_id(call) } else { None };
        // A rank that a split leaves out gets null.
        let Some(handle) = call.number(Role::Communicator).filter(|&handle| handle != 0) else {
            return;
        };
        if kind != Kind::Query {
            self.by_handle.remove(&handle);
        }
        if kind != Kind::Leave
            && let Some(known) = self.communicator(handle)
        {
            known.id = known.id.or(id);
            known.rank = call.index(Role::Rank).or(known.rank);
            known.ranks = call.index(Role::Ranks).or(known.ranks);
            known.creation_seen |= kind == Kind::Join;
        }
    }

    fn new_id(&mut self, call: Call) -> Option<u64> {
        let Some(parent) = call.number(Role::Parent) else { return call.number(Role::Id) };
        let parent = self.by_handle.get_mut(&parent)?;
        // Where only the members call, they name the new communicator themselves. Otherwise every
        // rank of the parent takes part, and the same color may come again.
        if !call.api().has(Role::Ranks) {
            parent.splits += 1;
        }
        let round = if call.api().has(Role::Ranks) { 0 } else { parent.splits };
        let parts = [parent.id?, round, call.number(Role::Color).unwrap_or(0)];
        Some(digest(parts.into_iter().flat_map(u64::to_le_bytes)))
    }

    /// `process_rank` is the launcher's, for a communicator that was made before the trace.
    pub fn count(&mut self, call: Call, process_rank: Option<u32>) -> Collective {
        let handle = call.number(Role::Communicator);
        let known = handle.and_then(|handle| self.communicator(handle)).map(|known| {
            known.sequence += 1;
            known.clone()
        });
        let sequence = known.as_ref().map(|known| known.sequence);
        let known = known.unwrap_or_default();
        let guessed_rank = process_rank.filter(|_| !known.creation_seen);
        let rank = known.rank.or(guessed_rank);
        let name = &call.api().name;
        let sequence_from =
            if known.creation_seen { SequenceFrom::Init } else { SequenceFrom::Attach };
        let bytes = bytes_of(call);
        let row = self.rows.get_or_insert_with((known.serial, name.clone()), || CollectiveRow {
            name: name.clone(),
            communicator: handle.map(Handle),
            communicator_id: known.id.map(Handle),
            rank,
            rank_source: None,
            ranks: None,
            sequence_from,
            is_point_to_point: is_point_to_point(call.api()),
            last_sequence: 0,
            calls: 0,
            bytes: Some(0),
        });
        if let Some(row) = row {
            let source = if known.rank.is_some() { "communicator" } else { "environment" };
            row.rank = rank;
            row.rank_source = rank.map(|_| source);
            row.ranks = known.ranks;
            row.last_sequence = known.sequence;
            row.calls += 1;
            add_known(&mut row.bytes, bytes);
        }
        self.last = Some(LastCollectiveRow {
            rank,
            name: name.clone(),
            communicator: handle.map(Handle),
            communicator_id: known.id.map(Handle),
            sequence,
            sequence_from,
            start_ns: call.start_ns(),
        });
        Collective {
            name: name.clone(),
            communicator: handle.map(Handle),
            communicator_id: known.id.map(Handle),
            rank,
            sequence,
            sequence_from: Some(if known.creation_seen { "init" } else { "attach" }),
            bytes,
            count: elements_of(call),
            data_type: call.enumerated(Role::Type).and_then(|(types, value)| types.name(value)),
            peer: call.index(Role::Peer),
            root: call.index(Role::Root),
            ..Default::default()
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = CollectiveRow> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|(key, _)| *key);
        rows.into_iter().map(|(_, row)| row.clone())
    }

    pub fn forget_all(&mut self) {
        self.by_handle.clear();
    }

    pub fn evictions(&self) -> u64 {
        self.by_handle.evictions + self.rows.evictions
    }
}

/// Sends and receives, and batches of them, are no meeting of all ranks.
pub fn is_point_to_point(api: &Api) -> bool {
    api.has(Role::Peer) || api.has(Role::Items)
}

fn elements_of(call: Call) -> Option<u64> {
    if call.api().has(Role::Counts) {
        call.numbers(Role::Counts)?.try_fold(0, u64::checked_add)
    } else {
        call.number(Role::Count)
    }
}

fn bytes_of(call: Call) -> Option<u64> {
    if call.api().has(Role::Items) {
        let mut items = call.bytes(Role::Items)?.chunks_exact(HCCL_ITEM.bytes);
        return items.try_fold(0u64, |sum, item| sum.checked_add(HcclItem::read(item)?.bytes()?));
    }
    if !call.api().has(Role::Type) {
        return Some(0);
    }
    let (types, value) = call.enumerated(Role::Type)?;
    elements_of(call)?.checked_mul(types.element_bytes(value)?)
}
