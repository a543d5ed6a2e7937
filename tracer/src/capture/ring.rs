//! Reads the BPF ring, and puts each event together with its blobs.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use npu_trace_common::stacks::CODE;
use npu_trace_common::{Header, MAX_BLOBS, tag};
use rustc_hash::FxHashMap;

use super::stacks::Captured;
use crate::linux::{SharedMemory, page_size};
use crate::model::event::ProbeEvent;

const BUSY: u32 = 1 << 31;
const DISCARDED: u32 = 1 << 30;
/// Each store of our position takes its cache line from the probes, so it is done this rarely.
const RELEASE_BYTES: u64 = 32768;

/// By slot and thread: those of the arguments, then the two stacks.
type Blobs = FxHashMap<(u32, u32), [Option<Arc<[u8]>>; MAX_BLOBS + 2]>;

pub struct Ring {
    pub stacks: Captured,
    consumer: SharedMemory,
    /// The producer's page, and then the data twice over, so that no event wraps.
    producer: SharedMemory,
    data_start: usize,
    mask: u64,
    pub position: u64,
    released: u64,
    /// Blobs come just before their event, but other threads' events may come between.
    blobs: Blobs,
}

impl Ring {
    pub fn new(map: BorrowedFd, bytes: usize) -> io::Result<Self> {
        let page = page_size();
        Ok(Self {
            consumer: SharedMemory::map(map, 0, page, true)?,
            producer: SharedMemory::map(map, page, page + 2 * bytes, false)?,
            data_start: page,
            mask: bytes as u64 - 1,
            position: 0,
            stacks: Captured::default(),
            released: 0,
            blobs: FxHashMap::default(),
        })
    }

    pub fn end(&self) -> u64 {
        self.producer.word(0).load(Ordering::Acquire)
    }

    /// Fills `event` with the next event before `end`. False if there is none, or it is still being written.
    pub fn next(&mut self, end: u64, event: &mut ProbeEvent) -> bool {
        let mut is_found = false;
        while !is_found && self.position < end {
            let offset = self.data_start + (self.position & self.mask) as usize;
            let word = self.producer.word(offset).load(Ordering::Acquire) as u32;
            if word & BUSY != 0 {
                break;
            }
            let length = (word & !DISCARDED) as usize;
            if word & DISCARDED == 0 {
                // SAFETY: the event is committed, and the kernel keeps off it until it is released.
                let bytes = unsafe { self.producer.bytes(offset + 8, length) };
                is_found = decode(bytes, &mut self.blobs, &mut self.stacks, event).is_some();
            }
            self.position += 8 + length.next_multiple_of(8) as u64;
        }
        if !is_found || self.position - self.released >= RELEASE_BYTES.min(self.mask / 8) {
            self.released = self.position;
            self.consumer.word(0).store(self.position, Ordering::Release);
        }
        is_found
    }
}

fn decode(
    bytes: &[u8],
    blobs: &mut Blobs,
    stacks: &mut Captured,
    event: &mut ProbeEvent,
) -> Option<()> {
    let (header, body) = bytes.split_at_checked(size_of::<Header>())?;
    // SAFETY: the slice is as long as a header, which is valid for any bytes.
    let header = unsafe { header.as_ptr().cast::<Header>().read_unaligned() };
    if header.tag == CODE {
        stacks.add_code(bytes);
        return None;
    }
    let owner = (header.slot, header.tid);
    if header.tag == tag::BLOB {
        // Only blobs whose events were lost stay here.
        if blobs.len() > 4096 {
            blobs.clear();
        }
        let bytes = body.get(..header.length as usize)?;
        *blobs.entry(owner).or_default().get_mut(usize::from(header.blobs))? = Some(bytes.into());
        return None;
    }
    let (first, words) = body.as_chunks().0.split_first()?;
    (event.slot, event.tid, event.time_ns) = (header.slot, header.tid, header.time_ns);
    (event.is_exit, event.depth, event.flags) =
        (header.tag == tag::EXIT, header.depth, header.flags);
    event.first = u64::from_ne_bytes(*first);
    event.set_words(words.get(..header.length as usize)?, u64::from_ne_bytes);
    (event.stacks, stacks.python, stacks.native) = Default::default();
    event.blobs.iter_mut().for_each(|blob| *blob = None);
    if header.blobs != 0 {
        let places = event.blobs.iter_mut().chain([&mut stacks.python, &mut stacks.native]);
        for (index, (place, blob)) in
            places.zip(blobs.remove(&owner).unwrap_or_default()).enumerate()
        {
            *place = blob.filter(|_| header.blobs >> index & 1 == 1);
        }
    }
    Some(())
}
