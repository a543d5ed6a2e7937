//! The one type for a distribution of durations.
//!
//! The probes count durations in buckets, 32 to each power of two, and recordings and summaries
//! hold only the buckets that are not empty. A [`Latency`] is built from that sparse form whenever
//! something has to be computed: a percentile, a sum, a difference or coarser buckets. It takes
//! 1 KB for each power of two that it spans, so do not keep one for every API of every process.

use hdrhistogram::Histogram;
use npu_trace_common::{bucket_bounds, bucket_of};

use super::summary::Bucket;

/// Two digits give 128 steps to a power of two, the fewest that keep the probes' 32 apart.
const SIGNIFICANT_DIGITS: u8 = 2;
/// The smallest step of a histogram that is still empty.
const COARSEST_STEP_NS: u64 = 1 << 30;
/// hdrhistogram finds a quantile with unchecked sums and an `f64`, and a damaged recording can hold
/// any count. Durations beyond this many are dropped; a real job would need centuries to get there.
const MAX_COUNT: u64 = 1 << 53;

/// Durations in nanoseconds, each known to within one of the probes' buckets (3%).
#[derive(Clone)]
pub struct Latency {
    /// Holds each duration as the lower bound of its bucket.
    histogram: Histogram<u64>,
}

impl Default for Latency {
    fn default() -> Self {
        Self { histogram: empty_histogram(COARSEST_STEP_NS) }
    }
}

impl Latency {
    /// From the probes' bucket numbers with their counts, as `Totals::buckets` has them.
    pub fn of_kernel(buckets: &[(u16, u64)]) -> Self {
        kernel_buckets(buckets).collect()
    }

    /// From the histogram of a summary's row.
    pub fn of_buckets(buckets: &[Bucket]) -> Self {
        buckets.iter().copied().collect()
    }

    /// Adds `count` durations of `ns` each.
    pub fn record(&mut self, ns: u64, count: u64) {
        let count = count.min(MAX_COUNT - self.count());
        if count > 0 {
            let bucket = Bucket::holding(ns, count);
            self.refine_to(bucket.high_ns - bucket.low_ns + 1);
            self.histogram.record_n(bucket.low_ns, count).expect("the histogram grows as needed");
        }
    }

    /// Adds all the durations of `other`.
    pub fn add(&mut self, other: &Self) {
        if self.count() + other.count() > MAX_COUNT {
            return self.extend(other.buckets());
        }
        self.refine_to(other.histogram.low());
        self.histogram.add(&other.histogram).expect("the histogram grows as needed");
    }

    /// Takes out an earlier state of the same distribution, which leaves what has come since.
    /// Whatever `earlier` has beyond what is here is ignored.
    pub fn subtract(&mut self, earlier: impl IntoIterator<Item = Bucket>) {
        let mut common = Histogram::<u64>::new_from(&self.histogram);
        let held = self.histogram.min()..=self.histogram.max();
        for bucket in earlier.into_iter().filter(|bucket| held.contains(&bucket.low_ns)) {
            let left = self.histogram.count_at(bucket.low_ns) - common.count_at(bucket.low_ns);
            common.saturating_record_n(bucket.low_ns, bucket.count.min(left));
        }
        self.histogram.subtract(&common).expect("no count exceeds the one that it is taken from");
    }

    /// How many durations there are.
    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    /// The duration that `share` (0 to 1) of all do not exceed, as the middle of its bucket.
    pub fn quantile(&self, share: f64) -> Option<u64> {
        if self.histogram.is_empty() {
            return None;
        }
        let bucket = Bucket::holding(self.histogram.value_at_quantile(share), 0);
        Some(bucket.low_ns.midpoint(bucket.high_ns))
    }

    /// The buckets that are not empty, from the shortest durations to the longest.
    pub fn buckets(&self) -> impl Iterator<Item = Bucket> + '_ {
        let steps = self.histogram.iter_recorded();
        steps.map(|step| Bucket::holding(step.value_iterated_to(), step.count_at_value()))
    }

    /// Counts the durations into coarser buckets, one below each of the ascending `bounds_ns` and
    /// a last one for the rest. The counts are not cumulative. They are exact where each bound
    /// starts one of the probes' buckets, as every power of two does.
    pub fn counts_below(&self, bounds_ns: &[u64]) -> Vec<u64> {
        let mut counts = vec![0; bounds_ns.len() + 1];
        for bucket in self.buckets() {
            counts[bounds_ns.partition_point(|&bound| bound <= bucket.low_ns)] += bucket.count;
        }
        counts
    }

    /// hdrhistogram keeps a count for every step from zero up, and most of them would lie below
    /// the shortest duration. So its smallest step is only as fine as that duration needs.
    fn refine_to(&mut self, step_ns: u64) {
        if step_ns < self.histogram.low() {
            let coarser = std::mem::replace(&mut self.histogram, empty_histogram(step_ns));
            self.histogram.add(coarser).expect("the histogram grows as needed");
        }
    }
}

impl Extend<Bucket> for Latency {
    fn extend<Buckets: IntoIterator<Item = Bucket>>(&mut self, buckets: Buckets) {
        for bucket in buckets {
            self.record(bucket.low_ns, bucket.count);
        }
    }
}

impl FromIterator<Bucket> for Latency {
    fn from_iter<Buckets: IntoIterator<Item = Bucket>>(buckets: Buckets) -> Self {
        let mut latency = Self::default();
        latency.extend(buckets);
        latency
    }
}

impl Bucket {
    /// The probes' bucket that `ns` falls in.
    fn holding(ns: u64, count: u64) -> Self {
        let (low_ns, high_ns) = bucket_bounds(bucket_of(ns));
        Self { low_ns, high_ns, count }
    }
}

/// Gives the probes' numbered buckets their bounds. A number past the last stands for the last.
pub fn kernel_buckets(buckets: &[(u16, u64)]) -> impl Iterator<Item = Bucket> + '_ {
    buckets.iter().map(|&(number, count)| {
        let (low_ns, high_ns) = bucket_bounds(u32::from(number).min(bucket_of(u64::MAX)));
        Bucket { low_ns, high_ns, count }
    })
}

fn empty_histogram(step_ns: u64) -> Histogram<u64> {
    let mut histogram = Histogram::new_with_bounds(step_ns, 2 * step_ns, SIGNIFICANT_DIGITS)
        .expect("the step is from 1 ns to COARSEST_STEP_NS");
    histogram.auto(true);
    histogram
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Up to 200 durations that span from a few powers of two to all of them.
    fn samples(random: &mut Rng) -> Vec<u64> {
        let least_shift = random.u32(..64);
        let shifts = least_shift..=random.u32(least_shift..64);
        (0..random.usize(..200)).map(|_| random.u64(..) >> random.u32(shifts.clone())).collect()
    }

    fn latency_of(samples: &[u64]) -> Latency {
        let mut latency = Latency::default();
        samples.iter().for_each(|&ns| latency.record(ns, 1));
        latency
    }

    /// Checks every way of reading `latency` against the sorted samples.
    fn assert_holds(latency: &Latency, samples: &[u64]) {
        let mut sorted = samples.to_vec();
        sorted.sort_unstable();
        assert_eq!(latency.count(), sorted.len() as u64);

        let mut rest = &sorted[..];
        for Bucket { low_ns, high_ns, count } in latency.buckets() {
            let inside = rest.iter().take_while(|ns| (low_ns..=high_ns).contains(ns)).count();
            assert_eq!(count, inside as u64, "{low_ns}..={high_ns}");
            assert!(count > 0 && high_ns - low_ns <= low_ns / 32, "{low_ns}..={high_ns}");
            rest = &rest[inside..];
        }
        assert!(rest.is_empty(), "in no bucket: {rest:?}");

        for share in [0.0, 0.25, 0.5, 0.9, 0.99, 1.0] {
            let rank = (share * sorted.len() as f64).ceil() as usize;
            let exact = sorted.get(rank.saturating_sub(1)).copied();
            let found = latency.quantile(share);
            assert_eq!(found.map(bucket_of), exact.map(bucket_of), "{share} of {sorted:?}");
            assert!(found.zip(exact).is_none_or(|(found, ns)| found.abs_diff(ns) <= ns / 64 + 1));
        }

        let [low, high] = [1 << 10, 1 << 38];
        let count = |wanted: &dyn Fn(u64) -> bool| sorted.iter().filter(|&&ns| wanted(ns)).count();
        let expected = [
            count(&|ns| ns < low),
            count(&|ns| (low..high).contains(&ns)),
            count(&|ns| ns >= high),
        ];
        assert_eq!(latency.counts_below(&[low, high]), expected.map(|count| count as u64));
    }

    #[test]
    fn sums_and_differences_agree_with_the_samples() {
        let mut random = Rng::with_seed(1);
        for _ in 0..300 {
            let [earlier, later] = [(); 2].map(|()| samples(&mut random));
            let mut latency = latency_of(&earlier);
            assert_holds(&latency, &earlier);
            latency.add(&latency_of(&later));
            assert_holds(&latency, &[&earlier[..], &later].concat());
            latency.subtract(latency_of(&earlier).buckets());
            assert_holds(&latency, &later);
        }
    }

    #[test]
    fn the_sparse_forms_hold_the_same_durations() {
        let mut random = Rng::with_seed(2);
        for _ in 0..100 {
            let samples = samples(&mut random);
            let numbered: Vec<_> = samples.iter().map(|&ns| (bucket_of(ns) as u16, 1)).collect();
            let latency = Latency::of_kernel(&numbered);
            assert_holds(&latency, &samples);
            assert_holds(&Latency::of_buckets(&Vec::from_iter(latency.buckets())), &samples);
        }
    }

    #[test]
    fn no_more_is_subtracted_than_is_there() {
        let mut latency = latency_of(&[1000, 1000, 5000, 9000]);
        latency.subtract(latency_of(&[0, 3, 1000, 2000, 5000, 5000, u64::MAX]).buckets());
        assert_holds(&latency, &[1000, 9000]);
    }

    #[test]
    fn the_numbers_of_a_damaged_recording_do_not_overflow() {
        let mut random = Rng::with_seed(3);
        for _ in 0..300 {
            let [one, other] = [(); 2].map(|()| {
                let bucket = |random: &mut Rng| {
                    (random.u16(..) >> random.u32(..16), random.u64(..) >> random.u32(..64))
                };
                Vec::from_iter((0..random.usize(..8)).map(|_| bucket(&mut random)))
            });
            let mut latency = Latency::of_kernel(&one);
            latency.add(&Latency::of_kernel(&other));
            assert!(latency.quantile(0.0) <= latency.quantile(1.0));
            latency.subtract(kernel_buckets(&other));
            assert_eq!(latency.counts_below(&[1 << 20]).iter().sum::<u64>(), latency.count());
        }
    }

    #[test]
    fn long_durations_take_no_more_room_than_short_ones() {
        for shortest_ns in [1_000, 1_000_000, 1_000_000_000] {
            let latency = latency_of(&[shortest_ns, 4 * shortest_ns]);
            assert_eq!(latency.histogram.distinct_values(), 256);
        }
    }
}
