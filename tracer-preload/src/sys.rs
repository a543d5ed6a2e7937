//! The little that is needed of the C library.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char};

unsafe extern "C" {
    pub safe fn abort() -> !;
    pub safe fn atexit(function: extern "C" fn()) -> i32;
    pub safe fn getpid() -> i32;
    pub safe fn usleep(microseconds: u32) -> i32;
    safe fn clock_gettime(clock: i32, time: &mut [i64; 2]) -> i32;
    fn getenv(name: *const c_char) -> *const c_char;
    fn write(file: i32, bytes: *const u8, length: usize) -> isize;
    fn pthread_mutex_lock(mutex: *mut [u64; 8]) -> i32;
    fn pthread_mutex_unlock(mutex: *mut [u64; 8]) -> i32;
}

pub fn say(line: &str) {
    // SAFETY: the pointer and the length are those of one string.
    unsafe { write(2, line.as_ptr(), line.len()) };
}

pub fn is_switched_on(variable: &CStr) -> bool {
    // SAFETY: the name is a C string, and so is a result that is not null.
    unsafe { getenv(variable.as_ptr()).as_ref().is_some_and(|&first| first as u8 == b'1') }
}

/// How far `CLOCK_BOOTTIME` is ahead of `CLOCK_MONOTONIC`: exactly zero without a suspend.
pub fn suspended_ns() -> u64 {
    const MONOTONIC: i32 = 1;
    const BOOTTIME: i32 = 7;
    let now = |clock| {
        let mut time = [0; 2];
        clock_gettime(clock, &mut time);
        let [seconds, nanoseconds] = time;
        seconds.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds)
    };
    // Each reading is too low by the time between its two calls.
    let reading = || now(BOOTTIME).wrapping_sub(now(MONOTONIC));
    reading().max(reading()).max(0) as u64
}

pub struct Mutex<T> {
    /// All zeroes is an unlocked `pthread_mutex_t`, and none is larger than this.
    lock: UnsafeCell<[u64; 8]>,
    value: UnsafeCell<T>,
}

// SAFETY: the value is only reached with the lock held.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self { lock: UnsafeCell::new([0; 8]), value: UnsafeCell::new(value) }
    }

    pub fn with<R>(&'static self, action: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the lock never moves, and while it is held nobody else has the value.
        unsafe {
            pthread_mutex_lock(self.lock.get());
            let result = action(&mut *self.value.get());
            pthread_mutex_unlock(self.lock.get());
            result
        }
    }
}
