//! Finding, claiming and releasing an entry of a table. See [`npu_trace_common::slot_table`].

use aya_ebpf::maps::Array;
use npu_trace_common::slot_table::{CLAIM, KEY_BITS, TRIES, candidate};

use crate::shared::Shared;

/// Past the end of every table.
const NOWHERE: u32 = u32::MAX;

/// The owner words of one table.
pub trait Owners {
    fn words() -> &'static Array<Shared>;
    /// One less than their number.
    fn mask() -> u32;
}

#[inline(always)]
fn holds<O: Owners>(index: u32, key: u64) -> bool {
    O::words().get(index).is_some_and(|word| word.load() & KEY_BITS == key)
}

#[inline(always)]
pub fn find<O: Owners>(key: u64) -> u32 {
    let first = candidate(key, 0, O::mask());
    if holds::<O>(first, key) { first } else { find_further::<O>(key) }
}

#[inline(never)]
fn find_further<O: Owners>(key: u64) -> u32 {
    for attempt in 1..TRIES {
        let index = candidate(key, attempt, O::mask());
        if holds::<O>(index, key) {
            return index;
        }
    }
    NOWHERE
}

/// Linux 5.10 has no compare-and-swap. So each contender adds a claim, and one that then finds
/// itself alone has won.
#[inline(never)]
pub fn claim<O: Owners>(key: u64) -> u32 {
    for attempt in 0..TRIES {
        let index = candidate(key, attempt, O::mask());
        let Some(word) = O::words().get(index) else { break };
        if word.load() == 0 {
            word.add(CLAIM);
            if word.load() == CLAIM {
                word.add(key);
                return index;
            }
            word.add(CLAIM.wrapping_neg());
        }
    }
    NOWHERE
}

#[inline(always)]
pub fn release<O: Owners>(index: u32, key: u64) {
    if let Some(word) = O::words().get(index) {
        word.add((CLAIM + key).wrapping_neg());
    }
}
