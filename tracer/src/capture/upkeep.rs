//! Looks after the tables that the probe programs fill: reports those that ran full, and frees
//! what belongs to threads and processes that are gone.

use std::sync::atomic::Ordering::Relaxed;

use npu_trace_common::slot_table::thread_of;
use npu_trace_common::{InProcess, RESIDENT_THREADS, counter};

use crate::linux::procfs::Task;
use crate::model::event::{GapKind, Metadata};
use crate::probes::{BpfMaps, host};

/// The counters of what the probes had to leave out, each with what that means for the user.
const FULL_TABLES: [(u32, &str); 5] = [
    (counter::STACKS_SKIPPED, "The ring was too full for some native stacks. Raise --ring-size."),
    (
        counter::THREADS_FULL,
        "The kernel's table of threads was full, so some calls were only counted.",
    ),
    (
        counter::OCTAVES_FULL,
        "The kernel's table of histograms was full, so some latencies are missing.",
    ),
    (
        counter::COMMUNICATORS_FULL,
        "The kernel's table of communicators was full, so some sizes are unknown.",
    ),
    (
        counter::PYTHON_THREAD_NOT_FOUND,
        "A process has more than 128 Python threads, so some calls have no Python caller.",
    ),
];

#[derive(Default)]
pub struct Upkeep {
    reported: [u64; FULL_TABLES.len()],
    /// The keys of the processes that are no longer traced.
    forgotten_keys: Vec<u64>,
}

impl Upkeep {
    pub fn new_gaps(&mut self, maps: &BpfMaps) -> Vec<Metadata> {
        let mut gaps = Vec::new();
        for (&(index, sentence), reported) in FULL_TABLES.iter().zip(&mut self.reported) {
            let count = maps.counter(index).load(Relaxed);
            if count > *reported {
                let added = (count - *reported) as usize;
                gaps.push(Metadata::gap(GapKind::Evicted, added, sentence.to_owned()));
                *reported = count;
            }
        }
        gaps
    }

    pub fn forget(&mut self, process_key: u64) {
        self.forgotten_keys.push(process_key);
    }

    /// A live thread's state must stay, since a program may be using it.
    pub fn sweep(&mut self, maps: &BpfMaps) {
        let forgotten = std::mem::take(&mut self.forgotten_keys);
        let resident = maps.counter(counter::RESIDENT_THREADS);
        if forgotten.is_empty() && resident.load(Relaxed) < RESIDENT_THREADS {
            return;
        }
        // In a PID namespace the probes know a thread by ids that our `/proc` may not have.
        let is_on_host = !host::is_in_pid_namespace();
        let is_gone = |InProcess { process, value: tid }| {
            if is_on_host {
                !Task(process as u32).path(format!("task/{tid}")).exists()
            } else {
                forgotten.contains(&process)
            }
        };
        for (index, key) in maps.threads.taken().filter(|&(_, key)| is_gone(thread_of(key))) {
            let is_resident = maps.threads.values.get(index).unwrap_or(0);
            if maps.threads.release(index, key) {
                resident.fetch_sub(is_resident, Relaxed);
            }
        }
        maps.rank_counts.for_each(|key, _| {
            if forgotten.contains(&key.process) {
                maps.rank_counts.remove(key);
            }
        });
    }
}
