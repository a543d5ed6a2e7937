//! Which memory is live. This is the only count of it: the summary, the call sites, the exports'
//! counters and the metrics all read it.
//!
//! A free takes effect at its entry and an allocation at its exit, because another thread can be
//! given the address in between. Physical memory lives until it is both released and unmapped.

mod growth;
mod sites;

use std::collections::BTreeMap;

use growth::{Growth, History};
use sites::{AllocationOrigin, Sites};

use super::devices::Device;
use crate::base::bounded::Bounded;
use crate::catalog::Role;
use crate::catalog::call::Call;
use crate::model::record::MemoryKind;
use crate::model::summary::MemoryRow;

/// No real device has such a number, and the table of pools must stay small.
const MAX_DEVICE: u32 = 4096;
const MAX_BLOCKS: usize = 1 << 20;

/// Handles and keys are opaque, and may have the same value as an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum BlockKey {
    Address(u64),
    Reservation(u64),
    Handle(u64),
    Named(u64),
}

impl BlockKey {
    pub fn of(call: Call) -> Option<Self> {
        let api = call.api();
        if api.has(Role::Key) {
            call.number(Role::Key).map(Self::Named)
        } else if api.has(Role::Handle) {
            call.number(Role::Handle).map(Self::Handle)
        } else if api.memory == Some(MemoryKind::Reserved) {
            call.number(Role::Address).map(Self::Reservation)
        } else {
            call.number(Role::Address).map(Self::Address)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Block {
    pub kind: MemoryKind,
    pub device: Option<Device>,
    pub bytes: Option<u64>,
    pub origin: AllocationOrigin,
}

struct Entry {
    block: Block,
    /// Tells this block from a later one under the same handle.
    serial: u64,
    mappings: u32,
}

struct Mapping {
    bytes: u64,
    handle: u64,
    serial: Option<u64>,
}

#[derive(Default)]
struct Pool {
    live_bytes: u64,
    peak_bytes: u64,
    live_without_size: u64,
    ever_without_size: bool,
    allocations: u64,
    frees: u64,
    unknown_frees: u64,
    inferred: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub sites: Sites,
    /// Why it may have missed a change, if something has shown that.
    pub doubt: Option<&'static str>,
    history: History,
    blocks: BTreeMap<BlockKey, Entry>,
    /// Blocks whose free has begun, by the id of that call.
    freeing: Bounded<u64, (BlockKey, Entry)>,
    mappings: BTreeMap<u64, Mapping>,
    /// Physical memory that was released and lives on until it is unmapped, by serial.
    released: Bounded<u64, Entry>,
    pools: BTreeMap<(MemoryKind, Option<u32>), Pool>,
    next_serial: u64,
    turned_away: u64,
}

impl Ledger {
    fn pool(&mut self, block: Block) -> &mut Pool {
        let device = block.device.filter(|device| device.index < MAX_DEVICE);
        let pool = self.pools.entry((block.kind, device.map(|device| device.index))).or_default();
        pool.inferred |= device.is_some_and(|device| device.inferred);
        pool
    }

    fn add(&mut self, block: Block, time_ns: u64) {
        let pool = self.pool(block);
        pool.live_bytes = pool.live_bytes.saturating_add(block.bytes.unwrap_or(0));
        pool.peak_bytes = pool.peak_bytes.max(pool.live_bytes);
        pool.live_without_size += u64::from(block.bytes.is_none());
        pool.ever_without_size |= block.bytes.is_none();
        self.sites.add(block);
        self.note_level(block, time_ns);
    }

    fn subtract(&mut self, block: Block, time_ns: u64) {
        let pool = self.pool(block);
        pool.live_bytes = pool.live_bytes.saturating_sub(block.bytes.unwrap_or(0));
        pool.live_without_size -= u64::from(block.bytes.is_none());
        self.sites.subtract(block);
        self.note_level(block, time_ns);
    }

    fn note_level(&mut self, changed: Block, time_ns: u64) {
        if changed.kind == MemoryKind::Device {
            let bytes = self.device_bytes();
            self.sites.note_level(bytes);
            self.history.note_level(bytes, time_ns);
        }
    }

    /// The device memory that is live, on all devices together.
    fn device_bytes(&self) -> u64 {
        let pools = self.pools.iter().filter(|((kind, _), _)| *kind == MemoryKind::Device);
        pools.fold(0, |sum, (_, pool)| sum.saturating_add(pool.live_bytes))
    }

    pub fn allocate(&mut self, key: Option<BlockKey>, block: Block, time_ns: u64) {
        self.pool(block).allocations += 1;
        let Some(key) = key.filter(|_| self.blocks.len() < MAX_BLOCKS) else {
            self.turned_away += 1;
            return;
        };
        self.next_serial += 1;
        let entry = Entry { block, serial: self.next_serial, mappings: 0 };
        // An earlier block with this key went some way that is not traced, such as a device reset.
        if let Some(old) = self.blocks.insert(key, entry) {
            self.subtract(old.block, time_ns);
        }
        self.sites.count_allocation(block);
        self.add(block, time_ns);
    }

    pub fn begin_free(&mut self, call_id: u64, key: BlockKey, time_ns: u64) {
        let Some(entry) = self.blocks.remove(&key) else { return };
        if entry.mappings == 0 {
            self.subtract(entry.block, time_ns);
        }
        self.freeing.insert(call_id, (key, entry));
    }

    /// Gives the block that was freed. `otherwise` describes one from before the trace.
    pub fn end_free(&mut self, call_id: u64, otherwise: Block) -> Block {
        let Some((_, entry)) = self.freeing.remove(&call_id) else {
            self.pool(otherwise).unknown_frees += 1;
            if otherwise.kind == MemoryKind::Device {
                self.history.start_over();
            }
            return otherwise;
        };
        let block = entry.block;
        self.pool(block).frees += 1;
        if entry.mappings > 0 {
            self.released.insert(entry.serial, entry);
        }
        block
    }

    pub fn undo_free(&mut self, call_id: u64, time_ns: u64) {
        let Some((key, entry)) = self.freeing.remove(&call_id) else { return };
        if !self.blocks.contains_key(&key) {
            if entry.mappings == 0 {
                self.add(entry.block, time_ns);
            }
            self.blocks.insert(key, entry);
        }
    }

    pub fn map(&mut self, address: u64, bytes: u64, handle: u64, time_ns: u64) {
        self.remove_mappings(address, bytes, time_ns);
        if self.mappings.len() >= MAX_BLOCKS {
            self.turned_away += 1;
            return;
        }
        let serial = self.blocks.get_mut(&BlockKey::Handle(handle)).map(|entry| {
            entry.mappings += 1;
            entry.serial
        });
        self.mappings.insert(address, Mapping { bytes, handle, serial });
    }

    pub fn unmap(&mut self, address: u64, bytes: u64, time_ns: u64) {
        // A mapping from before the trace may have been all that kept its memory alive.
        if self.remove_mappings(address, bytes, time_ns) == 0 {
            self.history.start_over();
        }
    }

    /// One call may undo several mappings. Gives their number.
    fn remove_mappings(&mut self, address: u64, bytes: u64, time_ns: u64) -> usize {
        let range = address..=address.saturating_add(bytes.saturating_sub(1));
        let undone: Vec<_> = self.mappings.extract_if(range, |_, _| true).collect();
        for &(_, Mapping { handle, serial, .. }) in &undone {
            let Some(serial) = serial else { continue };
            let held = self.blocks.get_mut(&BlockKey::Handle(handle));
            if let Some(entry) = held.filter(|entry| entry.serial == serial) {
                entry.mappings -= 1;
            } else if let Some(entry) = self.released.get_mut(&serial) {
                entry.mappings -= 1;
                if entry.mappings == 0 {
                    let block = entry.block;
                    self.released.remove(&serial);
                    self.subtract(block, time_ns);
                }
            }
        }
        undone.len()
    }

    /// The probes on frees were off from this time on, for a while.
    pub fn may_have_missed_frees(&mut self, since_ns: u64) {
        let mut entries = self.blocks.values().chain(self.released.values());
        if entries.any(|entry| entry.block.origin.birth.time_ns <= since_ns) {
            self.doubt = Some("a block may have been freed in a blind interval");
        }
    }

    pub fn note_out_of_memory(&mut self, call: Call, requested_bytes: Option<u64>) {
        self.sites.note_out_of_memory(call, requested_bytes, self.device_bytes());
    }

    pub fn steady_growth(&self) -> Option<Growth> {
        self.history.steady_growth()
    }

    pub fn block(&self, key: BlockKey) -> Option<Block> {
        self.blocks.get(&key).map(|entry| entry.block)
    }

    /// Where an address lies, if it is inside a block that was seen.
    pub fn is_on_device(&self, address: u64) -> Option<bool> {
        let allocated = self.blocks.range(..=BlockKey::Address(address)).next_back();
        let allocated = allocated.and_then(|(key, entry)| match key {
            BlockKey::Address(start) if address - start < entry.block.bytes? => Some(entry.block),
            _ => None,
        });
        let mapped = || {
            let (start, mapping) = self.mappings.range(..=address).next_back()?;
            self.block(BlockKey::Handle(mapping.handle)).filter(|_| address - start < mapping.bytes)
        };
        match allocated.or_else(mapped)?.kind {
            MemoryKind::Host => Some(false),
            MemoryKind::Managed | MemoryKind::Pool => None,
            _ => Some(true),
        }
    }

    /// The process has ended. The totals stay, to show what it held then.
    pub fn forget_blocks(&mut self) {
        self.blocks.clear();
        self.mappings.clear();
        self.released.clear();
        self.freeing.clear();
    }

    /// The address space is gone, after an exec.
    pub fn free_everything(&mut self) {
        self.forget_blocks();
        self.sites.free_everything();
        self.history = History::default();
        for pool in self.pools.values_mut() {
            pool.live_bytes = 0;
            pool.live_without_size = 0;
        }
    }

    pub fn evictions(&self) -> u64 {
        self.turned_away + self.freeing.evictions + self.released.evictions
    }

    /// `is_exact` says whether every allocation and free was seen.
    pub fn rows(&self, is_exact: bool) -> impl Iterator<Item = MemoryRow> {
        let is_exact = is_exact && self.evictions() == 0;
        self.pools.iter().map(move |(&(kind, device), pool)| MemoryRow {
            device,
            device_source: device.map(|_| if pool.inferred { "inferred" } else { "seen" }),
            kind,
            live_bytes: (is_exact && pool.live_without_size == 0).then_some(pool.live_bytes),
            peak_bytes: (is_exact && !pool.ever_without_size).then_some(pool.peak_bytes),
            allocations: pool.allocations,
            frees: pool.frees,
            unknown_frees: pool.unknown_frees,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A size, and whether the trace saw it allocated.
    type Occupant = (u64, bool);

    fn block(bytes: u64) -> Block {
        Block {
            kind: MemoryKind::Device,
            device: None,
            bytes: Some(bytes),
            origin: AllocationOrigin::default(),
        }
    }

    fn row(ledger: &Ledger) -> MemoryRow {
        ledger.rows(true).next().unwrap()
    }

    /// The model is an allocator with eight addresses, in which a free takes effect at some moment
    /// between its entry and its exit.
    #[test]
    fn the_ledger_follows_an_allocator_whose_frees_overlap_other_calls() {
        let mut reused_early = 0;
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut ledger = Ledger::default();
            let mut heap = [Some((7, false)), Some((9, false)), None, None, None, None, None, None];
            let mut open_frees: Vec<(u64, usize, Option<Occupant>)> = Vec::new();
            let mut allocations = 1;
            let mut frees = 0;
            let mut unknown_frees = 0;
            ledger.allocate(Some(BlockKey::Address(99)), block(0), 0);
            for id in 0..400u64 {
                let address = random.usize(..heap.len());
                let key = BlockKey::Address(address as u64);
                let failing =
                    |free: &(u64, usize, Option<_>)| free.1 == address && free.2.is_none();
                match (random.u8(..3), heap[address]) {
                    (0, None) => {
                        let bytes = random.u64(1..1000);
                        heap[address] = Some((bytes, true));
                        ledger.allocate(Some(key), block(bytes), id);
                        allocations += 1;
                        reused_early += open_frees.iter().filter(|free| free.1 == address).count();
                    }
                    (1, Some(_)) if !open_frees.iter().any(failing) => {
                        ledger.begin_free(id, key, id);
                        let freed = if random.u8(..4) == 0 { None } else { heap[address].take() };
                        open_frees.push((id, address, freed));
                    }
                    (2, _) if !open_frees.is_empty() => {
                        match open_frees.swap_remove(random.usize(..open_frees.len())) {
                            (id, _, None) => ledger.undo_free(id, id),
                            (id, _, Some((bytes, seen))) => {
                                let freed = ledger.end_free(id, block(0));
                                assert_eq!(freed, block(if seen { bytes } else { 0 }), "{seed}");
                                *if seen { &mut frees } else { &mut unknown_frees } += 1;
                            }
                        }
                    }
                    _ => {}
                }
                let row = row(&ledger);
                let counts = (row.allocations, row.frees, row.unknown_frees);
                assert_eq!(counts, (allocations, frees, unknown_frees), "seed {seed}");
                if open_frees.iter().all(|free| free.2.is_some()) {
                    let seen = heap.iter().flatten().filter(|(_, seen)| *seen);
                    assert_eq!(row.live_bytes, Some(seen.map(|block| block.0).sum()), "{seed}");
                    assert!(row.peak_bytes >= row.live_bytes);
                }
            }
        }
        assert!(reused_early > 100, "the seeds must cover reuse before a free returns");
    }

    #[test]
    fn physical_memory_lives_until_it_is_both_released_and_unmapped() {
        let mut ledger = Ledger::default();
        ledger.allocate(Some(BlockKey::Handle(1)), block(64), 0);
        ledger.map(0x1000, 64, 1, 0);
        ledger.begin_free(1, BlockKey::Handle(1), 0);
        ledger.end_free(1, block(0));
        ledger.allocate(Some(BlockKey::Handle(1)), block(32), 0);
        assert_eq!(row(&ledger).live_bytes, Some(96));
        ledger.unmap(0x1000, 0, 0);
        assert_eq!(row(&ledger).live_bytes, Some(32));
    }
}
