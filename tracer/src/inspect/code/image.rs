//! A file as the loader would map it at address zero, read piece by piece.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::regions::{Region, Regions};
use crate::base::arch::Arch;
use crate::base::bytes::little_endian;
use crate::inspect::elf::{Elf, Relocation, Segment};

const PIECE_BYTES: u64 = 1 << 16;
/// Each piece also holds the start of the next, so that no instruction is cut in two.
const OVERLAP_BYTES: u64 = 16;
/// The file's owner chooses how tangled its code is. This bounds the work on all of its functions
/// together, in instructions looked at. Real runtimes take under a tenth of it.
const MAX_WORK: u64 = 40_000_000;

pub struct Image<'a> {
    pub arch: Arch,
    /// The size of each API's function by its address, which is zero where the symbol has none.
    pub functions: &'a BTreeMap<u64, u64>,
    /// Whether the function at an address can return.
    pub(super) may_return: FxHashMap<u64, bool>,
    /// By the number of a stretch of code: the targets of the calls in it, in order.
    pub(super) call_targets: FxHashMap<u64, Vec<u64>>,
    elf: Option<Elf<'a>>,
    segments: Vec<Segment>,
    pieces: FxHashMap<u64, Rc<[u8]>>,
    regions: Option<Regions>,
    symbol_relocations: Option<FxHashMap<u64, Relocation>>,
    plain_relocations: Option<FxHashMap<u64, Relocation>>,
    work_left: u64,
}

impl<'a> Image<'a> {
    pub fn of_file(elf: Elf<'a>, functions: &'a BTreeMap<u64, u64>) -> Self {
        Self {
            functions,
            segments: elf.segments().collect(),
            elf: Some(elf),
            ..Self::empty(Arch::HOST)
        }
    }

    /// One function at address zero.
    #[cfg(any(test, feature = "fuzzing"))]
    pub fn of_code(code: &[u8], arch: Arch) -> Self {
        let size = code.len().min(PIECE_BYTES as usize) as u64;
        let mut image = Self::empty(arch);
        image.segments.push(Segment {
            size,
            memory_size: size,
            is_code: true,
            ..Segment::default()
        });
        image.pieces.insert(0, code[..size as usize].into());
        image
    }

    fn empty(arch: Arch) -> Self {
        static NO_FUNCTIONS: BTreeMap<u64, u64> = BTreeMap::new();
        Self {
            arch,
            functions: &NO_FUNCTIONS,
            may_return: FxHashMap::default(),
            call_targets: FxHashMap::default(),
            elf: None,
            segments: Vec::new(),
            pieces: FxHashMap::default(),
            regions: None,
            symbol_relocations: None,
            plain_relocations: None,
            work_left: MAX_WORK,
        }
    }

    /// Counts work towards [`MAX_WORK`]. `None` once that is used up, so that `?` ends the search.
    pub(super) fn spend(&mut self, work: u64) -> Option<()> {
        self.work_left = self.work_left.saturating_sub(work);
        (self.work_left > 0).then_some(())
    }

    fn segment_at(&self, address: u64) -> Option<Segment> {
        self.segments.iter().copied().find(|segment| segment.offset_of(address).is_some())
    }

    /// Up to 16 bytes that the file has at an address.
    fn bytes(&mut self, address: u64) -> Option<&[u8]> {
        let segment = self.segment_at(address)?;
        let within = address - segment.address;
        let skipped = within % PIECE_BYTES;
        if !self.pieces.contains_key(&(address - skipped)) {
            self.spend(PIECE_BYTES / 16)?;
            let size = (segment.size - (within - skipped)).min(PIECE_BYTES + OVERLAP_BYTES);
            let piece = self.elf.as_ref()?.bytes(segment.offset_of(address - skipped)?, size);
            self.pieces.insert(address - skipped, piece.ok()?.into());
        }
        let rest = self.pieces[&(address - skipped)].get(skipped as usize..)?;
        Some(&rest[..rest.len().min(OVERLAP_BYTES as usize)])
    }

    pub(super) fn code(&mut self, address: u64) -> Option<&[u8]> {
        self.spend(1)?;
        self.segment_at(address).filter(|segment| segment.is_code)?;
        self.bytes(address)
    }

    /// The code within this range, and the address at which that starts.
    pub(super) fn code_between(&mut self, start: u64, end: u64) -> Option<(u64, Vec<u8>)> {
        let overlaps = |segment: &&Segment| {
            segment.address < end && start < segment.address.saturating_add(segment.size)
        };
        let segment = *self.segments.iter().filter(|segment| segment.is_code).find(overlaps)?;
        let start = start.max(segment.address);
        let end = end.min(segment.address.saturating_add(segment.size));
        self.spend((end - start) / 64)?;
        match &self.elf {
            Some(elf) => Some((start, elf.bytes(segment.offset_of(start)?, end - start).ok()?)),
            None => Some((0, self.pieces.get(&0)?.to_vec())),
        }
    }

    /// An unsigned integer as the file has it.
    pub(super) fn integer(&mut self, address: u64, bytes: usize) -> Option<u64> {
        little_endian(self.bytes(address)?, 0, bytes)
    }

    /// The same once the file is loaded, and before any of its code has run.
    pub(super) fn loaded_integer(&mut self, address: u64, bytes: usize) -> Option<u64> {
        let elf = self.elf.as_ref();
        let plain = self
            .plain_relocations
            .get_or_insert_with(|| elf.map(Elf::plain_relocations).unwrap_or_default());
        match plain.get(&address).cloned().or_else(|| self.symbol_relocation(address)) {
            Some(relocation) => relocation.address.filter(|_| bytes == 8),
            None if self.segments.iter().any(|segment| segment.is_zeroed_at(address)) => Some(0),
            None => self.integer(address, bytes),
        }
    }

    fn symbol_relocations(&mut self) -> &FxHashMap<u64, Relocation> {
        let elf = self.elf.as_ref();
        self.symbol_relocations
            .get_or_insert_with(|| elf.map(Elf::symbol_relocations).unwrap_or_default())
    }

    pub(super) fn symbol_relocation(&mut self, address: u64) -> Option<Relocation> {
        self.symbol_relocations().get(&address).cloned()
    }

    pub fn imports(&mut self) -> Vec<Arc<str>> {
        self.symbol_relocations()
            .values()
            .filter_map(|relocation| relocation.import.clone())
            .collect()
    }

    /// The symbol whose address the loader puts into this slot of the linkage tables.
    pub(super) fn import_in(&mut self, slot: u64) -> Option<Arc<str>> {
        self.symbol_relocation(slot)?.import
    }

    /// The functions that the loader calls first.
    pub(super) fn constructors(&mut self) -> Vec<u64> {
        let slots = self.elf.as_ref().and_then(Elf::constructor_slots).unwrap_or_default();
        slots.step_by(8).take(4096).filter_map(|slot| self.loaded_integer(slot, 8)).collect()
    }

    /// The function, or the part of one, that the unwind tables have at an address.
    pub(super) fn region(&mut self, address: u64) -> Option<Rc<Region>> {
        let elf = self.elf.as_ref()?;
        let regions = self.regions.get_or_insert_with(|| Regions::read(elf));
        let (region, work) = regions.at(elf, address)?;
        self.spend(work).map(|()| region)
    }

    /// Whether a pointer that was read or computed can be believed.
    pub fn starts_function(&mut self, address: u64) -> bool {
        self.functions.contains_key(&address)
            || self.region(address).is_some_and(|region| region.range.start == address)
    }
}
