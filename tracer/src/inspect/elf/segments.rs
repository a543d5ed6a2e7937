//! The file as the loader sees it: segments, dynamic entries and unwind tables.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, ProgramHeader64};

use super::{Elf, Extent};
use crate::base::bytes::little_endian;

const MAX_DYNAMIC_ENTRIES: u64 = 4096;

/// A part of the file that the loader maps.
#[derive(Clone, Copy, Default)]
pub struct Segment {
    pub offset: u64,
    pub address: u64,
    pub size: u64,
    /// What this has beyond `size` starts as zeroes.
    pub memory_size: u64,
    pub is_code: bool,
}

impl Segment {
    pub fn offset_of(self, address: u64) -> Option<u64> {
        let within = address.checked_sub(self.address).filter(|&within| within < self.size)?;
        self.offset.checked_add(within)
    }

    pub fn address_of(self, offset: u64) -> Option<u64> {
        let within = offset.checked_sub(self.offset).filter(|&within| within < self.size)?;
        self.address.checked_add(within)
    }

    pub fn is_zeroed_at(self, address: u64) -> bool {
        let within = address.checked_sub(self.address);
        within.is_some_and(|within| (self.size..self.memory_size).contains(&within))
    }
}

impl From<&ProgramHeader64<LE>> for Segment {
    fn from(header: &ProgramHeader64<LE>) -> Self {
        Self {
            offset: header.p_offset.get(LE),
            address: header.p_vaddr.get(LE),
            size: header.p_filesz.get(LE),
            memory_size: header.p_memsz.get(LE),
            is_code: header.p_flags.get(LE) & elf::PF_X != 0,
        }
    }
}

impl From<&ProgramHeader64<LE>> for Extent {
    fn from(header: &ProgramHeader64<LE>) -> Self {
        Self { offset: header.p_offset.get(LE), size: header.p_filesz.get(LE) }
    }
}

/// Bytes of the file, with the address that the file has for them.
pub struct LoadedBytes {
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl LoadedBytes {
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.bytes.len() as u64)
    }
}

pub struct UnwindTables {
    /// `.eh_frame_hdr`.
    pub index: LoadedBytes,
    /// `.eh_frame`, and whatever follows it in its segment.
    pub frames: LoadedBytes,
}

impl Elf<'_> {
    pub(super) fn segments_of(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        self.segments.iter().filter(move |segment| segment.p_type.get(LE) == kind)
    }

    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        self.segments_of(elf::PT_LOAD).map(Segment::from)
    }

    pub(super) fn offset_of(&self, address: u64) -> Option<u64> {
        self.segments().find_map(|segment| segment.offset_of(address))
    }

    pub(super) fn offset_of_code(&self, address: u64) -> Option<u64> {
        let mut code = self.segments().filter(|segment| segment.is_code);
        code.find_map(|segment| segment.offset_of(address))
    }

    pub fn bytes_at(&self, address: u64, size: u64) -> Option<Vec<u8>> {
        self.bytes(self.offset_of(address)?, size).ok()
    }

    /// The address that the file's first byte has.
    pub fn first_address(&self) -> u64 {
        self.segments().next().map_or(0, |first| first.address.wrapping_sub(first.offset))
    }

    /// The value of a `DT_*` entry.
    pub(super) fn dynamic(&self, tag: i64) -> Option<u64> {
        let table = Extent::from(self.segments_of(elf::PT_DYNAMIC).next()?);
        let count = (table.size / size_of::<Dyn64<LE>>() as u64).min(MAX_DYNAMIC_ENTRIES);
        let entries = self.array::<Dyn64<LE>>(table.offset, count).ok()?;
        let mut entries = entries.iter().take_while(|entry| entry.d_tag.get(LE) != elf::DT_NULL);
        entries.find(|entry| entry.d_tag.get(LE) == tag).map(|entry| entry.d_val.get(LE))
    }

    /// For an entry whose value is an address.
    pub(super) fn dynamic_offset(&self, tag: i64) -> Option<u64> {
        self.offset_of(self.dynamic(tag)?)
    }

    /// Found as the C library finds them: a segment holds the index, which points to the frames.
    pub fn unwind_tables(&self) -> Option<UnwindTables> {
        /// The encoding of that pointer which linkers use.
        const RELATIVE_I32: u8 = 0x1b;
        let segment = Segment::from(self.segments_of(elf::PT_GNU_EH_FRAME).next()?);
        let index = self.bytes(segment.offset, segment.size).ok()?;
        let distance = little_endian(&index, 4, 4).filter(|_| index[1] == RELATIVE_I32)? as i32;
        let frames_at = segment.address.checked_add_signed(4 + i64::from(distance))?;
        let rest_of =
            |segment: Segment| segment.size.checked_sub(frames_at.checked_sub(segment.address)?);
        let frames = self.bytes_at(frames_at, self.segments().find_map(rest_of)?)?;
        Some(UnwindTables {
            index: LoadedBytes { address: segment.address, bytes: index },
            frames: LoadedBytes { address: frames_at, bytes: frames },
        })
    }
}
