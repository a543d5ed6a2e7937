//! Turns the ring's records into events, each together with its blobs.

use std::sync::Arc;

use npu_trace_common::stacks::CODE;
use npu_trace_common::{Header, MAX_BLOBS, tag};
use rustc_hash::FxHashMap;

use super::drain::Drain;
use super::ring::{RECORD_HEADER_BYTES, RecordHeader};
use super::stacks::Captured;
use crate::model::event::ProbeEvent;

/// Only blobs whose events were lost pile up, so beyond this many threads' all are dropped.
const MAX_WAITING_BLOBS: usize = 4096;

/// By slot and thread: those of the arguments, then the two stacks.
type Blobs = FxHashMap<(u32, u32), [Option<Arc<[u8]>>; MAX_BLOBS + 2]>;

pub struct Decoder {
    drain: Drain,
    batch: Vec<u8>,
    /// Of the next record, in the batch and in the ring.
    offset: usize,
    position: u64,
    /// Blobs come just before their event, but other threads' events may come between.
    blobs: Blobs,
    /// Those of the last event.
    pub stacks: Captured,
}

impl Decoder {
    pub fn new(drain: Drain) -> Self {
        Self {
            drain,
            batch: Vec::new(),
            offset: 0,
            position: 0,
            blobs: Blobs::default(),
            stacks: Captured::default(),
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// The position after all that has happened so far.
    pub fn end(&self) -> u64 {
        self.drain.end()
    }

    /// Fills `event` with the next one before `end`. False if there is none, or it is unfinished.
    #[inline]
    pub fn next(&mut self, end: u64, event: &mut ProbeEvent) -> bool {
        while self.position < end {
            if self.offset == self.batch.len() {
                self.offset = 0;
                self.drain.take(&mut self.batch);
            }
            let record = &self.batch[self.offset..];
            let Some(word) = record.first_chunk() else { break };
            let header = RecordHeader(u32::from_ne_bytes(*word));
            self.offset += header.stride();
            self.position += header.stride() as u64;
            let bytes = &record[RECORD_HEADER_BYTES..][..header.length()];
            if !header.is_discarded() && decode(bytes, &mut self.blobs, &mut self.stacks, event) {
                return true;
            }
        }
        false
    }
}

/// False for a record that is not an event by itself.
fn decode(bytes: &[u8], blobs: &mut Blobs, stacks: &mut Captured, event: &mut ProbeEvent) -> bool {
    let Some((header, body)) = bytes.split_at_checked(size_of::<Header>()) else { return false };
    // SAFETY: the slice is as long as a header, which is valid for any bytes.
    let header = unsafe { header.as_ptr().cast::<Header>().read_unaligned() };
    if header.tag == CODE {
        stacks.add_code(bytes);
        return false;
    }
    if header.tag == tag::BLOB {
        keep_blob(&header, body, blobs);
        return false;
    }
    let Some((first, words)) = body.as_chunks().0.split_first() else { return false };
    let Some(words) = words.get(..header.length as usize) else { return false };
    event.slot = header.slot;
    event.tid = header.tid;
    event.time_ns = header.time_ns;
    event.is_exit = header.tag == tag::EXIT;
    event.depth = header.depth;
    event.flags = header.flags;
    event.first = u64::from_ne_bytes(*first);
    event.set_words(words, u64::from_ne_bytes);
    event.stacks = 0;
    event.blobs.iter_mut().for_each(|blob| *blob = None);
    stacks.python = None;
    stacks.native = None;
    if header.blobs != 0 {
        let fields = event.blobs.iter_mut().chain([&mut stacks.python, &mut stacks.native]);
        let waiting = blobs.remove(&(header.slot, header.tid)).unwrap_or_default();
        for (index, (field, blob)) in fields.zip(waiting).enumerate() {
            *field = blob.filter(|_| header.blobs >> index & 1 == 1);
        }
    }
    true
}

fn keep_blob(header: &Header, body: &[u8], blobs: &mut Blobs) {
    if blobs.len() > MAX_WAITING_BLOBS {
        blobs.clear();
    }
    let waiting = blobs.entry((header.slot, header.tid)).or_default();
    if let Some(blob) = waiting.get_mut(usize::from(header.blobs)) {
        *blob = body.get(..header.length as usize).map(Arc::from);
    }
}
