//! A set of descriptors to wait for.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

pub struct Epoll(OwnedFd);

impl Epoll {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(CreateFlags::CLOEXEC)?))
    }

    /// `events` are `EPOLL*` bits.
    pub fn add(&self, fd: BorrowedFd, events: i32) -> io::Result<()> {
        let events = EventFlags::from_bits_retain(events as u32);
        Ok(epoll::add(&self.0, fd, EventData::new_u64(0), events)?)
    }

    /// Returns on an event, on a signal, or after the timeout in whole milliseconds.
    pub fn wait(&self, timeout: Duration) {
        let timeout = Timespec::try_from(Duration::from_millis(timeout.as_millis() as u64)).ok();
        let _ = epoll::wait(&self.0, &mut [MaybeUninit::uninit()], timeout.as_ref());
    }
}
