//! The buckets of the histogram of durations.

use std::array;

use crate::model::latency::Latency;

/// The upper bounds are the powers of two from 1.024 us to 4.6 minutes. The probes' buckets have
/// edges at all of them, so none has to be split.
const FIRST_BOUND_NS: u64 = 1024;
const BOUNDS: usize = 29;

fn bounds_ns() -> [u64; BOUNDS] {
    array::from_fn(|index| FIRST_BOUND_NS << index)
}

/// The upper bounds, without the infinite one of the last bucket.
pub fn bounds_in_seconds() -> impl Iterator<Item = f64> {
    bounds_ns().into_iter().map(|bound_ns| bound_ns as f64 / 1e9)
}

/// The calls in each bucket. The counts are not cumulative.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Buckets([u64; Self::LEN]);

impl Buckets {
    pub const LEN: usize = BOUNDS + 1;

    pub fn add(&mut self, calls: &Latency) {
        for (count, more) in self.0.iter_mut().zip(calls.counts_below(&bounds_ns())) {
            *count = count.saturating_add(more);
        }
    }

    pub fn counts(&self) -> &[u64] {
        &self.0
    }

    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |total, count| total.saturating_add(*count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_below_its_bound_and_not_below_the_one_before() {
        let bounds = Vec::from_iter(bounds_in_seconds().chain([f64::INFINITY]));
        for duration_ns in [0, 1023, 1024, 1_000_000, (1 << 38) - 1, 1 << 38, u64::MAX] {
            let mut calls = Latency::default();
            calls.record(duration_ns, 3);
            let mut buckets = Buckets::default();
            buckets.add(&calls);
            let index = buckets.counts().iter().position(|&count| count == 3).unwrap();
            let seconds = duration_ns as f64 / 1e9;
            assert!(seconds < bounds[index]);
            assert!(index == 0 || seconds >= bounds[index - 1]);
        }
    }
}
