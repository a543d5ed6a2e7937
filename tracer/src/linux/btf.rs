//! Looks single offsets and ids up in the kernel's BTF. Parsing all of it, as aya does, takes far longer.

use std::io;

use crate::base::bytes::little_endian;

// The kinds of type, as in the kernel's `btf.h`.
const INT: usize = 1;
const ARRAY: usize = 3;
const STRUCT: usize = 4;
const UNION: usize = 5;
const ENUM: usize = 6;
const FUNCTION: usize = 12;
const FUNCTION_PROTOTYPE: usize = 13;
const VARIABLE: usize = 14;
const DATA_SECTION: usize = 15;
const DECLARATION_TAG: usize = 17;
const ENUM64: usize = 19;

/// A type starts with three words: its name, its kind and count of members, and its size.
const TYPE_BYTES: usize = 12;
/// A member has three words too: its name, its type, and its offset in bits.
const MEMBER_BYTES: usize = 12;

pub struct Btf {
    bytes: Vec<u8>,
    /// Where the table of names starts.
    strings: usize,
    /// Where each type starts; its id is one more than its index.
    types: Vec<usize>,
}

impl Btf {
    pub fn load() -> io::Result<Self> {
        let mut btf = Self {
            bytes: std::fs::read("/sys/kernel/btf/vmlinux")?,
            strings: 0,
            types: Vec::new(),
        };
        // The header gives its own length, and then the offset and length of the types and names.
        let header = btf.word(4);
        btf.strings = header + btf.word(16);
        let mut next = header + btf.word(8);
        let end = (next + btf.word(12)).min(btf.bytes.len());
        while next < end {
            btf.types.push(next);
            let members = btf.member_count(next);
            next += TYPE_BYTES
                + match btf.kind(next) {
                    INT | VARIABLE | DECLARATION_TAG => 4,
                    ARRAY => 12,
                    STRUCT | UNION | DATA_SECTION | ENUM64 => MEMBER_BYTES * members,
                    ENUM | FUNCTION_PROTOTYPE => 8 * members,
                    _ => 0,
                };
        }
        Ok(btf)
    }

    fn word(&self, offset: usize) -> usize {
        little_endian(&self.bytes, offset, 4).unwrap_or(0) as usize
    }

    fn kind(&self, start: usize) -> usize {
        self.word(start + 4) >> 24 & 31
    }

    fn member_count(&self, start: usize) -> usize {
        self.word(start + 4) & 0xffff
    }

    fn is_named(&self, start: usize, name: &str) -> bool {
        let text = self.bytes.get(self.strings + self.word(start)..).unwrap_or_default();
        text.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
    }

    fn find(&self, kind: usize, name: &str) -> Option<usize> {
        self.types.iter().position(|&start| self.kind(start) == kind && self.is_named(start, name))
    }

    pub fn member_offset(&self, structure: &str, member: &str) -> Option<u32> {
        self.offset_in(self.types[self.find(STRUCT, structure)?], member)
    }

    /// Looks inside nameless structs and unions too.
    fn offset_in(&self, start: usize, name: &str) -> Option<u32> {
        (0..self.member_count(start)).find_map(|index| {
            let member = start + TYPE_BYTES + MEMBER_BYTES * index;
            let offset = (self.word(member + 8) & 0xff_ffff) as u32 / 8;
            if self.is_named(member, name) {
                return Some(offset);
            }
            let inner = *self.types.get(self.word(member + 4).checked_sub(1)?)?;
            let is_nameless = self.word(member) == 0 && matches!(self.kind(inner), STRUCT | UNION);
            if is_nameless { Some(offset + self.offset_in(inner, name)?) } else { None }
        })
    }

    pub fn function_id(&self, name: &str) -> Option<u32> {
        Some(self.find(FUNCTION, name)? as u32 + 1)
    }
}
