//! The names of a file's functions.

use std::collections::BTreeMap;
use std::ops::Range;

use super::MappedFile;
use super::elf::{Elf, Symbol};

/// A file's functions by offset. They are looked up one by one, so the file is read only once.
#[derive(Default)]
pub struct SymbolIndex {
    names: Vec<u8>,
    functions: BTreeMap<u64, Entry>,
}

struct Entry {
    /// Within [`SymbolIndex::names`].
    name: Range<usize>,
    size: u64,
}

impl SymbolIndex {
    pub fn of(file: &MappedFile) -> Self {
        let mut index = Self::default();
        if let Some(elf) = Elf::open_if_sound(&file.handle) {
            // What a broken table gave before its error is still right.
            let _ = elf.functions(|symbol| index.add(symbol));
        }
        index
    }

    /// Of several names for one function the first stays, which is an exported one if there is any.
    pub(super) fn add(&mut self, symbol: Symbol) {
        self.functions.entry(symbol.offset).or_insert_with(|| {
            let start = self.names.len();
            self.names.extend_from_slice(symbol.name);
            Entry { name: start..self.names.len(), size: symbol.size }
        });
    }

    /// Never a near symbol: that would name the wrong kernel.
    pub fn starting_at(&self, offset: u64) -> Option<String> {
        self.functions.get(&offset).map(|entry| self.name(entry))
    }

    pub fn containing(&self, offset: u64) -> Option<String> {
        let (start, entry) = self.functions.range(..=offset).next_back()?;
        (offset - start < entry.size.max(1)).then(|| self.name(entry))
    }

    fn name(&self, entry: &Entry) -> String {
        String::from_utf8_lossy(&self.names[entry.name.clone()]).into_owned()
    }
}
