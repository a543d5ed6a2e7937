//! Which memory is live. A free takes effect at its entry and an allocation at its exit, because
//! another thread can be given the address in between.

use std::collections::BTreeMap;

use super::allocations::AllocationOrigin;
use super::devices::Device;
use crate::base::bounded::Bounded;
use crate::model::record::MemoryKind;
use crate::model::summary::MemoryRow;

const MAX_BLOCKS: usize = 1 << 20;

/// Handles and keys are opaque, and may have the same value as an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum BlockKey {
    Address(u64),
    Reservation(u64),
    Handle(u64),
    Named(u64),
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
        // No real device has such a number, and the table must stay small.
        let device = block.device.filter(|device| device.index < 4096);
        let pool = self.pools.entry((block.kind, device.map(|device| device.index))).or_default();
        pool.inferred |= device.is_some_and(|device| device.inferred);
        pool
    }

    fn add(&mut self, block: Block) {
        let pool = self.pool(block);
        pool.live_bytes = pool.live_bytes.saturating_add(block.bytes.unwrap_or(0));
        pool.peak_bytes = pool.peak_bytes.max(pool.live_bytes);
        pool.live_without_size += u64::from(block.bytes.is_none());
        pool.ever_without_size |= block.bytes.is_none();
    }

    fn subtract(&mut self, block: Block) {
        let pool = self.pool(block);
        pool.live_bytes = pool.live_bytes.saturating_sub(block.bytes.unwrap_or(0));
        pool.live_without_size -= u64::from(block.bytes.is_none());
    }

    /// Gives the block that had this key and went some way that is not traced, such as a device reset.
    pub fn allocate(&mut self, key: Option<BlockKey>, block: Block) -> Option<Block> {
        self.pool(block).allocations += 1;
        let Some(key) = key.filter(|_| self.blocks.len() < MAX_BLOCKS) else {
            self.turned_away += 1;
            return None;
        };
        self.next_serial += 1;
        let entry = Entry { block, serial: self.next_serial, mappings: 0 };
        let old = self.blocks.insert(key, entry).map(|old| old.block);
        old.into_iter().for_each(|old| self.subtract(old));
        self.add(block);
        old
    }

    pub fn begin_free(&mut self, call_id: u64, key: BlockKey) {
        let Some(entry) = self.blocks.remove(&key) else { return };
        if entry.mappings == 0 {
            self.subtract(entry.block);
        }
        self.freeing.insert(call_id, (key, entry));
    }

    /// Gives the block that was freed. `otherwise` describes one from before the trace.
    pub fn end_free(&mut self, call_id: u64, otherwise: Block) -> Block {
        let Some((_, entry)) = self.freeing.remove(&call_id) else {
            self.pool(otherwise).unknown_frees += 1;
            return otherwise;
        };
        let block = entry.block;
        self.pool(block).frees += 1;
        if entry.mappings > 0 {
            self.released.insert(entry.serial, entry);
        }
        block
    }

    pub fn undo_free(&mut self, call_id: u64) {
        let Some((key, entry)) = self.freeing.remove(&call_id) else { return };
        if !self.blocks.contains_key(&key) {
            if entry.mappings == 0 {
                self.add(entry.block);
            }
            self.blocks.insert(key, entry);
        }
    }

    pub fn map(&mut self, address: u64, bytes: u64, handle: u64) {
        self.unmap(address, bytes);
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

    /// One call may undo several mappings.
    pub fn unmap(&mut self, address: u64, bytes: u64) {
        let range = address..=address.saturating_add(bytes.saturating_sub(1));
        let undone: Vec<_> = self.mappings.extract_if(range, |_, _| true).collect();
        for (_, Mapping { handle, serial, .. }) in undone {
            let Some(serial) = serial else { continue };
            let held = self.blocks.get_mut(&BlockKey::Handle(handle));
            if let Some(entry) = held.filter(|entry| entry.serial == serial) {
                entry.mappings -= 1;
            } else if let Some(entry) = self.released.get_mut(&serial) {
                entry.mappings -= 1;
                if entry.mappings == 0 {
                    let block = entry.block;
                    self.released.remove(&serial);
                    self.subtract(block);
                }
            }
        }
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

    /// The address space is gone, as after an exec.
    pub fn forget_blocks(&mut self) {
        self.blocks.clear();
        self.mappings.clear();
        self.released.clear();
        self.freeing.clear();
    }

    pub fn free_everything(&mut self) {
        self.forget_blocks();
        for pool in self.pools.values_mut() {
            (pool.live_bytes, pool.live_without_size) = (0, 0);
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
            let (mut allocations, mut frees, mut unknown_frees) = (1, 0, 0);
            ledger.allocate(Some(BlockKey::Address(99)), block(0));
            for id in 0..400u64 {
                let address = random.usize(..heap.len());
                let key = BlockKey::Address(address as u64);
                let failing =
                    |free: &(u64, usize, Option<_>)| free.1 == address && free.2.is_none();
                match (random.u8(..3), heap[address]) {
                    (0, None) => {
                        let bytes = random.u64(1..1000);
                        heap[address] = Some((bytes, true));
                        ledger.allocate(Some(key), block(bytes));
                        allocations += 1;
                        reused_early += open_frees.iter().filter(|free| free.1 == address).count();
                    }
                    (1, Some(_)) if !open_frees.iter().any(failing) => {
                        ledger.begin_free(id, key);
                        let freed = if random.u8(..4) == 0 { None } else { heap[address].take() };
                        open_frees.push((id, address, freed));
                    }
                    (2, _) if !open_frees.is_empty() => {
                        match open_frees.swap_remove(random.usize(..open_frees.len())) {
                            (id, _, None) => ledger.undo_free(id),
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
        ledger.allocate(Some(BlockKey::Handle(1)), block(64));
        ledger.map(0x1000, 64, 1);
        ledger.begin_free(1, BlockKey::Handle(1));
        ledger.end_free(1, block(0));
        ledger.allocate(Some(BlockKey::Handle(1)), block(32));
        assert_eq!(row(&ledger).live_bytes, Some(96));
        ledger.unmap(0x1000, 0);
        assert_eq!(row(&ledger).live_bytes, Some(32));
    }
}
