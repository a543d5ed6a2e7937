//! The bytes inside a chunk. An event is stored as its difference from earlier ones in the chunk.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use npu_trace_common::{MAX_BLOBS, MAX_WORDS};
use rustc_hash::FxHashMap;

use crate::model::event::{Metadata, ProbeEvent};

/// The first byte of an item. An event has a clear top bit, and its properties in the others.
const METADATA: u8 = 0x80;
const IS_EXIT: u8 = 1;
const NEW_TID: u8 = 2;
const NEW_SLOT: u8 = 4;
const NEW_SHAPE: u8 = 8;
const HAS_BLOBS: u8 = 16;
const HAS_STACKS: u8 = 32;
/// Kept for a later version, whose events must then be refused and not misread.
const SPARE: u8 = 64;

/// The last event of one slot and direction.
#[derive(Default)]
struct Pattern {
    /// Depth, flags and word count.
    shape: [u8; 3],
    /// The caller, then the words.
    values: [u64; 1 + MAX_WORDS],
}

/// The patterns of each slot. An exit mostly follows its entry, so the latest slot is kept at hand.
struct Patterns {
    slot: u32,
    place: usize,
    /// Of entries, and of exits.
    pairs: Vec<[Pattern; 2]>,
    places: FxHashMap<u32, usize>,
}

impl Default for Patterns {
    fn default() -> Self {
        Self {
            slot: 0,
            place: 0,
            pairs: vec![Default::default()],
            places: FxHashMap::from_iter([(0, 0)]),
        }
    }
}

impl Patterns {
    fn switch_to(&mut self, slot: u32) {
        self.slot = slot;
        self.place = *self.places.entry(slot).or_insert_with(|| {
            self.pairs.push(Default::default());
            self.pairs.len() - 1
        });
    }

    fn current(&mut self, is_exit: bool) -> &mut Pattern {
        &mut self.pairs[self.place][usize::from(is_exit)]
    }
}

/// The time of each thread's last entry. That of the latest thread is kept at hand.
#[derive(Default)]
struct EntryTimes {
    tid: u32,
    entry_ns: u64,
    others: FxHashMap<u32, u64>,
}

impl EntryTimes {
    fn switch_to(&mut self, tid: u32) {
        self.others.insert(self.tid, self.entry_ns);
        self.tid = tid;
        self.entry_ns = self.others.get(&tid).copied().unwrap_or(0);
    }
}

#[derive(Default)]
pub struct Codec {
    time_ns: u64,
    threads: EntryTimes,
    patterns: Patterns,
    room: Option<[u8; NUMBERS_BYTES]>,
}

/// Numbers on their way out. A `Vec` would check its capacity for every byte.
struct Numbers<'a> {
    room: &'a mut [u8; NUMBERS_BYTES],
    length: usize,
}

/// More than the numbers of the largest event.
const NUMBERS_BYTES: usize = 512;

impl Numbers<'_> {
    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.room[self.length % NUMBERS_BYTES] = byte;
        self.length += 1;
    }

    #[inline(always)]
    fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    /// Small differences of either sign take few bytes.
    #[inline(always)]
    fn difference(&mut self, value: u64, base: u64) {
        let difference = value.wrapping_sub(base) as i64;
        self.number(((difference << 1) ^ (difference >> 63)) as u64);
    }

    fn append_to(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.room[..self.length]);
    }
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    let mut length = Numbers { room: &mut [0; _], length: 0 };
    length.number(bytes.len() as u64);
    length.append_to(out);
    out.extend_from_slice(bytes);
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let mut byte = self.byte()?;
        let mut number = u64::from(byte & 0x7f);
        let mut shift = 7;
        while byte >= 0x80 {
            byte = self.byte()?;
            number |= u64::from(byte & 0x7f).checked_shl(shift)?;
            shift += 7;
        }
        Some(number)
    }

    #[inline(always)]
    fn difference(&mut self, base: u64) -> Option<u64> {
        let folded = self.number()?;
        Some(base.wrapping_add((folded >> 1) ^ (folded & 1).wrapping_neg()))
    }

    fn blobs(&mut self) -> Option<[Option<Arc<[u8]>>; MAX_BLOBS]> {
        let present = self.byte()?;
        let mut blobs = <[_; MAX_BLOBS]>::default();
        for (index, blob) in blobs.iter_mut().enumerate() {
            if present & 1 << index != 0 {
                *blob = Some(self.bytes()?.into());
            }
        }
        Some(blobs)
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..length)
    }
}

pub fn put_metadata(out: &mut Vec<u8>, metadata: &Metadata) {
    out.push(METADATA);
    put_bytes(out, &serde_json::to_vec(metadata).expect("metadata holds only strings and numbers"));
}

impl Codec {
    pub fn put_event(&mut self, out: &mut Vec<u8>, event: &ProbeEvent) {
        let is_new_slot = event.slot != self.patterns.slot;
        if is_new_slot {
            self.patterns.switch_to(event.slot);
        }
        let pattern = self.patterns.current(event.is_exit);
        let shape = [event.depth, event.flags, event.word_count];
        let blobs =
            event.blobs.iter().rev().fold(0, |bits, blob| bits << 1 | u8::from(blob.is_some()));
        let bit = |bit, is_set| if is_set { bit } else { 0 };
        let head = bit(IS_EXIT, event.is_exit)
            | bit(NEW_TID, event.tid != self.threads.tid)
            | bit(NEW_SLOT, is_new_slot)
            | bit(NEW_SHAPE, shape != pattern.shape)
            | bit(HAS_BLOBS, blobs != 0)
            | bit(HAS_STACKS, event.stacks != 0);
        let room = self.room.get_or_insert([0; _]);
        let mut numbers = Numbers { room, length: 0 };
        numbers.byte(head);
        if head & NEW_TID != 0 {
            numbers.difference(event.tid.into(), self.threads.tid.into());
            self.threads.switch_to(event.tid);
        }
        if head & NEW_SLOT != 0 {
            numbers.number(event.slot.into());
        }
        if head & NEW_SHAPE != 0 {
            shape.into_iter().for_each(|byte| numbers.byte(byte));
        }
        let entry_ns = &mut self.threads.entry_ns;
        let caller = if event.is_exit { event.first.wrapping_sub(*entry_ns) } else { event.first };
        if !event.is_exit {
            *entry_ns = event.time_ns;
        }
        let pairs = event.words().iter().zip(&pattern.values[1..]).rev();
        let changed =
            pairs.fold(0u64, |bits, (word, before)| bits << 1 | u64::from(word != before));
        let mut changed = changed << 1 | u64::from(caller != pattern.values[0]);
        numbers.number(changed);
        while changed != 0 {
            let index = changed.trailing_zeros() as usize;
            let value = index.checked_sub(1).map_or(caller, |word| event.words[word]);
            numbers.difference(value, std::mem::replace(&mut pattern.values[index], value));
            changed &= changed - 1;
        }
        numbers.difference(event.time_ns, self.time_ns);
        if event.stacks != 0 {
            numbers.number(event.stacks.into());
        }
        numbers.append_to(out);
        if blobs != 0 {
            out.push(blobs);
            event.blobs.iter().flatten().for_each(|blob| put_bytes(out, blob));
        }
        pattern.shape = shape;
        self.time_ns = event.time_ns;
    }

    #[inline(always)]
    fn take_event(&mut self, head: u8, input: &mut Input, event: &mut ProbeEvent) -> Option<Item> {
        if head & NEW_TID != 0 {
            self.threads.switch_to(input.difference(self.threads.tid.into())? as u32);
        }
        if head & NEW_SLOT != 0 {
            self.patterns.switch_to(input.number()? as u32);
        }
        event.is_exit = head & IS_EXIT != 0;
        event.tid = self.threads.tid;
        event.slot = self.patterns.slot;
        let pattern = self.patterns.current(event.is_exit);
        if head & NEW_SHAPE != 0 {
            pattern.shape = [input.byte()?, input.byte()?, input.byte()?];
        }
        [event.depth, event.flags, event.word_count] = pattern.shape;
        let mut changed = input.number()?;
        while changed != 0 {
            let value = pattern.values.get_mut(changed.trailing_zeros() as usize)?;
            *value = input.difference(*value)?;
            changed &= changed - 1;
        }
        let words = pattern.values.get(1..1 + usize::from(event.word_count))?;
        event.words[..words.len()].copy_from_slice(words);
        self.time_ns = input.difference(self.time_ns)?;
        event.time_ns = self.time_ns;
        let entry_ns = &mut self.threads.entry_ns;
        event.first = pattern.values[0].wrapping_add(if event.is_exit { *entry_ns } else { 0 });
        if !event.is_exit {
            *entry_ns = event.time_ns;
        }
        event.stacks = if head & HAS_STACKS != 0 { input.number()? as u32 } else { 0 };
        if head & HAS_BLOBS != 0 {
            event.blobs = input.blobs()?;
        } else if event.blobs.iter().any(Option::is_some) {
            event.blobs = Default::default();
        }
        Some(Item::Event)
    }
}

/// What a [`Decoder`] has read.
pub enum Item {
    /// It is in the decoder's `event`, which is used again because it is large.
    Event,
    Metadata(Box<Metadata>),
}

/// Reads the items of one chunk.
#[derive(Default)]
pub struct Decoder {
    content: Vec<u8>,
    position: usize,
    codec: Codec,
    pub event: ProbeEvent,
}

impl Decoder {
    pub fn new(content: Vec<u8>) -> Self {
        Self { content, ..Self::default() }
    }

    /// Hands the events that come next to `take`, for as long as it says that it has taken them.
    /// Gives the first item that was not taken, unless the chunk has ended.
    ///
    /// The chunk's checksum was right, so what cannot be read here is not damage.
    #[inline]
    pub fn next(
        &mut self,
        take: &mut impl FnMut(&mut ProbeEvent) -> Result<bool>,
    ) -> Result<Option<Item>> {
        const UNKNOWN: &str = "it holds an item that this version does not know; upgrade npu-trace";
        let mut input = Input(&self.content[self.position..]);
        let item = loop {
            match input.byte() {
                None => break None,
                Some(head @ ..SPARE) => {
                    ensure!(
                        self.codec.take_event(head, &mut input, &mut self.event).is_some(),
                        UNKNOWN
                    );
                    if !take(&mut self.event)? {
                        break Some(Item::Event);
                    }
                }
                Some(METADATA) => {
                    let metadata = input.bytes().and_then(|json| serde_json::from_slice(json).ok());
                    break Some(Item::Metadata(metadata.context(UNKNOWN)?));
                }
                Some(_) => bail!(UNKNOWN),
            }
        };
        self.position = self.content.len() - input.0.len();
        Ok(item)
    }
}
