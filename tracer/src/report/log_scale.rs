//! A logarithmic axis of durations, for the charts of `top` and the HTML page.

use crate::base::units;
use crate::model::summary::Bucket;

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
        let (low, high) =
            (shortest_ns.max(1).ilog2(), longest_ns.max(shortest_ns).max(1).ilog2() + 1);
        let low = low.saturating_sub(Self::LEAST_OCTAVES.saturating_sub(high - low) / 2);
        Self { low, high: high.max(low + Self::LEAST_OCTAVES) }
    }

    pub fn of<'a>(buckets: impl Iterator<Item = &'a Bucket> + Clone) -> Option<Self> {
        let lows = buckets.map(|bucket| bucket.low_ns);
        Some(Self::covering(lows.clone().min()?, lows.max()?))
    }

    pub fn octaves(self) -> u32 {
        self.high - self.low
    }

    /// From 0 to 1.
    pub fn position(self, ns: u64) -> f64 {
        (((ns.max(1) as f64).log2() - f64::from(self.low)) / f64::from(self.octaves()))
            .clamp(0.0, 1.0)
    }

    pub fn duration_at(self, position: f64) -> u64 {
        (f64::from(self.low) + position * f64::from(self.octaves())).exp2() as u64
    }

    /// The calls in each of `bins` equal parts of the axis. A bucket is shared between those that
    /// it overlaps, or smooth data would look like a comb.
    pub fn bins(self, histogram: &[Bucket], bins: usize) -> Vec<u64> {
        let mut counts = vec![0u64; bins];
        for bucket in histogram.iter().filter(|_| bins > 0) {
            let [from, to] =
                [bucket.low_ns, bucket.high_ns].map(|ns| self.position(ns) * bins as f64);
            let [first, last] = [from, to].map(|it| (it as usize).min(bins - 1));
            let mut given = 0;
            for (bin, count) in counts.iter_mut().enumerate().take(last + 1).skip(first) {
                let share = ((bin + 1) as f64 - from) / (to - from);
                let due = if bin == last {
                    u64::MAX
                } else {
                    (bucket.count as f64 * share).round() as u64
                };
                let due = due.min(bucket.count);
                (*count, given) = (count.saturating_add(due - given), due);
            }
        }
        counts
    }

    /// At most `most` round durations, each with its position.
    pub fn ticks(self, most: usize) -> Vec<(f64, String)> {
        let range = self.duration_at(0.0)..=self.duration_at(1.0);
        let round = |digits: &[u64]| -> Vec<u64> {
            let all = (0..19).flat_map(|power| digits.iter().map(move |it| it * 10u64.pow(power)));
            all.filter(|ns| range.contains(ns)).collect()
        };
        let fitting = [&[1, 2, 5][..], &[1, 3]].map(round).into_iter().find(|it| it.len() <= most);
        let ticks = fitting.unwrap_or_else(|| round(&[1]));
        let chosen = ticks.iter().step_by(ticks.len().div_ceil(most.max(1)).max(1));
        chosen.map(|&ns| (self.position(ns), units::duration(ns).replace(".0 ", " "))).collect()
    }
}

#[test]
fn every_call_is_in_a_bin_and_every_axis_has_ticks() {
    for (shortest, longest) in
        [(0, 0), (1000, 1000), (3, 90_000_000), (0, u64::MAX), (u64::MAX, u64::MAX)]
    {
        let histogram = [shortest, longest].map(|ns| Bucket { low_ns: ns, high_ns: ns, count: 2 });
        let scale = LogScale::of(histogram.iter()).unwrap();
        assert_eq!(scale.bins(&histogram, 7).iter().sum::<u64>(), 4);
        assert!((1..=4).contains(&scale.ticks(4).len()), "{shortest}..{longest}");
    }
}
