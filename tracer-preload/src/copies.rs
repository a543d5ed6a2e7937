//! Gives asynchronous copies signals of our own, and passes their end on to the application's.

use crate::report;
use crate::runtime::{ERROR, Runtime, SUCCESS, Status};
use crate::state::{Link, STATE};

pub type Plain = extern "C" fn(usize, u64, usize, u64, usize, u32, usize, u64) -> Status;
pub type OnEngine =
    extern "C" fn(usize, u64, usize, u64, usize, u32, usize, u64, u32, bool) -> Status;
pub type Rectangle =
    extern "C" fn(usize, usize, usize, usize, usize, u64, u32, u32, usize, u64) -> Status;

const RECENT: usize = 1024;

/// The application may ask its signal for the times that the device wrote into ours.
pub struct RecentTimes([(u64, [u64; 2]); RECENT]);

impl RecentTimes {
    fn place(&mut self, signal: u64) -> Option<&mut (u64, [u64; 2])> {
        self.0.get_mut((signal >> 7) as usize % RECENT)
    }

    fn get(&mut self, signal: u64) -> Option<[u64; 2]> {
        self.place(signal).filter(|(owner, _)| *owner == signal && signal != 0).map(|it| it.1)
    }

    fn forget(&mut self, signal: u64) {
        if let Some((owner, _)) = self.place(signal).filter(|(owner, _)| *owner == signal) {
            *owner = 0;
        }
    }

    pub fn clear(&mut self) {
        self.0.fill((0, [0; 2]));
    }
}

pub extern "C" fn times(signal: u64, output: *mut [u64; 2]) -> Status {
    match STATE.with(|state| state.recent_times.get(signal)).filter(|_| !output.is_null()) {
        // SAFETY: the caller gave this pointer for the two times.
        Some(times) => unsafe {
            output.write(times);
            SUCCESS
        },
        None => Runtime::saved().map_or(ERROR, |runtime| (runtime.copy_times)(signal, output)),
    }
}

#[rustfmt::skip]
pub extern "C" fn plain(
    dst: usize, to: u64, src: usize, from: u64, bytes: usize, count: u32, after: usize, signal: u64,
) -> Status {
    timed(Some([from, to]), signal, |it, signal| (it.copy)(dst, to, src, from, bytes, count, after, signal))
}

#[rustfmt::skip]
pub extern "C" fn on_engine(
    dst: usize, to: u64, src: usize, from: u64, bytes: usize, count: u32, after: usize, signal: u64,
    engine: u32, forced: bool,
) -> Status {
    timed(Some([from, to]), signal, |it, signal| match it.copy_on_engine {
        Some(copy) => copy(dst, to, src, from, bytes, count, after, signal, engine, forced),
        None => ERROR,
    })
}

/// Not timed, since it does not name the agents at its two ends.
#[rustfmt::skip]
pub extern "C" fn rectangle(
    dst: usize, dst_at: usize, src: usize, src_at: usize, range: usize, agent: u64, way: u32,
    count: u32, after: usize, signal: u64,
) -> Status {
    timed(None, signal, |it, signal| {
        (it.copy_rectangle)(dst, dst_at, src, src_at, range, agent, way, count, after, signal)
    })
}

fn timed(
    agents: Option<[u64; 2]>,
    original: u64,
    copy: impl FnOnce(&Runtime, u64) -> Status,
) -> Status {
    let Some(runtime) = Runtime::saved() else { return ERROR };
    let agents =
        agents.filter(|_| original != 0 && report::is_traced() && Runtime::get().is_some());
    let (taken, is_first) = STATE.with(|state| {
        state.recent_times.forget(original);
        let taken = agents.and_then(|agents| Some((state.take(runtime, 0, original)?, agents)));
        (taken, taken.is_some() && !state.profiles_copies)
    });
    let Some(((link, slot), [from, to])) = taken else { return copy(runtime, original) };
    if is_first && (runtime.profile_copies)(true) == SUCCESS {
        STATE.with(|state| state.profiles_copies = true);
    }
    report::npu_trace_hsa_copy(slot.token, runtime.device_of(from), runtime.device_of(to));
    // The handler comes first: once the copy is under way, only it can wake the application.
    if !runtime.watch(slot.signal, on_copied, link) {
        report::npu_trace_hsa_done(slot.token, 0, 0);
        STATE.with(|state| state.give_back(link));
        return copy(runtime, original);
    }
    let status = copy(runtime, slot.signal);
    if status != SUCCESS {
        STATE.with(|state| state.slot(link).map(|slot| slot.original = 0));
        (runtime.store)(slot.signal, 0);
    }
    status
}

extern "C" fn on_copied(value: i64, link: Link) -> bool {
    let Some(runtime) = Runtime::get() else { return false };
    let original = STATE.with(|state| {
        let slot = state.slot(link)?;
        let (original, times) = (slot.original, slot.times(runtime));
        slot.report(runtime);
        state.give_back(link);
        if let Some((place, times)) = state.recent_times.place(original).zip(times) {
            *place = (original, times);
        }
        (original != 0).then_some(original)
    });
    match original {
        // A negative value is how a copy fails.
        Some(signal) if value < 0 => (runtime.store)(signal, value),
        Some(signal) => (runtime.subtract)(signal, 1),
        None => {}
    }
    false
}
