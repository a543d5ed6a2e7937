//! Names, each written once and then referred to by number.

use rustc_hash::FxHashMap;

use super::messages::InternedName;

/// Beyond this, all are forgotten, and written again under new numbers.
const MAX_BYTES: usize = 16 << 20;
/// Roughly what an entry takes besides its name.
const ENTRY_BYTES: usize = 64;

#[derive(Default)]
pub struct Table {
    numbers: FxHashMap<Box<str>, u64>,
    bytes: usize,
    count: u64,
    unwritten: Vec<InternedName>,
}

impl Table {
    pub fn number(&mut self, name: &str) -> u64 {
        if let Some(&number) = self.numbers.get(name) {
            return number;
        }
        if self.bytes > MAX_BYTES {
            self.numbers.clear();
            self.bytes = 0;
        }
        self.bytes += name.len() + ENTRY_BYTES;
        self.count += 1;
        self.numbers.insert(name.into(), self.count);
        self.unwritten.push(InternedName { iid: Some(self.count), name: Some(name.to_owned()) });
        self.count
    }

    /// The names that have got a number since the last call, which the next packet must define.
    pub fn take_unwritten(&mut self) -> Vec<InternedName> {
        std::mem::take(&mut self.unwritten)
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }
}
