//! Keeps the ring from overflowing while the reader parses a file or waits for its consumer.
//!
//! A thread that does nothing else moves batches from the ring to a bounded queue. Fresh memory for
//! every batch would cost a good part of all that an event costs, so it does that only while the
//! reader is not gaining on the ring. The reader takes from the queue first and then from the ring,
//! and so sees every record once and in order. When both are full, the probes count what they lose.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::ring::Ring;
use super::stop::StopHandle;
use crate::base::sync::lock;
use crate::linux::Epoll;
use crate::linux::process::raise_thread_priority;

/// The queue holds this many times what the ring does, up to the limit below.
const RINGS_IN_QUEUE: usize = 4;
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// The time between two looks at a ring that is filling.
const WATCH: Duration = Duration::from_millis(5);

/// Its lock is held for the copy of one batch at most.
struct Buffers {
    ring: Ring,
    queue: VecDeque<Vec<u8>>,
    queued_bytes: usize,
}

impl Buffers {
    /// False if the queue is full, or the ring has no finished record.
    fn queue_batch(&mut self) -> bool {
        if self.queued_bytes >= (RINGS_IN_QUEUE * self.ring.capacity()).min(MAX_QUEUED_BYTES) {
            return false;
        }
        let mut batch = Vec::new();
        self.ring.take(&mut batch);
        if batch.is_empty() {
            return false;
        }
        self.queued_bytes += batch.len();
        self.queue.push_back(batch);
        true
    }

    fn look(&self) -> Look {
        let filled = self.ring.filled();
        Look {
            end: self.ring.end(),
            filled,
            is_filling: filled >= self.ring.capacity() / 4,
            has_queue: !self.queue.is_empty(),
        }
    }
}

#[derive(Default)]
struct Look {
    end: u64,
    filled: usize,
    /// The ring is at the level at which the probes wake us.
    is_filling: bool,
    has_queue: bool,
}

pub struct Drain {
    buffers: Arc<Mutex<Buffers>>,
    stop: StopHandle,
    thread: Option<JoinHandle<()>>,
}

impl Drain {
    /// `wakeup` is the ring's descriptor. The probes can miss the moment to signal it, so the
    /// thread also looks after each `patience`.
    pub fn start(ring: Ring, wakeup: BorrowedFd, patience: Duration) -> io::Result<Self> {
        let buffers = Buffers { ring, queue: VecDeque::new(), queued_bytes: 0 };
        let mut drain =
            Self { buffers: Arc::new(Mutex::new(buffers)), stop: StopHandle::new()?, thread: None };
        let wakeups = Epoll::new()?;
        wakeups.add(wakeup, libc::EPOLLIN | libc::EPOLLET)?;
        wakeups.add(drain.stop.wakeup(), libc::EPOLLIN)?;
        let buffers = drain.buffers.clone();
        let stop = drain.stop.clone();
        let work = move || watch(&buffers, &wakeups, &stop, patience);
        drain.thread = Some(std::thread::Builder::new().spawn(work)?);
        Ok(drain)
    }

    /// The ring's position after the last record that has been begun.
    pub fn end(&self) -> u64 {
        lock(&self.buffers).ring.end()
    }

    /// Replaces `batch` with the oldest records, if any are finished.
    pub fn take(&self, batch: &mut Vec<u8>) {
        let mut buffers = lock(&self.buffers);
        match buffers.queue.pop_front() {
            Some(queued) => {
                buffers.queued_bytes -= queued.len();
                *batch = queued;
            }
            None => buffers.ring.take(batch),
        }
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        self.stop.stop();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn watch(buffers: &Mutex<Buffers>, wakeups: &Epoll, stop: &StopHandle, patience: Duration) {
    raise_thread_priority();
    let mut before = Look::default();
    while !stop.is_stopped() {
        let now = lock(buffers).look();
        if before.is_filling && now.filled >= before.filled {
            while lock(buffers).queue_batch() {}
        }
        if (now.is_filling || now.has_queue) && now.end != before.end {
            std::thread::sleep(WATCH);
        } else {
            wakeups.wait(patience);
        }
        before = now;
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::AsFd;
    use std::os::unix::fs::FileExt;
    use std::sync::atomic::Ordering::SeqCst;

    use rustix::fs::{MemfdFlags, memfd_create};

    use super::*;
    use crate::linux::{SharedMemory, page_size};

    const CAPACITY: usize = 4096;
    const RECORD_BYTES: usize = 16;

    /// Plays the kernel's part on a file with the layout of a BPF ring.
    struct Producer {
        file: File,
        positions: SharedMemory,
        /// Stands in for the ring's descriptor, and is never signalled.
        silent: StopHandle,
        written: u64,
    }

    impl Producer {
        fn new() -> Self {
            let file = File::from(memfd_create("ring", MemfdFlags::CLOEXEC).unwrap());
            file.set_len((2 * page_size() + 2 * CAPACITY) as u64).unwrap();
            let positions = SharedMemory::map(file.as_fd(), 0, 2 * page_size(), true).unwrap();
            Self { file, positions, silent: StopHandle::new().unwrap(), written: 0 }
        }

        fn drain(&self) -> Drain {
            let ring = Ring::new(self.file.as_fd(), CAPACITY).unwrap();
            Drain::start(ring, self.silent.wakeup(), WATCH).unwrap()
        }

        /// Each record holds its number. False if the ring is full.
        fn write(&mut self, header: u64) -> bool {
            let end = self.written * RECORD_BYTES as u64;
            if end - self.positions.word(0).load(SeqCst) == CAPACITY as u64 {
                return false;
            }
            let record = [header, self.written].map(u64::to_ne_bytes);
            let offset = 2 * page_size() + end as usize % CAPACITY;
            for copy in [offset, offset + CAPACITY] {
                self.file.write_all_at(record.as_flattened(), copy as u64).unwrap();
            }
            self.written += 1;
            self.positions.word(page_size()).store(end + RECORD_BYTES as u64, SeqCst);
            true
        }
    }

    fn take_all(drain: &Drain) -> Vec<u64> {
        let mut numbers = Vec::new();
        let mut batch = Vec::new();
        loop {
            drain.take(&mut batch);
            if batch.is_empty() {
                return numbers;
            }
            let words = batch.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
            numbers.extend(words.skip(1).step_by(2));
        }
    }

    #[test]
    fn a_reader_that_is_blocked_loses_nothing_until_the_queue_is_full() {
        let mut producer = Producer::new();
        let drain = producer.drain();
        // Nobody reads, so this ends only if the thread makes room.
        while lock(&drain.buffers).queued_bytes < RINGS_IN_QUEUE * CAPACITY {
            if !producer.write(8) {
                std::thread::sleep(WATCH);
            }
        }
        while producer.write(8) {}
        assert!(!lock(&drain.buffers).queue_batch());
        let held = producer.written as usize * RECORD_BYTES;
        assert!((5 * CAPACITY..=5 * CAPACITY + CAPACITY / 8).contains(&held), "{held}");
        assert_eq!(take_all(&drain), Vec::from_iter(0..producer.written));
    }

    #[test]
    fn nothing_overtakes_a_record_that_is_still_being_written() {
        let mut producer = Producer::new();
        let drain = producer.drain();
        for header in [8, 8, 8 | 1 << 31, 8] {
            producer.write(header);
        }
        assert_eq!(take_all(&drain), [0, 1]);
        let third = 2 * page_size() + 2 * RECORD_BYTES;
        producer.file.write_all_at(&8u64.to_ne_bytes(), third as u64).unwrap();
        assert_eq!(take_all(&drain), [2, 3]);
    }
}
