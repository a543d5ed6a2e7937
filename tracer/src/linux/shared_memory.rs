//! Mappings of the kernel's rings and arrays.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU64;

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// Memory shared with the kernel.
pub struct SharedMemory {
    start: *mut u8,
    length: usize,
}

// SAFETY: the memory is reached only through atomics, or where the kernel has finished writing.
unsafe impl Send for SharedMemory {}
// SAFETY: as above.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    pub fn map(fd: BorrowedFd, offset: usize, length: usize, writable: bool) -> io::Result<Self> {
        let protection =
            if writable { ProtFlags::READ | ProtFlags::WRITE } else { ProtFlags::READ };
        let anywhere = std::ptr::null_mut();
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start =
            unsafe { mmap(anywhere, length, protection, MapFlags::SHARED, fd, offset as u64) }?;
        Ok(Self { start: start.cast(), length })
    }

    #[inline]
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset + 8 <= self.length);
        // SAFETY: the word is aligned and inside the mapping, which outlives the reference.
        unsafe { AtomicU64::from_ptr(self.start.add(offset).cast()) }
    }

    /// # Safety
    /// The kernel must not write these bytes while the slice is in use.
    pub unsafe fn bytes(&self, offset: usize, length: usize) -> &[u8] {
        assert!(offset + length <= self.length);
        // SAFETY: the range is inside the mapping, and the caller promises that it is at rest.
        unsafe { std::slice::from_raw_parts(self.start.add(offset), length) }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: this is our own mapping, and no reference into it outlives `self`.
        let _ = unsafe { munmap(self.start.cast(), self.length) };
    }
}
