//! Limits what a file's DWARF can cost.
//!
//! Small sections are not enough for that. Many entries may point to one long table, which is then
//! parsed and stored for each of them. And addr2line recurses for each level of inlining, so a few
//! kilobytes can overflow the stack. It has no limits of its own, but it gets every byte from a
//! [`gimli::Reader`] and gives up when that fails. So the limits are in the reader.

use std::borrow::Cow;
use std::cell::Cell;

use gimli::{EndianArcSlice, LittleEndian, Reader, ReaderOffsetId};

use crate::linux::clock::now_ns;

/// A thread has 2 MiB. This much takes well over a hundred levels of inlining.
const MAX_STACK_BYTES: usize = 512 << 10;
/// Some attributes take no bytes, so there can be much work between two reads.
const MAX_RUN_NS: u64 = 10_000_000_000;
const READS_BETWEEN_CLOCKS: u32 = 256;

/// The work that is left for a file.
pub struct Budget {
    pub reads: u64,
}

impl Budget {
    /// A compiler's output takes about one read for each byte, and most of it is parsed at most
    /// twice. The rest is for tables that several units share.
    pub fn for_sections_of(bytes: usize) -> Self {
        Self { reads: 4 * bytes as u64 + (16 << 20) }
    }

    /// Readers work only inside `work`.
    pub fn spend_on<T>(&mut self, work: impl FnOnce() -> T) -> T {
        METER.with(|meter| {
            meter.reads_left.set(self.reads);
            meter.stack_start.set(stack_position());
            meter.deadline_ns.set(now_ns() + MAX_RUN_NS);
            let result = work();
            self.reads = meter.reads_left.take();
            result
        })
    }
}

#[derive(Default)]
struct Meter {
    reads_left: Cell<u64>,
    stack_start: Cell<usize>,
    deadline_ns: Cell<u64>,
    reads_since_clock: Cell<u32>,
}

thread_local! {
    /// Readers are cloned for every attribute, so they do not carry the meter with them.
    static METER: Meter = Meter::default();
}

fn stack_position() -> usize {
    let marker = 0u8;
    (&raw const marker).addr()
}

fn charge(reads: usize) -> gimli::Result<()> {
    METER.with(|meter| {
        meter.reads_since_clock.update(|count| (count + 1) % READS_BETWEEN_CLOCKS);
        let is_late = meter.reads_since_clock.get() == 0 && now_ns() > meter.deadline_ns.get();
        meter.reads_left.update(|left| if is_late { 0 } else { left.saturating_sub(reads as u64) });
        let is_too_deep = meter.stack_start.get().abs_diff(stack_position()) > MAX_STACK_BYTES;
        if meter.reads_left.get() == 0 || is_too_deep {
            return Err(gimli::Error::TooManyIterations);
        }
        Ok(())
    })
}

/// A string costs about as much as the numbers that would fit in its place.
fn charge_for_text(bytes: usize) -> gimli::Result<()> {
    charge(1 + bytes / 16)
}

#[derive(Clone, Debug)]
pub struct MeteredReader(EndianArcSlice<LittleEndian>);

impl MeteredReader {
    pub fn new(section: Vec<u8>) -> Self {
        Self(EndianArcSlice::new(section.into(), LittleEndian))
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl Reader for MeteredReader {
    type Endian = LittleEndian;
    type Offset = usize;

    fn read_slice(&mut self, buffer: &mut [u8]) -> gimli::Result<()> {
        charge(1)?;
        self.0.read_slice(buffer)
    }

    fn find(&self, byte: u8) -> gimli::Result<usize> {
        charge(1)?;
        let position = self.0.find(byte);
        charge_for_text(position.unwrap_or(self.len()))?;
        position
    }

    fn to_slice(&self) -> gimli::Result<Cow<'_, [u8]>> {
        charge_for_text(self.len())?;
        self.0.to_slice()
    }

    fn to_string(&self) -> gimli::Result<Cow<'_, str>> {
        charge_for_text(self.len())?;
        Reader::to_string(&self.0)
    }

    fn to_string_lossy(&self) -> gimli::Result<Cow<'_, str>> {
        charge_for_text(self.len())?;
        self.0.to_string_lossy()
    }

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn empty(&mut self) {
        self.0.empty();
    }

    fn truncate(&mut self, length: usize) -> gimli::Result<()> {
        self.0.truncate(length)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.0.offset_from(&base.0)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        self.0.offset_id()
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        self.0.lookup_offset_id(id)
    }

    fn skip(&mut self, length: usize) -> gimli::Result<()> {
        self.0.skip(length)
    }

    fn split(&mut self, length: usize) -> gimli::Result<Self> {
        self.0.split(length).map(Self)
    }
}
