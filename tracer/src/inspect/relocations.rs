//! What the loader writes into a file's data.

use std::ops::Range;
use std::sync::Arc;

use object::LittleEndian as LE;
use object::elf::{self, Rela64, Sym64};
use rustc_hash::FxHashMap;

use super::elf::Elf;

const ENTRY_BYTES: u64 = size_of::<Rela64<LE>>() as u64;
const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone, Default)]
pub struct Relocation {
    /// The address that is written, if it lies in this file.
    pub address: Option<u64>,
    /// For a slot of the linkage tables, its symbol.
    pub import: Option<Arc<str>>,
}

impl Elf<'_> {
    /// By their place. Those without a symbol are far more, and seldom needed.
    pub fn relocations(&self, with_symbols: bool) -> FxHashMap<u64, Relocation> {
        let table = |address, size| {
            Some((self.dynamic_offset(address)?, self.dynamic(size)? / ENTRY_BYTES))
        };
        let mut tables = Vec::new();
        if let Some((offset, count)) = table(elf::DT_RELA, elf::DT_RELASZ) {
            // Linkers put the plain ones first, and say how many they are.
            let plain = self.dynamic(elf::DT_RELACOUNT).unwrap_or(0).min(count);
            let skipped = if with_symbols { plain } else { 0 };
            tables.push((offset.saturating_add(skipped * ENTRY_BYTES), count - skipped));
        }
        tables.extend(table(elf::DT_JMPREL, elf::DT_PLTRELSZ).filter(|_| with_symbols));
        let symbols = self.loader_table().filter(|_| with_symbols).unwrap_or_default();
        let [symbols, names] =
            symbols.map(|(offset, size)| self.bytes(offset, size).unwrap_or_default());
        let symbols: &[Sym64<LE>] = object::slice_from_all_bytes(&symbols).unwrap_or_default();

        let entries = tables.into_iter().flat_map(|(offset, count)| {
            self.array::<Rela64<LE>>(offset, count).unwrap_or_default()
        });
        let read = |entry: Rela64<LE>| {
            let addend = entry.r_addend.get(LE) as u64;
            let relocation = match entry.r_type(LE, false) {
                elf::R_X86_64_RELATIVE | elf::R_AARCH64_RELATIVE => {
                    (!with_symbols).then_some(Relocation { address: Some(addend), import: None })?
                }
                kind => {
                    let symbol = symbols.get(entry.r_sym(LE, false) as usize)?;
                    let is_here = symbol.st_shndx.get(LE) != elf::SHN_UNDEF
                        && matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_OBJECT);
                    let is_slot = matches!(kind, elf::R_X86_64_JUMP_SLOT | elf::R_X86_64_GLOB_DAT)
                        || matches!(kind, elf::R_AARCH64_JUMP_SLOT | elf::R_AARCH64_GLOB_DAT);
                    let name = names.get(symbol.st_name.get(LE) as usize..).unwrap_or_default();
                    let name =
                        name[..name.len().min(MAX_NAME_BYTES)].split(|&byte| byte == 0).next()?;
                    Relocation {
                        address: is_here.then(|| symbol.st_value.get(LE).wrapping_add(addend)),
                        import: is_slot.then(|| crate::base::bytes::text(name)),
                    }
                }
            };
            Some((entry.r_offset.get(LE), relocation))
        };
        entries.filter_map(read).take(1 << 20).collect()
    }

    /// The addresses of the pointers to its constructors.
    pub fn constructor_slots(&self) -> Option<Range<u64>> {
        let start = self.dynamic(elf::DT_INIT_ARRAY)?;
        Some(start..start.checked_add(self.dynamic(elf::DT_INIT_ARRAYSZ)?)?)
    }
}
