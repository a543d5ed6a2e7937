//! The pool of signals, and the work that is using them.
//!
//! All of it starts as zeroes, so it takes no room in the file and none in memory until it is used.

use crate::copies::RecentTimes;
use crate::queues::Wrapped;
use crate::report;
use crate::runtime::{Runtime, SUCCESS};
use crate::sys::Mutex;

const MAX_SLOTS: usize = 1 << 17;
pub const MAX_QUEUES: usize = 1024;
/// Where a signal has the raw time at which its packet started.
const START_STAMP: u64 = 32;

/// A slot's position plus one, or zero for none.
pub type Link = usize;

#[derive(Clone, Copy)]
pub struct Slot {
    pub signal: u64,
    /// Zero once the work has been reported.
    pub token: u64,
    /// For a dispatch.
    pub agent: u64,
    /// For a copy: the application's signal.
    pub original: u64,
    /// Its queue reports it, together with what was measured.
    pub is_measured: bool,
    /// Which of the counters it has.
    pub pass: usize,
    pub next: Link,
}

pub struct State {
    slots: [Slot; MAX_SLOTS],
    used: usize,
    free: Link,
    last_token: u64,
    pub queues: [Wrapped; MAX_QUEUES],
    pub recent_times: RecentTimes,
    pub profiles_copies: bool,
}

// SAFETY: the state holds only integers and booleans.
pub static STATE: Mutex<State> = Mutex::new(unsafe { core::mem::zeroed() });

impl State {
    pub fn slot(&mut self, link: Link) -> Option<&mut Slot> {
        self.slots.get_mut(link.checked_sub(1)?)
    }

    /// A slot whose signal has the value one.
    pub fn take(&mut self, runtime: &Runtime, agent: u64, original: u64) -> Option<(Link, Slot)> {
        if self.free == 0 {
            let slot = self.slots.get_mut(self.used)?;
            (slot.signal, slot.next) = (runtime.new_signal(1)?, 0);
            self.used = self.used.wrapping_add(1);
            self.free = self.used;
        }
        self.last_token = self.last_token.wrapping_add(1);
        let (link, token) = (self.free, self.last_token);
        let slot = self.slot(link)?;
        let (signal, next) = (slot.signal, slot.next);
        let taken = Slot { signal, token, agent, original, is_measured: false, pass: 0, next: 0 };
        (*slot, self.free) = (taken, next);
        (runtime.store_silently)(signal, 1);
        // SAFETY: a signal's handle is the address of its struct, and no device is using this one.
        unsafe { start_stamp(signal).write_volatile(0) };
        Some((link, taken))
    }

    pub fn give_back(&mut self, link: Link) {
        let free = self.free;
        if let Some(slot) = self.slot(link) {
            (slot.token, slot.next) = (0, free);
            self.free = link;
        }
    }

    pub fn report_finished(&mut self, runtime: &Runtime) {
        for slot in self.slots.iter_mut().take(self.used) {
            if slot.token != 0 && !slot.is_measured && slot.has_finished(runtime) {
                slot.report(runtime);
            }
        }
    }

    /// The runtime is shutting down, and may be started again.
    pub fn reset(&mut self, runtime: &Runtime) {
        for slot in self.slots.iter_mut().take(self.used) {
            if core::mem::take(&mut slot.token) == 0 {
                (runtime.destroy_signal)(slot.signal);
            }
        }
        (self.used, self.free, self.profiles_copies) = (0, 0, false);
        self.queues.iter_mut().for_each(Wrapped::clear);
        self.recent_times.clear();
    }
}

impl Slot {
    pub fn has_finished(&self, runtime: &Runtime) -> bool {
        (runtime.load)(self.signal) < 1
    }

    /// In the runtime's ticks.
    pub fn times(&self, runtime: &Runtime) -> Option<[u64; 2]> {
        let mut ticks = [0; 2];
        let status = if self.original != 0 {
            (runtime.copy_times)(self.signal, &mut ticks)
        // SAFETY: as in `take`. An application can switch a queue's time stamps off.
        } else if unsafe { start_stamp(self.signal).read_volatile() } != 0 {
            (runtime.dispatch_times)(self.agent, self.signal, &mut ticks)
        } else {
            return None;
        };
        (status == SUCCESS).then_some(ticks)
    }

    /// Does nothing the second time.
    pub fn report(&mut self, runtime: &Runtime) {
        let token = core::mem::take(&mut self.token);
        if token != 0 {
            let [start, end] = self.times(runtime).map_or([0; 2], |it| runtime.to_monotonic(it));
            report::npu_trace_hsa_done(token, start, end);
        }
    }
}

fn start_stamp(signal: u64) -> *mut u64 {
    signal.wrapping_add(START_STAMP) as _
}
