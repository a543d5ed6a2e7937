//! Thin, safe wrappers of the system calls that the standard library and aya lack.

pub mod anchor;
pub mod bpf;
pub mod btf;
pub mod clock;
pub mod heap;
pub mod launch;
pub mod perf;
pub mod process;
pub mod procfs;
pub mod shield;
pub mod task_iterator;

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicU64;
use std::time::Duration;

pub fn checked(result: impl Into<i64>) -> io::Result<i64> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// # Safety
/// `result` must come from a call that returns a new descriptor or fails.
pub unsafe fn new_fd(result: impl Into<i64>) -> io::Result<OwnedFd> {
    // SAFETY: the caller promises that nothing else owns the descriptor.
    checked(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

pub fn page_size() -> usize {
    // SAFETY: `sysconf` takes no pointers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub fn cpu_count() -> usize {
    // SAFETY: as above.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF).max(1) as usize }
}

/// Waits for any of the descriptors, and says which are readable.
pub fn wait_readable(fds: &[RawFd], timeout: Duration) -> Vec<bool> {
    let entry = |&fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    let mut entries: Vec<_> = fds.iter().map(entry).collect();
    // SAFETY: the pointer and the count describe `entries`.
    unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, timeout.as_millis() as i32) };
    entries.iter().map(|entry| entry.revents != 0).collect()
}

pub struct Epoll(OwnedFd);

impl Epoll {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointers and returns a new descriptor.
        unsafe { new_fd(libc::epoll_create1(libc::EPOLL_CLOEXEC)) }.map(Self)
    }

    pub fn add(&self, fd: BorrowedFd, events: i32) -> io::Result<()> {
        let mut interest = libc::epoll_event { events: events as u32, u64: 0 };
        let (set, fd) = (self.0.as_raw_fd(), fd.as_raw_fd());
        // SAFETY: `interest` is a valid struct.
        checked(unsafe { libc::epoll_ctl(set, libc::EPOLL_CTL_ADD, fd, &mut interest) }).map(drop)
    }

    pub fn wait(&self, timeout: Duration) {
        let mut event = libc::epoll_event { events: 0, u64: 0 };
        // SAFETY: there is room for the one event that is asked for.
        unsafe { libc::epoll_wait(self.0.as_raw_fd(), &mut event, 1, timeout.as_millis() as i32) };
    }

    /// The set forgets a file once nobody has it open, a forked child included.
    pub fn is_empty(&self) -> bool {
        let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", self.0.as_raw_fd()));
        info.is_ok_and(|info| !info.contains("tfd:"))
    }
}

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
        let protection = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
        let (anywhere, fd) = (std::ptr::null_mut(), fd.as_raw_fd());
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        match unsafe { libc::mmap(anywhere, length, protection, libc::MAP_SHARED, fd, offset as _) }
        {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start: start.cast(), length }),
        }
    }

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
        unsafe { libc::munmap(self.start.cast(), self.length) };
    }
}
