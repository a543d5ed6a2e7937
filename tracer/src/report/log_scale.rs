//! A logarithmic axis of durations, for the charts of `top` and the HTML page.

use crate::base::units;
use crate::model::latency::Latency;

/// A label on an axis.
pub struct Tick {
    /// From 0 to 1.
    pub position: f64,
    pub label: String,
}

/// From `2^low` to `2^high` nanoseconds.
#[derive(Clone, Copy)]
pub struct LogScale {
    pub low: u32,
    pub high: u32,
}

impl LogScale {
    /// Narrower than this, an axis may have too few round numbers to be read.
    const LEAST_OCTAVES: u32 = 4;

    pub fn covering(shortest_ns: u64, longest_ns: u64) -> Self {
        let low = shortest_ns.max(1).ilog2();
        let high = longest_ns.max(shortest_ns).max(1).ilog2() + 1;
        let missing = Self::LEAST_OCTAVES.saturating_sub(high - low);
        let low = low.saturating_sub(missing / 2);
        Self { low, high: high.max(low + Self::LEAST_OCTAVES) }
    }

    /// The axis that holds all of `latencies`, unless they are all empty.
    pub fn of(latencies: &[Latency]) -> Option<Self> {
        let quantiles = |share| latencies.iter().filter_map(move |latency| latency.quantile(share));
        Some(Self::covering(quantiles(0.0).min()?, quantiles(1.0).max()?))
    }

    pub fn octaves(self) -> u32 {
        self.high - self.low
    }

    /// From 0 to 1.
    pub fn position(self, ns: u64) -> f64 {
        let octaves_in = (ns.max(1) as f64).log2() - f64::from(self.low);
        (octaves_in / f64::from(self.octaves())).clamp(0.0, 1.0)
    }

    pub fn duration_at(self, position: f64) -> u64 {
        (f64::from(self.low) + position * f64::from(self.octaves())).exp2() as u64
    }

    /// The calls in each of `bins` equal parts of the axis.
    ///
    /// Bins and buckets have different edges, so whole buckets would make smooth data look like a
    /// comb. A bucket is therefore shared between the bins that it overlaps.
    pub fn bins(self, latencies: &[Latency], bins: usize) -> Vec<u64> {
        let mut counts = vec![0u64; bins];
        let Some(last_bin) = bins.checked_sub(1) else { return counts };
        for bucket in latencies.iter().flat_map(Latency::buckets) {
            let start = self.position(bucket.low_ns) * bins as f64;
            let end = self.position(bucket.high_ns) * bins as f64;
            let [first, last] = [start, end].map(|edge| (edge as usize).min(last_bin));
            let mut given = 0;
            for (count, right_edge) in counts[first..last].iter_mut().zip(first + 1..) {
                let share_so_far = (right_edge as f64 - start) / (end - start);
                let due = ((bucket.count as f64 * share_so_far).round() as u64).min(bucket.count);
                *count = count.saturating_add(due - given);
                given = due;
            }
            counts[last] = counts[last].saturating_add(bucket.count - given);
        }
        counts
    }

    /// At most `most` round durations.
    pub fn ticks(self, most: usize) -> Vec<Tick> {
        let mut densest_first =
            [&[1, 2, 5][..], &[1, 3]].into_iter().map(|digits| self.round_durations(digits));
        let durations = densest_first
            .find(|durations| durations.len() <= most)
            .unwrap_or_else(|| self.round_durations(&[1]));
        let stride = durations.len().div_ceil(most.max(1)).max(1);
        let tick = |ns| Tick {
            position: self.position(ns),
            label: units::duration(ns).replace(".0 ", " "),
        };
        durations.into_iter().step_by(stride).map(tick).collect()
    }

    /// Those on the axis that are one of `digits` followed by zeros.
    fn round_durations(self, digits: &[u64]) -> Vec<u64> {
        let range = self.duration_at(0.0)..=self.duration_at(1.0);
        units::round_numbers(digits).filter(|ns| range.contains(ns)).collect()
    }
}

#[test]
fn every_call_is_in_a_bin_and_every_axis_has_ticks() {
    for (shortest, longest) in
        [(0, 0), (1000, 1000), (3, 90_000_000), (0, u64::MAX), (u64::MAX, u64::MAX)]
    {
        let mut latency = Latency::default();
        latency.record(shortest, 2);
        latency.record(longest, 2);
        let latencies = [latency];
        let scale = LogScale::of(&latencies).unwrap();
        for bins in [1, 7, 500] {
            assert_eq!(scale.bins(&latencies, bins).iter().sum::<u64>(), 4);
        }
        assert!((1..=4).contains(&scale.ticks(4).len()), "{shortest}..{longest}");
    }
}
