//! What stacks need of an ELF file: data symbols, unwind tables and named sections.

use object::LittleEndian as LE;
use object::elf::{self, Sym64};

use super::elf::Elf;
use crate::bytes::little_endian;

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

    /// The offset, size and address of each.
    pub fn loaded_segments(&self) -> Vec<[u64; 3]> {
        let loaded = self.segments_of(elf::PT_LOAD);
        loaded.map(|it| [it.p_offset, it.p_filesz, it.p_vaddr].map(|field| field.get(LE))).collect()
    }

    /// The address that the file's first byte has.
    pub fn first_address(&self) -> u64 {
        self.loaded_segments()
            .first()
            .map_or(0, |[offset, _, address]| address.wrapping_sub(*offset))
    }

    /// `.eh_frame_hdr` and `.eh_frame`, each with its address, found as the C library finds them.
    pub fn unwind_tables(&self) -> Option<[(u64, Vec<u8>); 2]> {
        const RELATIVE_I32: u8 = 0x1b;
        let segment = self.segments_of(elf::PT_GNU_EH_FRAME).next()?;
        let index = self.bytes(segment.p_offset.get(LE), segment.p_filesz.get(LE)).ok()?;
        let distance = little_endian(&index, 4, 4).filter(|_| index[1] == RELATIVE_I32)? as i32;
        let index_at = segment.p_vaddr.get(LE);
        let frames_at = index_at.checked_add_signed(4 + i64::from(distance))?;
        let rest = |[_, size, address]: [u64; 3]| size.checked_sub(frames_at.checked_sub(address)?);
        let frames =
            self.bytes_at(frames_at, self.loaded_segments().into_iter().find_map(rest)?)?;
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
