//! The parts of an ELF file that the tracer needs.
//!
//! Its owner may have written anything, and may change it under us. So it is read and never
//! mapped, and every table has a limit.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, SectionHeader64, Sym64};
use object::{LittleEndian as LE, Pod};

use crate::base::arch::Arch;
use crate::base::bytes::little_endian;

const MAX_TABLE_BYTES: u64 = 512 << 20;
const MAX_NAME_BYTES: usize = 16384;

/// A function or a variable that the file defines.
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub offset: u64,
    pub address: u64,
    pub size: u64,
    pub is_exported: bool,
}

pub struct Elf<'a> {
    file: &'a File,
    start: u64,
    length: u64,
    pub flags: u32,
    segments: Vec<ProgramHeader64<LE>>,
    pub(super) sections: Vec<SectionHeader64<LE>>,
}

/// Where a symbol table and its strings are: each an offset and a size.
type Table = [(u64, u64); 2];

impl<'a> Elf<'a> {
    /// `None` for a file that is not ELF for this machine, such as a JIT's cache.
    pub fn open(file: &'a File) -> Result<Option<Self>> {
        let machine = if Arch::HOST == Arch::X86_64 { elf::EM_X86_64 } else { elf::EM_AARCH64 };
        Self::open_part(file, 0, file.metadata()?.len(), machine)
    }

    /// The same for any machine, and for an image inside a larger file.
    pub fn open_part(
        file: &'a File,
        start: u64,
        length: u64,
        machine: u16,
    ) -> Result<Option<Self>> {
        let mut elf = Self { file, start, length, flags: 0, segments: vec![], sections: vec![] };
        let Ok(&[header]) = elf.array::<FileHeader64<LE>>(0, 1).as_deref() else { return Ok(None) };
        elf.flags = header.e_flags.get(LE);
        let ident = header.e_ident;
        if (ident.magic, ident.class, header.e_machine.get(LE))
            != (elf::ELFMAG, elf::ELFCLASS64, machine)
        {
            return Ok(None);
        }
        elf.segments = elf.array(header.e_phoff.get(LE), header.e_phnum.get(LE).min(256).into())?;
        // The loader never looks at sections, so a file works without sound ones.
        let sections = elf.array(header.e_shoff.get(LE), header.e_shnum.get(LE).into());
        elf.sections = sections.unwrap_or_default();
        Ok(Some(elf))
    }

    pub fn bytes(&self, offset: u64, size: u64) -> Result<Vec<u8>> {
        ensure!(size <= MAX_TABLE_BYTES, "it has a table over the limit of 512 MiB");
        ensure!(offset.saturating_add(size) <= self.length, "a table lies outside the file");
        let mut bytes = vec![0; size as usize];
        self.file.read_exact_at(&mut bytes, self.start.saturating_add(offset))?;
        Ok(bytes)
    }

    pub(super) fn array<T: Pod>(&self, offset: u64, count: u64) -> Result<Vec<T>> {
        let bytes = self.bytes(offset, count.saturating_mul(size_of::<T>() as u64))?;
        Ok(object::slice_from_all_bytes(&bytes).ok().context("a table is misaligned")?.to_vec())
    }

    pub(super) fn segments_of(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        self.segments.iter().filter(move |segment| segment.p_type.get(LE) == kind)
    }

    pub(super) fn offset_of(&self, address: u64, flags: u32) -> Option<u64> {
        self.segments_of(elf::PT_LOAD).find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr.get(LE))?;
            let fits =
                within < segment.p_filesz.get(LE) && segment.p_flags.get(LE) & flags == flags;
            segment.p_offset.get(LE).checked_add(within).filter(|_| fits)
        })
    }

    pub(super) fn dynamic(&self, tag: i64) -> Option<u64> {
        let segment = self.segments_of(elf::PT_DYNAMIC).next()?;
        let count = (segment.p_filesz.get(LE) / 16).min(4096);
        let entries = self.array::<Dyn64<LE>>(segment.p_offset.get(LE), count).ok()?;
        let mut entries = entries.iter().take_while(|entry| entry.d_tag.get(LE) != 0);
        entries.find(|entry| entry.d_tag.get(LE) == tag).map(|entry| entry.d_val.get(LE))
    }

    pub(super) fn dynamic_offset(&self, tag: i64) -> Option<u64> {
        self.offset_of(self.dynamic(tag)?, 0)
    }

    fn section_table(&self, kind: u32) -> Option<Table> {
        let symbols = self.sections.iter().find(|section| section.sh_type.get(LE) == kind)?;
        let strings = self.sections.get(symbols.sh_link.get(LE) as usize)?;
        Some([symbols, strings].map(|section| (section.sh_offset.get(LE), section.sh_size.get(LE))))
    }

    /// The exported symbols as the loader finds them. Only its hash tables tell how many there are.
    pub(super) fn loader_table(&self) -> Option<Table> {
        let word = |offset: u64| little_endian(&self.bytes(offset, 4).ok()?, 0, 4);
        let count = match self.dynamic_offset(elf::DT_GNU_HASH) {
            None => word(self.dynamic_offset(elf::DT_HASH)?.checked_add(4)?)?,
            Some(table) => {
                let (bucket_count, first) = (word(table)?, word(table + 4)?);
                let buckets = table + 16 + word(table + 8)? * 8;
                let starts = self.bytes(buckets, bucket_count * 4).ok()?;
                let last =
                    starts.as_chunks().0.iter().map(|&start| u32::from_le_bytes(start)).max()?;
                let chains = buckets + bucket_count * 4;
                let is_end = |index: u64| {
                    word(chains + index.saturating_sub(first) * 4).is_none_or(|hash| hash & 1 == 1)
                };
                (u64::from(last)..).take(4096).find(|&index| is_end(index))? + 1
            }
        };
        let symbols = (self.dynamic_offset(elf::DT_SYMTAB)?, count * size_of::<Sym64<LE>>() as u64);
        Some([symbols, (self.dynamic_offset(elf::DT_STRTAB)?, self.dynamic(elf::DT_STRSZ)?)])
    }

    /// Visits the exported functions and then, if the file is not stripped, all of them.
    /// It goes on after a bad table, and then gives its error.
    pub fn functions(&self, visit: impl FnMut(Symbol)) -> Result<()> {
        self.symbols(elf::STT_FUNC, visit)
    }

    /// Only those that other files can call.
    pub fn exported_functions(&self, mut visit: impl FnMut(Symbol)) {
        let _ = self.loader_table().map(|table| self.symbols_in(table, elf::STT_FUNC, &mut visit));
    }

    /// Like `functions`. A variable that takes no room in the file has the offset `u64::MAX`.
    pub fn variables(&self, visit: impl FnMut(Symbol)) -> Result<()> {
        self.symbols(elf::STT_OBJECT, visit)
    }

    fn symbols(&self, kind: u8, mut visit: impl FnMut(Symbol)) -> Result<()> {
        let exported = self.loader_table().or_else(|| self.section_table(elf::SHT_DYNSYM));
        let tables = [exported, self.section_table(elf::SHT_SYMTAB)].into_iter().flatten();
        tables.map(|table| self.symbols_in(table, kind, &mut visit)).fold(Ok(()), Result::and)
    }

    fn symbols_in(
        &self,
        [symbols, strings]: Table,
        kind: u8,
        visit: &mut impl FnMut(Symbol),
    ) -> Result<()> {
        const ENTRY: u64 = size_of::<Sym64<LE>>() as u64;
        let symbols = self.bytes(symbols.0, symbols.1 / ENTRY * ENTRY)?;
        let strings = self.bytes(strings.0, strings.1)?;
        let symbols: &[Sym64<LE>] = object::slice_from_all_bytes(&symbols).unwrap_or_default();
        // Many symbols may point into one endless string.
        let mut budget = 4 * strings.len() + 64 * symbols.len() + MAX_NAME_BYTES;
        for symbol in symbols {
            if symbol.st_type() != kind || symbol.st_shndx.get(LE) == elf::SHN_UNDEF {
                continue;
            }
            let rest = strings.get(symbol.st_name.get(LE) as usize..).unwrap_or_default();
            let rest = &rest[..rest.len().min(MAX_NAME_BYTES)];
            let name = std::ffi::CStr::from_bytes_until_nul(rest).map(|name| name.to_bytes());
            budget = budget
                .checked_sub(name.as_ref().unwrap_or(&rest).len())
                .context("its symbols' names overlap")?;
            let address = symbol.st_value.get(LE);
            let offset = match kind {
                elf::STT_FUNC => self.offset_of(address, elf::PF_X),
                _ => self.offset_of(address, 0).or(Some(u64::MAX)),
            };
            if let (Ok(name), Some(offset)) = (name, offset) {
                let is_exported = symbol.st_bind() != elf::STB_LOCAL
                    && matches!(symbol.st_visibility(), elf::STV_DEFAULT | elf::STV_PROTECTED);
                visit(Symbol { name, offset, address, size: symbol.st_size.get(LE), is_exported });
            }
        }
        Ok(())
    }

    pub fn build_id(&self) -> Option<String> {
        self.segments_of(elf::PT_NOTE).find_map(|segment| {
            let notes =
                self.bytes(segment.p_offset.get(LE), segment.p_filesz.get(LE).min(4096)).ok()?;
            let mut rest = &notes[..];
            loop {
                let field = |offset| little_endian(rest, offset, 4).map(|value| value as usize);
                let (start, size) = (12 + field(0)?.next_multiple_of(4), field(4)?);
                if field(8)? == elf::NT_GNU_BUILD_ID as usize && rest.get(12..16)? == b"GNU\0" {
                    return Some(
                        rest.get(start..start + size)?
                            .iter()
                            .map(|byte| format!("{byte:02x}"))
                            .collect(),
                    );
                }
                rest = rest.get(start + size.next_multiple_of(4)..)?;
            }
        })
    }
}
