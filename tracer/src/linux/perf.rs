//! `perf_event_open(2)`, and the ring through which an event delivers its records.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering;

pub use aya_obj::generated::perf_event_attr as Attributes;

use super::{SharedMemory, checked, new_fd, page_size};
use crate::base::bytes::little_endian;

pub const TYPE_SOFTWARE: u32 = 1;
pub const TYPE_TRACEPOINT: u32 = 2;
const FLAG_FD_CLOEXEC: u64 = 8;
const IOC_SET_BPF: u32 = 0x4004_2408;

pub fn attributes(event_type: u32, config: u64) -> Attributes {
    // SAFETY: the struct holds only integers.
    let mut attributes: Attributes = unsafe { std::mem::zeroed() };
    attributes.type_ = event_type;
    attributes.config = config;
    attributes.size = size_of::<Attributes>() as u32;
    attributes
}

/// -1 stands for any thread, or any CPU.
pub fn open(attributes: &mut Attributes, tid: i32, cpu: i32) -> io::Result<OwnedFd> {
    // SAFETY: the attributes carry their own size, and the call returns a new descriptor.
    unsafe {
        new_fd(libc::syscall(libc::SYS_perf_event_open, attributes, tid, cpu, -1, FLAG_FD_CLOEXEC))
    }
}

pub fn set_program(event: BorrowedFd, program: BorrowedFd) -> io::Result<()> {
    // SAFETY: this request takes a descriptor, not a pointer.
    checked(unsafe { libc::ioctl(event.as_raw_fd(), IOC_SET_BPF as _, program.as_raw_fd()) })
        .map(drop)
}

/// An event with its ring of records. Its descriptor is readable when the kernel signals records.
pub struct Ring {
    event: OwnedFd,
    /// A page of control fields, and then the records.
    memory: SharedMemory,
    data_bytes: usize,
}

impl Ring {
    /// Where the control page says how much the kernel has written, and how much we have read.
    const HEAD: usize = 1024;
    const TAIL: usize = 1032;

    /// `data_bytes` is a power of two. A ring is at least one page long.
    pub fn map(event: OwnedFd, data_bytes: usize) -> io::Result<Self> {
        let data_bytes = data_bytes.max(page_size());
        // With a writable mapping, the kernel drops new records rather than overwrite unread ones.
        let memory = SharedMemory::map(event.as_fd(), 0, page_size() + data_bytes, true)?;
        Ok(Self { event, memory, data_bytes })
    }

    /// Copies out the records that have arrived, and gives their room back to the kernel.
    pub fn take(&mut self) -> Records {
        let head = self.memory.word(Self::HEAD).load(Ordering::Acquire);
        let tail = self.memory.word(Self::TAIL).load(Ordering::Relaxed);
        let start = tail as usize % self.data_bytes;
        let length = (head - tail) as usize;
        let before_wrap = length.min(self.data_bytes - start);
        // SAFETY: the kernel does not write between the tail and the head, and only we move the tail.
        let parts = unsafe {
            [
                self.memory.bytes(page_size() + start, before_wrap),
                self.memory.bytes(page_size(), length - before_wrap),
            ]
        };
        let records = Records(parts.concat());
        self.memory.word(Self::TAIL).store(head, Ordering::Release);
        records
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

/// What was taken from a ring.
pub struct Records(Vec<u8>);

pub struct Record<'a> {
    /// A `PERF_RECORD_*` number.
    pub kind: u32,
    /// `PERF_RECORD_MISC_*` flags.
    pub misc: u16,
    /// The whole record, with its header of eight bytes.
    pub bytes: &'a [u8],
}

impl Records {
    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        const HEADER_BYTES: u64 = 8;
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let size = little_endian(rest, 6, 2).filter(|&size| size >= HEADER_BYTES)?;
            let bytes = rest.split_off(..size as usize)?;
            let kind = little_endian(bytes, 0, 4)? as u32;
            let misc = little_endian(bytes, 4, 2)? as u16;
            Some(Record { kind, misc, bytes })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    use super::*;

    /// A file in memory plays the kernel's part, so that records wrap at every possible place.
    #[test]
    fn records_come_out_whole_and_in_order_wherever_the_ring_wraps() {
        let page = page_size() as u64;
        let kernel =
            File::from(rustix::fs::memfd_create("ring", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
        kernel.set_len(2 * page).unwrap();
        let mut ring = Ring::map(kernel.try_clone().unwrap().into(), 1).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut head = 0;
        for _ in 0..500 {
            let mut written = Vec::new();
            for _ in 0..random.usize(..8) {
                let kind = random.u32(..);
                let misc = random.u16(..);
                let size = 8 * random.u16(1..40);
                let mut bytes =
                    [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &size.to_le_bytes()].concat();
                bytes.resize_with(size.into(), || random.u8(..));
                for word in bytes.chunks(8) {
                    kernel.write_all_at(word, page + head % page).unwrap();
                    head += 8;
                }
                written.push((kind, misc, bytes));
            }
            kernel.write_all_at(&head.to_ne_bytes(), 1024).unwrap();

            let records = ring.take();
            let read =
                records.iter().map(|record| (record.kind, record.misc, record.bytes.to_vec()));
            assert_eq!(read.collect::<Vec<_>>(), written);
            let mut tail = [0; 8];
            kernel.read_exact_at(&mut tail, 1032).unwrap();
            assert_eq!(u64::from_ne_bytes(tail), head);
        }
    }
}
