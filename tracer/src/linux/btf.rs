//! Looks single facts up in the kernel's BTF. Parsing all of it, as aya does, takes far longer.

use std::io;

use crate::base::bytes::little_endian;

const STRUCT: usize = 4;
const UNION: usize = 5;

pub struct Btf {
    bytes: Vec<u8>,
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
        let header = btf.word(4);
        btf.strings = header + btf.word(16);
        let mut next = header + btf.word(8);
        let end = (next + btf.word(12)).min(btf.bytes.len());
        while next < end {
            btf.types.push(next);
            let members = btf.word(next + 4) & 0xffff;
            next += 12
                + match btf.kind(next) {
                    1 | 14 | 17 => 4,
                    3 => 12,
                    STRUCT | UNION | 15 | 19 => 12 * members,
                    6 | 13 => 8 * members,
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
        let count = self.word(start + 4) & 0xffff;
        (0..count).map(|index| start + 12 + 12 * index).find_map(|member| {
            let offset = (self.word(member + 8) & 0xff_ffff) as u32 / 8;
            if self.is_named(member, name) {
                return Some(offset);
            }
            let inner = *self.types.get(self.word(member + 4).checked_sub(1)?)?;
            let is_nameless = self.word(member) == 0 && matches!(self.kind(inner), STRUCT | UNION);
            Some(offset + is_nameless.then(|| self.offset_in(inner, name))??)
        })
    }

    pub fn function_id(&self, name: &str) -> Option<u32> {
        const FUNCTION: usize = 12;
        Some(self.find(FUNCTION, name)? as u32 + 1)
    }
}
