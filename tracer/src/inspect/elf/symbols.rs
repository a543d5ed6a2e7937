//! Symbols: the exported ones as the loader finds them, and the full table if there is one.

use std::ffi::CStr;

use anyhow::{Context, Result};
use object::LittleEndian as LE;
use object::elf::{self, Sym64};

use super::{Elf, Extent, has_name_at};
use crate::base::bytes::little_endian;

const ENTRY_BYTES: u64 = size_of::<Sym64<LE>>() as u64;
const MAX_NAME_BYTES: usize = 16384;
const MAX_HASH_CHAIN: usize = 4096;

/// A function or a variable that the file defines.
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub offset: u64,
    pub address: u64,
    pub size: u64,
    pub is_exported: bool,
}

/// Where a symbol table and its strings are.
#[derive(Clone, Copy)]
struct TableExtents {
    entries: Extent,
    strings: Extent,
}

#[derive(Default)]
pub(super) struct SymbolTable {
    entries: Vec<u8>,
    strings: Vec<u8>,
}

impl SymbolTable {
    pub fn entries(&self) -> &[Sym64<LE>] {
        object::slice_from_all_bytes(&self.entries).unwrap_or_default()
    }

    /// At most `limit` bytes of the strings, from the start of the symbol's name.
    pub fn strings_from(&self, symbol: &Sym64<LE>, limit: usize) -> &[u8] {
        let rest = self.strings.get(symbol.st_name.get(LE) as usize..).unwrap_or_default();
        &rest[..rest.len().min(limit)]
    }
}

pub(super) fn is_defined(symbol: &Sym64<LE>) -> bool {
    symbol.st_shndx.get(LE) != elf::SHN_UNDEF
}

impl Elf<'_> {
    /// Visits the exported functions and then, if the file is not stripped, all of them.
    /// It goes on after a bad table, and then gives its error.
    pub fn functions(&self, visit: impl FnMut(Symbol)) -> Result<()> {
        self.symbols(elf::STT_FUNC, visit)
    }

    /// Like `functions`. A variable that takes no room in the file has the offset `u64::MAX`.
    pub fn variables(&self, visit: impl FnMut(Symbol)) -> Result<()> {
        self.symbols(elf::STT_OBJECT, visit)
    }

    /// Only those that other files can call.
    pub fn exported_functions(&self, mut visit: impl FnMut(Symbol)) {
        let _ = self.visit_table(&self.exported_table(), elf::STT_FUNC, &mut visit);
    }

    /// Those that were stripped from this file and kept in its debug file. The offsets are ours.
    pub fn stripped_functions(
        &self,
        debug_file: &Elf,
        mut visit: impl FnMut(Symbol),
    ) -> Result<()> {
        let Some(extents) = debug_file.section_table(elf::SHT_SYMTAB) else { return Ok(()) };
        self.visit_table(&debug_file.read_table(extents)?, elf::STT_FUNC, &mut visit)
    }

    /// The address of each of these exported symbols that the file defines.
    pub fn exported<const N: usize>(&self, names: [&str; N]) -> [Option<u64>; N] {
        /// On arm64, the top byte of an address may be a tag.
        const WITHOUT_TAG: u64 = u64::MAX >> 8;
        let table = self.exported_table();
        let mut addresses = [None; N];
        for symbol in table.entries().iter().filter(|symbol| is_defined(symbol)) {
            let is_its_name =
                |name: &&str| has_name_at(&table.strings, symbol.st_name.get(LE), name);
            if let Some(index) = names.iter().position(is_its_name) {
                addresses[index] = Some(symbol.st_value.get(LE) & WITHOUT_TAG);
            }
        }
        addresses
    }

    /// Empty if the file has none that can be read.
    pub(super) fn exported_table(&self) -> SymbolTable {
        self.loader_table().and_then(|extents| self.read_table(extents).ok()).unwrap_or_default()
    }

    fn symbols(&self, kind: u8, mut visit: impl FnMut(Symbol)) -> Result<()> {
        let exported = self.loader_table().or_else(|| self.section_table(elf::SHT_DYNSYM));
        let tables = [exported, self.section_table(elf::SHT_SYMTAB)].into_iter().flatten();
        let outcomes =
            tables.map(|extents| self.visit_table(&self.read_table(extents)?, kind, &mut visit));
        outcomes.fold(Ok(()), Result::and)
    }

    fn section_table(&self, kind: u32) -> Option<TableExtents> {
        let entries = self.sections_of(kind).next()?;
        let strings = self.sections.get(entries.sh_link.get(LE) as usize)?;
        Some(TableExtents { entries: entries.into(), strings: strings.into() })
    }

    /// The exported symbols as the loader finds them.
    fn loader_table(&self) -> Option<TableExtents> {
        let entries = Extent {
            offset: self.dynamic_offset(elf::DT_SYMTAB)?,
            size: self.exported_count()? * ENTRY_BYTES,
        };
        let strings = Extent {
            offset: self.dynamic_offset(elf::DT_STRTAB)?,
            size: self.dynamic(elf::DT_STRSZ)?,
        };
        Some(TableExtents { entries, strings })
    }

    /// No dynamic entry says how many symbols there are, but the loader's hash tables show it.
    fn exported_count(&self) -> Option<u64> {
        let word = |offset: u64| little_endian(&self.bytes(offset, 4).ok()?, 0, 4);
        let Some(table) = self.dynamic_offset(elf::DT_GNU_HASH) else {
            return word(self.dynamic_offset(elf::DT_HASH)?.checked_add(4)?);
        };
        // GNU's table is a header, a Bloom filter, the first symbol of each bucket, and a hash for
        // each symbol, whose low bit ends a bucket. The last symbol ends the last bucket.
        let bucket_count = word(table)?;
        let first_hashed = word(table + 4)?;
        let buckets = table + 16 + word(table + 8)? * 8;
        let hashes = buckets + bucket_count * 4;
        let starts = self.bytes(buckets, bucket_count * 4).ok()?;
        let last_start =
            starts.as_chunks().0.iter().map(|&start| u32::from_le_bytes(start)).max()?;
        let ends_bucket = |&index: &u64| {
            word(hashes + index.saturating_sub(first_hashed) * 4).is_none_or(|hash| hash & 1 == 1)
        };
        Some((u64::from(last_start)..).take(MAX_HASH_CHAIN).find(ends_bucket)? + 1)
    }

    fn read_table(&self, TableExtents { entries, strings }: TableExtents) -> Result<SymbolTable> {
        Ok(SymbolTable {
            entries: self.bytes(entries.offset, entries.size / ENTRY_BYTES * ENTRY_BYTES)?,
            strings: self.bytes(strings.offset, strings.size)?,
        })
    }

    fn visit_table(
        &self,
        table: &SymbolTable,
        kind: u8,
        visit: &mut impl FnMut(Symbol),
    ) -> Result<()> {
        // Many symbols may point into one endless string, so the bytes of all names are limited.
        let mut bytes_left = 4 * table.strings.len() + 64 * table.entries().len() + MAX_NAME_BYTES;
        for symbol in table.entries() {
            if symbol.st_type() != kind || !is_defined(symbol) {
                continue;
            }
            let rest = table.strings_from(symbol, MAX_NAME_BYTES);
            let name = CStr::from_bytes_until_nul(rest).map(CStr::to_bytes).ok();
            let bytes_searched = name.unwrap_or(rest).len();
            bytes_left =
                bytes_left.checked_sub(bytes_searched).context("its symbols' names overlap")?;
            let address = symbol.st_value.get(LE);
            let offset = match kind {
                elf::STT_FUNC => self.offset_of_code(address),
                _ => self.offset_of(address).or(Some(u64::MAX)),
            };
            if let (Some(name), Some(offset)) = (name, offset) {
                let is_exported = symbol.st_bind() != elf::STB_LOCAL
                    && matches!(symbol.st_visibility(), elf::STV_DEFAULT | elf::STV_PROTECTED);
                visit(Symbol { name, offset, address, size: symbol.st_size.get(LE), is_exported });
            }
        }
        Ok(())
    }
}
