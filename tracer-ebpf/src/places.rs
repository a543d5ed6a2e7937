//! Finding, claiming and releasing a place in a table. See [`npu_trace_common::places`].

use aya_ebpf::maps::Array;
use npu_trace_common::places::{CLAIM, KEY_BITS, TRIES, candidate};

use crate::{maps, totals};

/// Past the end of every table.
const NOWHERE: u32 = u32::MAX;

/// The owner words of one table.
pub trait Owners {
    fn words() -> &'static Array<u64>;
    /// One less than their number.
    fn mask() -> u32;
}

#[inline(always)]
fn read(word: &u64) -> u64 {
    // SAFETY: a reference is valid for reads. Volatile, because other programs change the word.
    unsafe { core::ptr::read_volatile(word) }
}

#[inline(always)]
fn holds<O: Owners>(place: u32, key: u64) -> bool {
    maps::element(O::words(), place).is_some_and(|word| read(word) & KEY_BITS == key)
}

#[inline(always)]
pub fn find<O: Owners>(key: u64) -> u32 {
    let first = candidate(key, 0, O::mask());
    if holds::<O>(first, key) { first } else { find_further::<O>(key) }
}

#[inline(never)]
fn find_further<O: Owners>(key: u64) -> u32 {
    for attempt in 1..TRIES {
        let place = candidate(key, attempt, O::mask());
        if holds::<O>(place, key) {
            return place;
        }
    }
    NOWHERE
}

/// Linux 5.10 has no compare-and-swap. So each contender adds a claim, and one that then finds
/// itself alone has won.
#[inline(never)]
pub fn claim<O: Owners>(key: u64) -> u32 {
    for attempt in 0..TRIES {
        let place = candidate(key, attempt, O::mask());
        let Some(word) = maps::element(O::words(), place) else { break };
        if read(word) == 0 {
            totals::add(word, CLAIM);
            if read(word) == CLAIM {
                totals::add(word, key);
                return place;
            }
            totals::add(word, CLAIM.wrapping_neg());
        }
    }
    NOWHERE
}

#[inline(always)]
pub fn release<O: Owners>(place: u32, key: u64) {
    if let Some(word) = maps::element(O::words(), place) {
        totals::add(word, (CLAIM + key).wrapping_neg());
    }
}
