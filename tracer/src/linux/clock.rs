//! The clocks.

use crate::base::clock::ClockSample;

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The clock of the probes.
pub fn now_ns() -> u64 {
    read(libc::CLOCK_MONOTONIC)
}

/// The processor time that the calling thread has had.
pub fn thread_cpu_ns() -> u64 {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// How far the clock that counts from boot is ahead of that of the probes, rounded up.
pub fn suspended_ns() -> u64 {
    let before = now_ns();
    read(libc::CLOCK_BOOTTIME).saturating_sub(before)
}

#[cfg(target_arch = "x86_64")]
fn ticks() -> u64 {
    // SAFETY: reading the counter has no side effects.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
fn ticks() -> u64 {
    let ticks;
    // SAFETY: Linux lets user space read this counter.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
    ticks
}

/// The best of a few tries, since the thread may be preempted between two clocks.
pub fn sample() -> ClockSample {
    let try_once = || {
        let before = now_ns();
        let realtime_ns = read(libc::CLOCK_REALTIME);
        let ticks = ticks();
        let after = now_ns();
        (after - before, ClockSample { monotonic_ns: before.midpoint(after), realtime_ns, ticks })
    };
    let tries = std::iter::repeat_with(try_once).take(8);
    tries.min_by_key(|(spread_ns, _)| *spread_ns).expect("there are tries").1
}
