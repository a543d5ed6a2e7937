//! By how much the probes slowed a process.
//!
//! Their cost is known for all threads together. But threads that run side by side pay at the same
//! time, and the job is slowed only by what the busiest of them pays.

use crate::base::bounded::Bounded;
use crate::model::event::ProbeEvent;

/// The price of a probe is an estimate, and may come out above the time that there was.
const MAX_SHARE: f64 = 0.99;

struct Thread {
    tid: u32,
    calls: u64,
    first_ns: u64,
    last_ns: u64,
}

/// Threads beyond the limit are left out of the estimate, and are not counted as evictions.
#[derive(Default)]
pub struct ThreadShares {
    threads: Vec<Thread>,
    places: Bounded<u32, usize>,
    /// Calls come in runs from one thread, which then needs no lookup.
    latest: usize,
}

impl ThreadShares {
    #[inline]
    pub fn count(&mut self, entry: &ProbeEvent) {
        if self.threads.get(self.latest).is_none_or(|thread| thread.tid != entry.tid) {
            self.switch_to(entry);
        }
        if let Some(thread) = self.threads.get_mut(self.latest) {
            thread.calls += 1;
            thread.last_ns = entry.time_ns;
        }
    }

    fn switch_to(&mut self, entry: &ProbeEvent) {
        let place = self.places.get_or_insert_with(entry.tid, || {
            self.threads.push(Thread {
                tid: entry.tid,
                calls: 0,
                first_ns: entry.time_ns,
                last_ns: 0,
            });
            self.threads.len() - 1
        });
        self.latest = place.map_or(usize::MAX, |place| *place);
    }

    /// The time with probes over the time without, less one.
    pub fn slowdown(&self, added_ns: u64, wall_ns: u64) -> f64 {
        let wall_ns = wall_ns.max(1) as f64;
        let busiest = self.threads.iter().map(|thread| thread.calls).max().unwrap_or(0);
        let calls: u64 = self.threads.iter().map(|thread| thread.calls).sum();
        let active = |thread: &Thread| thread.last_ns.saturating_sub(thread.first_ns) as f64;
        let active_ns: f64 = self.threads.iter().map(active).sum();
        // Short threads that follow one another are as one.
        let own_part = (busiest as f64 / calls.max(1) as f64).max(wall_ns / active_ns.max(wall_ns));
        let share = (added_ns as f64 * own_part / wall_ns).min(MAX_SHARE);
        share / (1.0 - share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each thread makes two calls, at these times.
    fn slowdown(threads: &[[u64; 2]], added_ns: u64) -> f64 {
        let mut shares = ThreadShares::default();
        for (times, tid) in threads.iter().zip(1..) {
            times.iter().for_each(|&time_ns| {
                shares.count(&ProbeEvent { tid, time_ns, ..ProbeEvent::default() })
            });
        }
        shares.slowdown(added_ns, 1000)
    }

    #[test]
    fn threads_share_the_cost_only_while_they_run_side_by_side() {
        assert_eq!(slowdown(&[[0, 1000]], 500), 1.0);
        assert_eq!(slowdown(&[[0, 1000], [0, 1000]], 1000), 1.0);
        assert_eq!(slowdown(&[[0, 500], [500, 1000]], 500), 1.0);
        assert!(slowdown(&[], 5000).is_finite());
    }
}
