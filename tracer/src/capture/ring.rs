//! The BPF ring, from which finished records are copied out in batches.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering;

use crate::linux::{SharedMemory, page_size};

/// Each record starts with a word that holds its length and these flags, and is padded to words.
pub const RECORD_HEADER_BYTES: usize = 8;
const BUSY: u32 = 1 << 31;
const DISCARDED: u32 = 1 << 30;
/// Each store of our position takes its cache line from the probes, so it is done once a batch.
/// A batch and its copy fit in the first level of cache.
const BATCH_BYTES: usize = 16 << 10;
const CACHE_LINE_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub struct RecordHeader(pub u32);

impl RecordHeader {
    pub fn is_discarded(self) -> bool {
        self.0 & DISCARDED != 0
    }

    pub fn length(self) -> usize {
        (self.0 & !DISCARDED) as usize
    }

    /// From this header to the next.
    pub fn stride(self) -> usize {
        RECORD_HEADER_BYTES + self.length().next_multiple_of(8)
    }
}

/// Positions count all bytes that were ever written, and so never wrap.
pub struct Ring {
    consumer: SharedMemory,
    /// The producer's page, and then the data twice over, so that no record wraps.
    producer: SharedMemory,
    data_start: usize,
    capacity: usize,
    position: u64,
}

impl Ring {
    /// `capacity` is a power of two.
    pub fn new(map: BorrowedFd, capacity: usize) -> io::Result<Self> {
        let page = page_size();
        Ok(Self {
            consumer: SharedMemory::map(map, 0, page, true)?,
            producer: SharedMemory::map(map, page, page + 2 * capacity, false)?,
            data_start: page,
            capacity,
            position: 0,
        })
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The position after the last record that has been begun.
    pub fn end(&self) -> u64 {
        self.producer.word(0).load(Ordering::Acquire)
    }

    pub fn filled(&self) -> usize {
        (self.end() - self.position) as usize
    }

    /// Replaces `batch` with the oldest records, and gives their room back to the probes. It comes
    /// out empty if there is no record, or the oldest is still being written.
    pub fn take(&mut self, batch: &mut Vec<u8>) {
        batch.clear();
        let start = self.data_start + (self.position as usize & (self.capacity - 1));
        let wanted = self.filled().min(BATCH_BYTES).min(self.capacity / 8);
        // Each header gives the place of the next, so following them would wait for one cache
        // miss after the other. These loads depend on nothing, and fetch the lines side by side.
        for offset in (0..wanted).step_by(CACHE_LINE_BYTES) {
            std::hint::black_box(self.producer.word(start + offset).load(Ordering::Relaxed));
        }
        let mut length = 0;
        while length < wanted {
            let word = self.producer.word(start + length).load(Ordering::Acquire) as u32;
            if word & BUSY != 0 {
                break;
            }
            length += RecordHeader(word).stride();
        }
        if length > 0 {
            // SAFETY: these records are committed, and the kernel keeps off them until the store.
            batch.extend_from_slice(unsafe { self.producer.bytes(start, length) });
            self.position += length as u64;
            self.consumer.word(0).store(self.position, Ordering::Release);
        }
    }
}
