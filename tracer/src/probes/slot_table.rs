//! The tracer's side of a table whose entries the probes claim.
//! See [`npu_trace_common::slot_table`].

use std::sync::atomic::Ordering;

use npu_trace_common::slot_table::{CLAIM, KEY_BITS};

use crate::linux::SharedMemory;
use crate::linux::bpf::{Map, Plain};

pub struct SlotTable<V> {
    pub owners: SharedMemory,
    pub count: u32,
    pub values: Map<u32, V>,
}

impl<V: Plain> SlotTable<V> {
    /// The entries in use, each with its key.
    pub fn taken(&self) -> impl Iterator<Item = (u32, u64)> {
        let key = |index| self.owners.word(index as usize * 8).load(Ordering::Acquire) & KEY_BITS;
        (0..self.count).map(move |index| (index, key(index))).filter(|&(_, key)| key != 0)
    }

    /// No program may be using the entry. False if its owner has given it up meanwhile.
    pub fn release(&self, index: u32, key: u64) -> bool {
        let without = |word: u64| (word & KEY_BITS == key).then(|| word - CLAIM - key);
        let word = self.owners.word(index as usize * 8);
        word.fetch_update(Ordering::SeqCst, Ordering::SeqCst, without).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use npu_trace_common::slot_table::*;
    use npu_trace_common::{InProcess, MAX_NAMESPACES, process_key};

    #[test]
    fn the_widest_keys_fit_and_come_back() {
        let widest = (1 << 22) - 1;
        let process = process_key(MAX_NAMESPACES - 1, widest);
        let thread = InProcess { process, value: widest.into() };
        assert!(thread_key(thread) <= KEY_BITS && thread_of(thread_key(thread)) == thread);
        assert_eq!(octave_of(octave_key(u32::MAX, 59)), (u32::MAX, 59));
    }

    #[test]
    fn consecutive_keys_fill_three_quarters_of_a_table() {
        let threads = (0..).map(|tid| thread_key(InProcess { process: 900, value: 900 + tid }));
        let octaves = (0..).map(|index| octave_key(index / 6, 5 + index % 6));
        let tables: [(Vec<_>, u32); 2] =
            [(threads.take(3072).collect(), 4096), (octaves.take(12288).collect(), 16384)];
        for (keys, size) in tables {
            let mut taken = rustc_hash::FxHashSet::default();
            for key in keys {
                assert!((0..TRIES).any(|attempt| taken.insert(candidate(key, attempt, size - 1))));
            }
        }
    }
}
