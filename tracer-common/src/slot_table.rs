//! Tables that are plain arrays, since the kernel's hash maps cost more than all else in a probe.
//!
//! Each entry has an owner word: its key in the low bits, and above them the number of programs
//! that hold it or are trying to. A key lives in one of a few entries that depend on it alone.

use crate::InProcess;

/// One claim in an owner word.
pub const CLAIM: u64 = 1 << 50;
pub const KEY_BITS: u64 = CLAIM - 1;
/// Set in every key, so that none is zero.
const USED: u64 = CLAIM >> 1;
/// A table that is three quarters full turns away one key in ten thousand.
pub const TRIES: u32 = 32;
/// Linux has no process or thread ids wider than this.
const ID_BITS: u32 = 22;
const ID_MASK: u64 = (1 << ID_BITS) - 1;

/// Spreads a value over all the high bits.
#[inline(always)]
pub const fn scramble(value: u64) -> u64 {
    value.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The index at which a key may live. `mask` is one less than the size of the table, which is a
/// power of two.
#[inline(always)]
pub const fn candidate(key: u64, attempt: u32, mask: u32) -> u32 {
    // After one round, consecutive keys would still lie in runs that no step gets out of.
    let hash = scramble(scramble(key) ^ (scramble(key) >> 32));
    let step = (hash >> 24) as u32 | 1;
    ((hash >> 44) as u32).wrapping_add(step.wrapping_mul(attempt)) & mask
}

#[inline(always)]
pub const fn thread_key(thread: InProcess) -> u64 {
    let namespace = thread.process >> 32;
    let pid = thread.process & ID_MASK;
    USED | namespace << (2 * ID_BITS) | pid << ID_BITS | thread.value
}

pub const fn thread_of(key: u64) -> InProcess {
    let namespace = (key & !USED) >> (2 * ID_BITS);
    let pid = key >> ID_BITS & ID_MASK;
    InProcess { process: crate::process_key(namespace as u32, pid as u32), value: key & ID_MASK }
}

#[inline(always)]
pub const fn octave_key(slot: u32, octave: u32) -> u64 {
    USED | (slot as u64) << 6 | octave as u64
}

/// The slot and the octave.
pub const fn octave_of(key: u64) -> (u32, u32) {
    ((key >> 6) as u32, key as u32 & 63)
}
