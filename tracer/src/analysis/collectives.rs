//! Communicators, and the collectives on each.

use std::sync::Arc;

use crate::accelerators::ascend::structs::{HCCL_ITEM, HcclItem};
use crate::base::bounded::{Bounded, add_known};
use crate::base::digest::digest;
use crate::catalog::call::Call;
use crate::catalog::{Kind, Role};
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
pub struct Collectives {
    /// The launcher's rank, for communicators that were made before the trace.
    pub process_rank: Option<u32>,
    pub last: Option<LastCollectiveRow>,
    communicators: Bounded<u64, Communicator>,
    rows: Bounded<(u64, Arc<str>), CollectiveRow>,
    next_serial: u64,
}

impl Collectives {
    fn communicator(&mut self, handle: u64) -> Option<&mut Communicator> {
        self.next_serial += 1;
        let serial = self.next_serial;
        self.communicators
            .get_or_insert_with(handle, || Communicator { serial, ..Default::default() })
    }

    /// Learns from a successful call.
    pub fn observe(&mut self, call: Call) -> Option<()> {
        let kind = call.api().kind;
        let id = if kind == Kind::Join { self.new_id(call) } else { None };
        let handle = call.number(Role::Communicator).filter(|&handle| handle != 0)?;
        if kind != Kind::Query {
            self.communicators.remove(&handle);
        }
        if kind != Kind::Leave {
            let known = self.communicator(handle)?;
            known.id = known.id.or(id);
            known.rank = call.index(Role::Rank).or(known.rank);
            known.ranks = call.index(Role::Ranks).or(known.ranks);
            known.creation_seen |= kind == Kind::Join;
        }
        None
    }

    fn new_id(&mut self, call: Call) -> Option<u64> {
        let Some(parent) = call.number(Role::Parent) else { return call.number(Role::Id) };
        let parent = self.communicators.get_mut(&parent)?;
        // Where only the members call, they name the new communicator themselves. Otherwise every
        // rank of the parent takes part, and the same color may come again.
        if !call.api().has(Role::Ranks) {
            parent.splits += 1;
        }
        let round = if call.api().has(Role::Ranks) { 0 } else { parent.splits };
        let parts = [parent.id?, round, call.number(Role::Color).unwrap_or(0)];
        Some(digest(parts.into_iter().flat_map(u64::to_le_bytes)))
    }

    pub fn count(&mut self, call: Call) -> Collective {
        let handle = call.number(Role::Communicator);
        let known = handle.and_then(|handle| self.communicator(handle)).map(|known| {
            known.sequence += 1;
            known.clone()
        });
        let sequence = known.as_ref().map(|known| known.sequence);
        let known = known.unwrap_or_default();
        let guessed_rank = self.process_rank.filter(|_| !known.creation_seen);
        let (rank, name) = (known.rank.or(guessed_rank), &call.api().name);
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
            last_sequence: 0,
            calls: 0,
            bytes: Some(0),
        });
        if let Some(row) = row {
            let source = if known.rank.is_some() { "communicator" } else { "environment" };
            (row.rank, row.rank_source, row.ranks) = (rank, rank.map(|_| source), known.ranks);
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

    pub fn evictions(&self) -> u64 {
        self.communicators.evictions + self.rows.evictions
    }
}

fn elements_of(call: Call) -> Option<u64> {
    match call.api().has(Role::Counts) {
        true => call.numbers(Role::Counts)?.try_fold(0, u64::checked_add),
        false => call.number(Role::Count),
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
