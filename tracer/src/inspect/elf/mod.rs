//! The parts of an ELF file that the tracer needs.
//!
//! Its owner may have written anything, and may change it under us. So it is read and never
//! mapped, and every table has a limit. The loader needs only the segments, so whatever can be
//! found through them is, and a file without sound sections still works.

mod relocations;
mod sections;
mod segments;
mod symbols;

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::NoteIterator;
use object::{LittleEndian as LE, Pod};

pub use relocations::Relocation;
pub use sections::DebugLink;
pub use segments::{Segment, UnwindTables};
pub use symbols::Symbol;

use crate::base::arch::Arch;

const MAX_TABLE_BYTES: u64 = 512 << 20;
const MAX_SEGMENTS: u16 = 256;
const MAX_NOTES_BYTES: u64 = 4096;

pub struct Elf<'a> {
    file: &'a File,
    /// Where the image lies in the file. All other offsets count from here.
    start: u64,
    length: u64,
    pub flags: u32,
    segments: Vec<ProgramHeader64<LE>>,
    sections: Vec<SectionHeader64<LE>>,
    /// The index of the section that holds the names of all sections.
    section_names: usize,
}

/// Where a table lies in the image.
#[derive(Clone, Copy)]
struct Extent {
    offset: u64,
    size: u64,
}

impl<'a> Elf<'a> {
    /// `None` for a file that is not ELF for this machine, such as a JIT's cache.
    pub fn open(file: &'a File) -> Result<Option<Self>> {
        let machine = if Arch::HOST == Arch::X86_64 { elf::EM_X86_64 } else { elf::EM_AARCH64 };
        Self::open_part(file, 0, file.metadata()?.len(), machine)
    }

    /// For callers to whom a broken file is as good as one that is not ELF.
    pub fn open_if_sound(file: &'a File) -> Option<Self> {
        Self::open(file).ok().flatten()
    }

    /// Like [`Self::open`], for any machine, and for an image inside a larger file.
    pub fn open_part(
        file: &'a File,
        start: u64,
        length: u64,
        machine: u16,
    ) -> Result<Option<Self>> {
        let mut elf = Self {
            file,
            start,
            length,
            flags: 0,
            segments: Vec::new(),
            sections: Vec::new(),
            section_names: 0,
        };
        let Ok(&[header]) = elf.array::<FileHeader64<LE>>(0, 1).as_deref() else { return Ok(None) };
        if header.e_ident.magic != elf::ELFMAG
            || header.e_ident.class != elf::ELFCLASS64
            || header.e_machine.get(LE) != machine
        {
            return Ok(None);
        }
        elf.flags = header.e_flags.get(LE);
        let segment_count = header.e_phnum.get(LE).min(MAX_SEGMENTS);
        elf.segments = elf.array(header.e_phoff.get(LE), segment_count.into())?;
        let sections = elf.array(header.e_shoff.get(LE), header.e_shnum.get(LE).into());
        elf.sections = sections.unwrap_or_default();
        elf.section_names = header.e_shstrndx.get(LE).into();
        Ok(Some(elf))
    }

    pub fn bytes(&self, offset: u64, size: u64) -> Result<Vec<u8>> {
        ensure!(size <= MAX_TABLE_BYTES, "it has a table over the limit of 512 MiB");
        ensure!(offset.saturating_add(size) <= self.length, "a table lies outside the file");
        let mut bytes = vec![0; size as usize];
        self.file.read_exact_at(&mut bytes, self.start.saturating_add(offset))?;
        Ok(bytes)
    }

    fn array<T: Pod>(&self, offset: u64, count: u64) -> Result<Vec<T>> {
        let bytes = self.bytes(offset, count.saturating_mul(size_of::<T>() as u64))?;
        Ok(object::slice_from_all_bytes(&bytes).ok().context("a table is misaligned")?.to_vec())
    }

    /// In hexadecimal. The segments of a separate debug file may be those of the file that it was
    /// split from, so sections are searched too.
    pub fn build_id(&self) -> Option<String> {
        let in_segments = self.segments_of(elf::PT_NOTE).map(Extent::from);
        let in_sections = self.sections_of(elf::SHT_NOTE).take(16).map(Extent::from);
        in_segments.chain(in_sections).find_map(|notes| {
            let bytes = self.bytes(notes.offset, notes.size.min(MAX_NOTES_BYTES)).ok()?;
            let notes = NoteIterator::<FileHeader64<LE>>::new(LE, 4, &bytes).ok()?;
            let note = notes.map_while(Result::ok).find(|note| {
                note.n_type(LE) == elf::NT_GNU_BUILD_ID && note.name() == elf::ELF_NOTE_GNU
            })?;
            Some(note.desc().iter().map(|byte| format!("{byte:02x}")).collect())
        })
    }
}

/// Whether a table of strings has this name at an offset. It looks no further than the name is long.
fn has_name_at(strings: &[u8], offset: u32, name: &str) -> bool {
    let text = strings.get(offset as usize..).unwrap_or_default();
    text.get(name.len()) == Some(&0) && text.starts_with(name.as_bytes())
}
