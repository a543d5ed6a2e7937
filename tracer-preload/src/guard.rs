//! Keeps the hardware's ring from filling, which an intercept queue before ROCm 6.0 does not survive.
//!
//! The application sees a ring that is always empty, and the hardware's read index is out of reach.
//! So empty barriers at a fixed interval count down a signal, which tells how far the device is.

use crate::runtime::Runtime;
use crate::sys;

const START: i64 = 1 << 62;

#[derive(Clone, Copy)]
pub struct Guard {
    /// Zero where no guard is needed.
    pub signal: u64,
    interval: u64,
    /// The packets that may be in the ring. The rest is for a read index that lags.
    room: u64,
    written: u64,
    next_checkpoint: u64,
}

impl Guard {
    pub const NONE: Self = Self { signal: 0, interval: 0, room: 0, written: 0, next_checkpoint: 0 };

    pub fn new(runtime: &Runtime, size: u32) -> Option<Self> {
        if !runtime.needs_guard {
            return Some(Self::NONE);
        }
        let interval = u64::from(size / 8).max(4);
        let room = u64::from(size).checked_sub(interval).filter(|room| room / 3 >= interval)?;
        let signal = runtime.new_signal(START)?;
        Some(Self { signal, interval, room, written: 0, next_checkpoint: interval })
    }

    /// Counts packets that are about to be written, and says whether a checkpoint must follow them.
    pub fn count(&mut self, packets: u64) -> bool {
        self.written = self.written.wrapping_add(packets);
        let is_due = self.signal != 0 && self.written >= self.next_checkpoint;
        if is_due {
            self.written = self.written.wrapping_add(1);
            self.next_checkpoint = self.next_checkpoint.wrapping_add(self.interval);
        }
        is_due
    }

    /// Returns once all the counted packets fit.
    pub fn wait_for_room(&self, runtime: &Runtime) {
        let passed = || START.wrapping_sub((runtime.load)(self.signal)) as u64;
        let in_ring = || self.written.saturating_sub(passed().wrapping_mul(self.interval));
        while self.signal != 0 && in_ring() > self.room {
            sys::usleep(20);
        }
    }
}
