//! Turns what the budget's windows saw into estimates of the calls between them.

use rustc_hash::FxHashMap;

use crate::model::event::{ProbeEvent, ProcessId, SampleWindow, SampledCalls};
use crate::probes::Sample;

const MAX_ENTRIES: usize = 16384;
/// The tracer runs at both ends of a window, and may displace a caller. Rates leave those out.
const EDGE_NS: u64 = 250_000;
/// Threads that call at once pass the totals between their caches, which makes each call dearer.
const CONTENDED: f64 = 1.08;
/// A thread is taken to run at least this much of its own code, whatever the costs add up to.
const LEAST_OWN_SHARE: f64 = 0.1;
/// From this speed-up on, the error in the price of a call is as large as the time between calls.
const SATURATED: f64 = 5.0;

#[derive(Default)]
pub struct Windows {
    waiting: Vec<Sample>,
    sampled: FxHashMap<ProcessId, Sampled>,
}

struct Entry {
    time_ns: u64,
    tid: u32,
}

#[derive(Default)]
struct Sampled {
    /// The latest ones.
    entries: Vec<Entry>,
    /// For each slot, the calls a nanosecond that its last window stood for.
    rates: FxHashMap<u32, f64>,
}

impl Windows {
    pub fn add(&mut self, sample: Sample) {
        self.sampled.entry(sample.process).or_default();
        self.waiting.push(sample);
    }

    #[inline]
    pub fn note(&mut self, process: ProcessId, event: &ProbeEvent) {
        if !event.is_exit
            && let Some(Sampled { entries, .. }) = self.sampled.get_mut(&process)
        {
            if entries.len() == MAX_ENTRIES {
                entries.drain(..MAX_ENTRIES / 2);
            }
            entries.push(Entry { time_ns: event.time_ns, tid: event.tid });
        }
    }

    pub fn are_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn forget(&mut self, process: ProcessId) {
        self.sampled.remove(&process);
        self.waiting.retain(|sample| sample.process != process);
    }

    /// A window that had closed by then.
    pub fn take(&mut self, time_ns: u64) -> Option<SampleWindow> {
        let index = self.waiting.iter().position(|sample| sample.end_ns <= time_ns)?;
        let sample = self.waiting.remove(index);
        let Sampled { entries, rates } = self.sampled.entry(sample.process).or_default();
        let entries = entries.extract_if(.., |entry| entry.time_ns <= sample.end_ns);
        let (rate, speed_up) = rate_per_call(&sample, entries);
        if sample.end_ns > sample.start_ns {
            rates.extend(
                sample.slots.iter().map(|seen| (seen.slot, seen.calls as f64 * rate * speed_up)),
            );
        }
        let calls = sample.slots.iter().map(|seen| SampledCalls {
            slot: seen.slot,
            seen: seen.calls,
            missed: (rates.get(&seen.slot).unwrap_or(&0.0) * seen.off_ns as f64).round() as u64,
        });
        Some(SampleWindow {
            process: sample.process,
            end_ns: sample.end_ns,
            calls: calls.collect(),
            is_saturated: speed_up > SATURATED,
        })
    }
}

/// The calls a nanosecond that each call seen in the window stands for, and how many times more
/// that is while the probes are off.
fn rate_per_call(sample: &Sample, entries: impl Iterator<Item = Entry>) -> (f64, f64) {
    let on_ns = (sample.end_ns - sample.start_ns).max(1);
    let edge_ns = EDGE_NS.min(on_ns / 5);
    let middle = sample.start_ns + edge_ns..sample.end_ns - edge_ns;
    let mut seen = 0.0;
    let mut threads = FxHashMap::<u32, f64>::default();
    for Entry { time_ns, tid } in entries.filter(|entry| entry.time_ns >= sample.start_ns) {
        seen += 1.0;
        *threads.entry(tid).or_default() += f64::from(middle.contains(&time_ns));
    }
    let share = if seen == 0.0 { None } else { Some(threads.values().sum::<f64>() / seen) };
    let rate = share.map_or(1.0 / on_ns as f64, |share| share / (on_ns - 2 * edge_ns) as f64);
    let callers = threads.values().filter(|&&calls| calls > 0.0).count();
    let cost_ns = sample.cost_ns * if callers > 1 { CONTENDED } else { 1.0 };
    (rate, speed_up(threads.into_values().collect(), cost_ns * rate))
}

/// Probes slow a thread down, so it makes its calls this many times faster without them.
fn speed_up(calls_by_thread: Vec<f64>, load: f64) -> f64 {
    let total: f64 = calls_by_thread.iter().sum();
    let of_thread = |share: f64| share / (1.0 - load * share).max(LEAST_OWN_SHARE);
    if total == 0.0 {
        1.0
    } else {
        calls_by_thread.iter().map(|calls| of_thread(calls / total)).sum()
    }
}

#[test]
fn the_cost_is_shared_between_the_threads_that_called() {
    assert_eq!(speed_up(vec![100.0], 0.5), 2.0);
    assert_eq!(speed_up(vec![50.0, 50.0], 1.0), 2.0);
    assert_eq!(speed_up(vec![], 0.5), 1.0);
}

#[test]
fn a_caller_that_the_tracer_displaces_at_the_edges_is_not_taken_for_a_slow_one() {
    // A call every 5 us, of which the probes take 3.
    let entries = (20..180).map(|call| Entry { time_ns: call * 5000, tid: 7 });
    let sample = Sample { end_ns: 1_000_000, cost_ns: 160.0 * 3000.0, ..Sample::default() };
    let (rate, speed_up) = rate_per_call(&sample, entries);
    assert_eq!((1.0 / (160.0 * rate * speed_up)).round(), 2000.0);
}
