//! What a job that hangs is waiting for, from observations of its threads on any number of hosts.

pub mod job;
#[cfg(test)]
mod tests;
mod verdict;
pub mod words;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::analyzer::{Analyzer, Context, End};
use crate::model::snapshot::{Hang, Observation, Process, SCHEMA, Snapshot, Thread};
use crate::model::summary::Summary;
use crate::recording::merge::Source;

/// Processes, threads and notes together. A job of 100,000 ranks with 40 threads each fits.
const MAX_OBSERVATIONS: usize = 1 << 22;

/// Containers on one host may have the same name and the same PIDs, so the rank counts too.
#[derive(PartialEq, Eq, Hash)]
struct ProcessKey {
    host: String,
    pid: u32,
    rank: Option<u32>,
}

struct WatchedProcess {
    process: Process,
    threads: Vec<Thread>,
}

/// Keeps the latest watch of each process, and judges them together.
#[derive(Default)]
pub struct Hangs {
    observations: usize,
    /// By the number of the observation that began each watch, which is the order of the output.
    watches: BTreeMap<usize, WatchedProcess>,
    latest_watch: FxHashMap<ProcessKey, usize>,
    notes: BTreeSet<String>,
    /// Observations beyond the limit, and threads that came without a process.
    dropped: u64,
}

impl Analyzer for Hangs {
    fn observed(&mut self, observation: &Observation, _source: &Source) {
        if self.observations == MAX_OBSERVATIONS {
            self.dropped += 1;
            return;
        }
        self.observations += 1;
        match observation {
            Observation::Process(process) => self.begin_watch(process),
            Observation::Thread(thread) => self.add_thread(thread),
            Observation::Note { sentence } => _ = self.notes.insert(sentence.clone()),
        }
    }

    /// An observation describes a time that is over, and stays true after an exec or an exit.
    fn program_ended(&mut self, _end: End, _context: &mut Context) {}

    fn evictions(&self) -> u64 {
        self.dropped
    }

    fn conclude(&self, summary: &mut Summary) {
        summary.hang = (self.observations > 0).then(|| self.hang());
    }
}

/// What to say where no process was found to observe, and the summary therefore has no `hang`.
pub fn without_observations() -> Hang {
    Hangs::default().hang()
}

impl Hangs {
    fn begin_watch(&mut self, process: &Process) {
        let key = ProcessKey { host: process.host.clone(), pid: process.pid, rank: process.rank };
        if let Some(earlier) = self.latest_watch.insert(key, self.observations) {
            self.watches.remove(&earlier);
        }
        let watch = WatchedProcess { process: process.clone(), threads: Vec::new() };
        self.watches.insert(self.observations, watch);
    }

    fn add_thread(&mut self, thread: &Thread) {
        let key = ProcessKey { host: thread.host.clone(), pid: thread.pid, rank: thread.rank };
        match self.latest_watch.get(&key).and_then(|number| self.watches.get_mut(number)) {
            Some(watch) => watch.threads.push(thread.clone()),
            None => self.dropped += 1,
        }
    }

    fn hang(&self) -> Hang {
        let mut notes: Vec<_> = self.notes.iter().cloned().collect();
        if self.dropped > 0 {
            notes.push(format!(
                "Left out for lack of room, or of their process: {} of the observations.",
                self.dropped
            ));
        }
        let snapshot = Snapshot {
            schema: SCHEMA,
            processes: self.watches.values().map(|watch| watch.process.clone()).collect(),
            threads: self.watches.values().flat_map(|watch| &watch.threads).cloned().collect(),
            notes,
        };
        Hang { verdict: verdict::judge(&snapshot), snapshot }
    }
}
