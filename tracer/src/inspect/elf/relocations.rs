//! What the loader writes into a file's data.

use std::ops::Range;
use std::sync::Arc;

use object::LittleEndian as LE;
use object::elf::{self, Rela64};
use rustc_hash::FxHashMap;

use super::Elf;
use super::symbols::{SymbolTable, is_defined};
use crate::base::bytes::text;

const ENTRY_BYTES: u64 = size_of::<Rela64<LE>>() as u64;
const MAX_NAME_BYTES: usize = 1024;
const MAX_RELOCATIONS: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Relocation {
    /// The address that is written, if it lies in this file.
    pub address: Option<u64>,
    /// For a slot of the linkage tables, its symbol.
    pub import: Option<Arc<str>>,
}

impl Elf<'_> {
    /// Those that name no symbol, by the address that they change. They are many, and seldom needed.
    pub fn plain_relocations(&self) -> FxHashMap<u64, Relocation> {
        let entries = self.relocation_table(elf::DT_RELA, elf::DT_RELASZ, 0);
        let read = |entry: &Rela64<LE>| {
            let address = Some(entry.r_addend.get(LE) as u64);
            (entry.r_offset.get(LE), Relocation { address, import: None })
        };
        entries.iter().filter(|entry| is_plain(entry)).map(read).take(MAX_RELOCATIONS).collect()
    }

    /// Those that name a symbol, by the address that they change.
    pub fn symbol_relocations(&self) -> FxHashMap<u64, Relocation> {
        // Linkers put the plain ones first, and say how many they are.
        let plain_count = self.dynamic(elf::DT_RELACOUNT).unwrap_or(0);
        let of_data = self.relocation_table(elf::DT_RELA, elf::DT_RELASZ, plain_count);
        let of_calls = self.relocation_table(elf::DT_JMPREL, elf::DT_PLTRELSZ, 0);
        let symbols = self.exported_table();
        let entries = of_data.iter().chain(&of_calls).filter(|entry| !is_plain(entry));
        let read = |entry: &Rela64<LE>| Some((entry.r_offset.get(LE), resolve(entry, &symbols)?));
        entries.filter_map(read).take(MAX_RELOCATIONS).collect()
    }

    /// The table that two dynamic entries describe, without its first `skipped` entries.
    fn relocation_table(&self, address_tag: i64, size_tag: i64, skipped: u64) -> Vec<Rela64<LE>> {
        let Some(offset) = self.dynamic_offset(address_tag) else { return Vec::new() };
        let count = self.dynamic(size_tag).unwrap_or(0) / ENTRY_BYTES;
        let skipped = skipped.min(count);
        self.array(offset.saturating_add(skipped * ENTRY_BYTES), count - skipped)
            .unwrap_or_default()
    }

    /// The addresses of the pointers to its constructors.
    pub fn constructor_slots(&self) -> Option<Range<u64>> {
        let start = self.dynamic(elf::DT_INIT_ARRAY)?;
        Some(start..start.checked_add(self.dynamic(elf::DT_INIT_ARRAYSZ)?)?)
    }
}

fn is_plain(entry: &Rela64<LE>) -> bool {
    matches!(entry.r_type(LE, false), elf::R_X86_64_RELATIVE | elf::R_AARCH64_RELATIVE)
}

fn resolve(entry: &Rela64<LE>, symbols: &SymbolTable) -> Option<Relocation> {
    const SLOTS: [u32; 4] = [
        elf::R_X86_64_JUMP_SLOT,
        elf::R_X86_64_GLOB_DAT,
        elf::R_AARCH64_JUMP_SLOT,
        elf::R_AARCH64_GLOB_DAT,
    ];
    let symbol = symbols.entries().get(entry.r_sym(LE, false) as usize)?;
    let name = symbols.strings_from(symbol, MAX_NAME_BYTES).split(|&byte| byte == 0).next()?;
    let is_here = is_defined(symbol) && matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_OBJECT);
    let address = symbol.st_value.get(LE).wrapping_add(entry.r_addend.get(LE) as u64);
    Some(Relocation {
        address: is_here.then_some(address),
        import: SLOTS.contains(&entry.r_type(LE, false)).then(|| text(name)),
    })
}
