//! What stacks need of an ELF file: data symbols, unwind tables and named sections.

use object::LittleEndian as LE;
use object::elf::{self, Sym64};

use super::elf::Elf;
use crate::base::bytes::little_endian;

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
        self.offset.checked_add(address.checked_sub(self.address).filter(|&it| it < self.size)?)
    }

    pub fn address_of(self, offset: u64) -> Option<u64> {
        self.address.checked_add(offset.checked_sub(self.offset).filter(|&it| it < self.size)?)
    }

    pub fn is_zeroed_at(self, address: u64) -> bool {
        address
            .checked_sub(self.address)
            .is_some_and(|it| (self.size..self.memory_size).contains(&it))
    }
}

impl Elf<'_> {
    /// The address of each of these exported symbols that the file defines.
    pub fn exported<const N: usize>(&self, names: [&str; N]) -> [Option<u64>; N] {
        let mut addresses = [None; N];
        let Some([symbols, strings]) = self.loader_table() else { return addresses };
        let (Ok(symbols), Ok(strings)) =
            (self.bytes(symbols.0, symbols.1), self.bytes(strings.0, strings.1))
        else {
            return addresses;
        };
        let symbols: &[Sym64<LE>] = object::slice_from_all_bytes(&symbols).unwrap_or_default();
        for symbol in symbols.iter().filter(|it| it.st_shndx.get(LE) != elf::SHN_UNDEF) {
            let text = strings.get(symbol.st_name.get(LE) as usize..).unwrap_or_default();
            if let Some(index) = names.iter().position(|name| starts_with_name(text, name)) {
                addresses[index] = Some(symbol.st_value.get(LE) & (u64::MAX >> 8));
            }
        }
        addresses
    }

    pub fn bytes_at(&self, address: u64, size: u64) -> Option<Vec<u8>> {
        self.bytes(self.offset_of(address, 0)?, size).ok()
    }

    pub fn segments(&self) -> Vec<Segment> {
        let read = |header: &elf::ProgramHeader64<LE>| Segment {
            offset: header.p_offset.get(LE),
            address: header.p_vaddr.get(LE),
            size: header.p_filesz.get(LE),
            memory_size: header.p_memsz.get(LE),
            is_code: header.p_flags.get(LE) & elf::PF_X != 0,
        };
        self.segments_of(elf::PT_LOAD).map(read).collect()
    }

    /// The address that the file's first byte has.
    pub fn first_address(&self) -> u64 {
        self.segments().first().map_or(0, |first| first.address.wrapping_sub(first.offset))
    }

    /// `.eh_frame_hdr` and `.eh_frame`, each with its address, found as the C library finds them.
    pub fn unwind_tables(&self) -> Option<[(u64, Vec<u8>); 2]> {
        const RELATIVE_I32: u8 = 0x1b;
        let segment = self.segments_of(elf::PT_GNU_EH_FRAME).next()?;
        let index = self.bytes(segment.p_offset.get(LE), segment.p_filesz.get(LE)).ok()?;
        let distance = little_endian(&index, 4, 4).filter(|_| index[1] == RELATIVE_I32)? as i32;
        let index_at = segment.p_vaddr.get(LE);
        let frames_at = index_at.checked_add_signed(4 + i64::from(distance))?;
        let rest =
            |segment: Segment| segment.size.checked_sub(frames_at.checked_sub(segment.address)?);
        let frames = self.bytes_at(frames_at, self.segments().into_iter().find_map(rest)?)?;
        Some([(index_at, index), (frames_at, frames)])
    }

    /// Only one that is not compressed.
    pub fn section(&self, name: &str, limit: u64) -> Option<Vec<u8>> {
        let content = |section: &elf::SectionHeader64<LE>| {
            let size = Some(section.sh_size.get(LE)).filter(|&size| size <= limit)?;
            self.bytes(section.sh_offset.get(LE), size).ok()
        };
        let names =
            content(self.sections.get(little_endian(&self.bytes(62, 2).ok()?, 0, 2)? as usize)?)?;
        let found = self.sections.iter().find(|section| {
            let text = names.get(section.sh_name.get(LE) as usize..).unwrap_or_default();
            starts_with_name(text, name)
                && section.sh_flags.get(LE) & u64::from(elf::SHF_COMPRESSED) == 0
        });
        content(found?)
    }
}

fn starts_with_name(text: &[u8], name: &str) -> bool {
    text.get(name.len()) == Some(&0) && text.starts_with(name.as_bytes())
}
