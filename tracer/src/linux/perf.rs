//! `perf_event_open(2)`.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

pub use aya_obj::generated::perf_event_attr as Attributes;

use super::{checked, new_fd};

pub const TYPE_SOFTWARE: u32 = 1;
pub const TYPE_TRACEPOINT: u32 = 2;
const FLAG_FD_CLOEXEC: u64 = 8;
const IOC_SET_BPF: u32 = 0x4004_2408;

pub fn attributes(event_type: u32, config: u64) -> Attributes {
    // SAFETY: the struct holds only integers.
    let mut attributes: Attributes = unsafe { std::mem::zeroed() };
    (attributes.type_, attributes.config) = (event_type, config);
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
