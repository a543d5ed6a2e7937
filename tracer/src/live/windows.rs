//! Turns what the budget's windows saw into estimates of the calls between them.

use rustc_hash::FxHashMap;

use crate::attach::Sample;
use crate::event::{Hit, ProcessId, SampledCalls, Window};

const MAX_ENTRIES: usize = 16384;
/// A thread is taken to run at least this much of its own code, whatever the costs add up to.
const LEAST_OWN_SHARE: f64 = 0.1;

#[derive(Default)]
pub struct Windows {
    waiting: Vec<Sample>,
    /// The time and thread of the latest entries, for processes that have been sampled.
    entries: FxHashMap<ProcessId, Vec<(u64, u32)>>,
}

impl Windows {
    pub fn add(&mut self, sample: Sample) {
        self.entries.entry(sample.process).or_default();
        self.waiting.push(sample);
    }

    pub fn note(&mut self, process: ProcessId, hit: &Hit) {
        if let Some(entries) = self.entries.get_mut(&process).filter(|_| !hit.is_exit) {
            if entries.len() == MAX_ENTRIES {
                entries.drain(..MAX_ENTRIES / 2);
            }
            entries.push((hit.time_ns, hit.tid));
        }
    }

    pub fn are_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn forget(&mut self, process: ProcessId) {
        self.entries.remove(&process);
        self.waiting.retain(|sample| sample.process != process);
    }

    /// A window that had closed by then.
    pub fn take(&mut self, time_ns: u64) -> Option<Window> {
        let index = self.waiting.iter().position(|sample| sample.end_ns <= time_ns)?;
        let sample = self.waiting.remove(index);
        let mut threads = FxHashMap::<u32, f64>::default();
        let entries = self.entries.entry(sample.process).or_default();
        for (time_ns, tid) in entries.extract_if(.., |(time_ns, _)| *time_ns <= sample.end_ns) {
            *threads.entry(tid).or_default() += f64::from(time_ns >= sample.start_ns);
        }
        let on_ns = (sample.end_ns - sample.start_ns).max(1) as f64;
        let rate = speed_up(threads.into_values().collect(), sample.cost_ns / on_ns) / on_ns;
        let calls = sample.slots.iter().map(|it| SampledCalls {
            slot: it.slot,
            seen: it.calls,
            missed: (it.calls as f64 * rate * it.off_ns as f64).round() as u64,
        });
        Some(Window { process: sample.process, end_ns: sample.end_ns, calls: calls.collect() })
    }
}

/// Probes slow a thread down, so it makes its calls this many times faster without them.
fn speed_up(calls_by_thread: Vec<f64>, load: f64) -> f64 {
    let total: f64 = calls_by_thread.iter().sum();
    let of_thread = |share: f64| share / (1.0 - load * share).max(LEAST_OWN_SHARE);
    if total == 0.0 { 1.0 } else { calls_by_thread.iter().map(|it| of_thread(it / total)).sum() }
}

#[test]
fn the_cost_is_shared_between_the_threads_that_called() {
    assert_eq!(speed_up(vec![100.0], 0.5), 2.0);
    assert_eq!(speed_up(vec![50.0, 50.0], 1.0), 2.0);
    assert_eq!(speed_up(vec![], 0.5), 1.0);
}
