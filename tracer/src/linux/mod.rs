//! Thin, safe wrappers of the system calls that the standard library and aya lack.
//!
//! They use rustix where it has the call, and libc for bpf, perf, fork, clone and signal masks.
//! The clocks and the page size come from libc too. Before Linux 6.4, rustix learns of them from
//! `/proc/self/auxv`, which a binary with file capabilities may not read.

pub mod anchor;
pub mod bpf;
pub mod btf;
pub mod clock;
mod epoll;
pub mod files;
pub mod heap;
pub mod launch;
pub mod perf;
pub mod process;
pub mod procfs;
mod shared_memory;
pub mod shield;
pub mod task_iterator;

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

pub use epoll::Epoll;
pub use shared_memory::SharedMemory;

/// The result of a libc call that fails with a negative number and `errno`.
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

/// Counts those that are offline too.
pub fn cpu_count() -> usize {
    // SAFETY: `sysconf` takes no pointers.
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
