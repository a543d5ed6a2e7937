//! Sections by name, unpacked if they are compressed.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use object::LittleEndian as LE;
use object::elf::{self, CompressionHeader64, SectionHeader64};

use super::{Elf, Extent, has_name_at};
use crate::base::bytes::little_endian;

const MAX_NAMES_BYTES: u64 = 16 << 20;
const MAX_DEBUG_LINK_BYTES: u64 = 4096;

/// What a stripped file says of the file that has its symbols and DWARF.
pub struct DebugLink {
    /// Without a folder.
    pub name: OsString,
    /// The CRC-32 of that whole file.
    pub checksum: u32,
}

impl From<&SectionHeader64<LE>> for Extent {
    fn from(header: &SectionHeader64<LE>) -> Self {
        Self { offset: header.sh_offset.get(LE), size: header.sh_size.get(LE) }
    }
}

impl Elf<'_> {
    pub(super) fn sections_of(&self, kind: u32) -> impl Iterator<Item = &SectionHeader64<LE>> {
        self.sections.iter().filter(move |section| section.sh_type.get(LE) == kind)
    }

    /// A section of the type `NOBITS` has a name and a size, but the file does not hold it.
    fn section_named(&self, name: &str) -> Option<&SectionHeader64<LE>> {
        let names = self.stored_bytes(self.sections.get(self.section_names)?, MAX_NAMES_BYTES)?;
        self.sections.iter().find(|section| {
            has_name_at(&names, section.sh_name.get(LE), name)
                && section.sh_type.get(LE) != elf::SHT_NOBITS
        })
    }

    fn stored_bytes(&self, section: &SectionHeader64<LE>, limit: u64) -> Option<Vec<u8>> {
        let Extent { offset, size } = section.into();
        if size > limit { None } else { self.bytes(offset, size).ok() }
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.section_named(name).is_some()
    }

    /// `None` also for one of more than `limit` bytes, whether stored or unpacked.
    pub fn section(&self, name: &str, limit: u64) -> Option<Vec<u8>> {
        let section = self.section_named(name)?;
        let stored = self.stored_bytes(section, limit)?;
        let is_compressed = section.sh_flags.get(LE) & u64::from(elf::SHF_COMPRESSED) != 0;
        if is_compressed { decompress(&stored, limit) } else { Some(stored) }
    }

    pub fn debug_link(&self) -> Option<DebugLink> {
        let section = self.section(".gnu_debuglink", MAX_DEBUG_LINK_BYTES)?;
        let name = CStr::from_bytes_until_nul(&section).ok()?.to_bytes();
        let checksum = little_endian(&section, (name.len() + 1).next_multiple_of(4), 4)? as u32;
        (!name.contains(&b'/'))
            .then(|| DebugLink { name: OsStr::from_bytes(name).into(), checksum })
    }
}

/// A few bytes can unpack to gigabytes. `object` would unpack all of a zstd stream before it
/// compares the size with the header's, so the decoders are called here, with that size as a limit.
fn decompress(section: &[u8], limit: u64) -> Option<Vec<u8>> {
    let (header, packed) = object::from_bytes::<CompressionHeader64<LE>>(section).ok()?;
    let size = Some(header.ch_size.get(LE)).filter(|&size| size <= limit)? as usize;
    let unpacked = match header.ch_type.get(LE) {
        elf::ELFCOMPRESS_ZLIB => {
            miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(packed, size).ok()?
        }
        elf::ELFCOMPRESS_ZSTD => zstd::bulk::decompress(packed, size).ok()?,
        _ => return None,
    };
    (unpacked.len() == size).then_some(unpacked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_is_unpacked_only_to_the_size_that_it_declares_and_within_the_limit() {
        let content = [7; 5000];
        let forms = [
            (elf::ELFCOMPRESS_ZLIB, miniz_oxide::deflate::compress_to_vec_zlib(&content, 6)),
            (elf::ELFCOMPRESS_ZSTD, zstd::bulk::compress(&content, 1).unwrap()),
        ];
        for (kind, packed) in forms {
            let declaring = |size: u64| {
                let header = [kind.into(), size, 1].map(u64::to_le_bytes);
                [header.as_flattened(), &packed].concat()
            };
            assert_eq!(decompress(&declaring(5000), 5000).as_deref(), Some(&content[..]));
            assert_eq!(decompress(&declaring(5000), 4999), None);
            for wrong in [0, 4999, 5001, u64::MAX] {
                assert_eq!(decompress(&declaring(wrong), 1 << 20), None, "{kind}: {wrong}");
            }
            let whole = declaring(5000);
            assert!((0..whole.len()).all(|cut| decompress(&whole[..cut], 5000).is_none()));
        }
    }
}
