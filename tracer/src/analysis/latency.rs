//! The API table, which comes from the kernel's totals and not from events.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog::Api;
use crate::model::event::Totals;
use crate::model::latency::{Latency, kernel_buckets};
use crate::model::summary::{ApiRow, Bucket, Sampled};

/// A job can return any number as an error. Those past this many are counted as "other".
const MAX_ERROR_NAMES: usize = 64;

/// What is known of one API in one process.
pub struct ApiTally {
    pub api: Arc<Api>,
    pub totals: Totals,
    /// By code, with `None` for the others. A job may fail every call, so naming waits for a row.
    error_counts: BTreeMap<Option<i32>, u64>,
}

impl ApiTally {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, totals: Totals::default(), error_counts: BTreeMap::new() }
    }

    pub fn count_error(&mut self, result: u64) {
        let code = Some(result as i32);
        let has_room =
            self.error_counts.len() < MAX_ERROR_NAMES || self.error_counts.contains_key(&code);
        *self.error_counts.entry(code.filter(|_| has_room)).or_default() += 1;
    }

    fn errors_by_name(&self) -> BTreeMap<Arc<str>, u64> {
        let mut by_name = BTreeMap::new();
        for (code, count) in &self.error_counts {
            let name =
                code.map_or_else(|| "other".into(), |code| self.api.result.error_name(code as u64));
            *by_name.entry(name).or_default() += count;
        }
        by_name
    }

    /// The calls whose return was not seen. Those whose return was never wanted, such as a
    /// doorbell inside a launch, are not among them.
    pub fn unpaired(&self) -> u64 {
        let counts = self.totals.buckets.iter().map(|&(_, count)| count);
        let returns = counts.fold(0, u64::saturating_add);
        self.totals.calls.saturating_sub(returns).saturating_sub(self.totals.counted_calls)
    }

    pub fn row(&self) -> ApiRow {
        let totals = &self.totals;
        let histogram: Vec<_> = kernel_buckets(&totals.buckets).collect();
        let latency = Latency::of_buckets(&histogram);
        // The extremes are read apart from the buckets while calls go on, so they may disagree.
        let within = |bucket: &Bucket, ns: u64| ns.clamp(bucket.low_ns, bucket.high_ns);
        let mut row = ApiRow {
            name: self.api.name.clone(),
            domain: self.api.domain.clone(),
            kind: self.api.kind.name(),
            calls: totals.calls,
            errors: totals.errors,
            unpaired: self.unpaired(),
            error_counts: self.errors_by_name(),
            total_ns: (latency.count() > 0).then_some(totals.total_ns),
            min_ns: histogram.first().map(|first| within(first, totals.min_ns)),
            p50_ns: None,
            p90_ns: None,
            p99_ns: None,
            max_ns: histogram.last().map(|last| within(last, totals.max_ns)),
            histogram,
            sampled: None,
        };
        row.set_percentiles(&latency);
        row
    }
}

/// One row for the calls that several processes made to one API. `rows` must not be empty.
pub fn merge_rows(rows: &[&ApiRow]) -> ApiRow {
    let mut merged = rows[0].clone();
    if rows.len() == 1 {
        return merged;
    }
    let mut latency = merged.latency();
    for row in &rows[1..] {
        merged.add_counts(row);
        latency.add(&row.latency());
    }
    merged.histogram = latency.buckets().collect();
    merged.set_percentiles(&latency);
    merged
}

impl ApiRow {
    /// With those that sampling is estimated to have missed.
    pub fn all_calls(&self) -> u64 {
        self.sampled.map_or(self.calls, |sampled| sampled.estimated_calls)
    }

    pub fn latency(&self) -> Latency {
        Latency::of_buckets(&self.histogram)
    }

    /// The calls that were made after `earlier`, which is an older state of this row.
    pub fn since(mut self, earlier: &Self) -> Self {
        if let Some(sampled) = &mut self.sampled {
            sampled.estimated_calls = sampled.estimated_calls.saturating_sub(earlier.all_calls());
        }
        self.calls = self.calls.saturating_sub(earlier.calls);
        self.errors = self.errors.saturating_sub(earlier.errors);
        self.total_ns = self.total_ns.map(|ns| ns.saturating_sub(earlier.total_ns.unwrap_or(0)));

        let mut latency = self.latency();
        latency.subtract(earlier.histogram.iter().copied());
        self.histogram = latency.buckets().collect();
        // The longest call of all may be an earlier one, and then only the bucket is known.
        self.max_ns = self.histogram.last().zip(self.max_ns).map(|(last, ns)| ns.min(last.high_ns));
        self.set_percentiles(&latency);
        self
    }

    /// Adds all of `other` but its histogram.
    fn add_counts(&mut self, other: &Self) {
        if self.sampled.is_some() || other.sampled.is_some() {
            let estimated_calls = self.all_calls().saturating_add(other.all_calls());
            self.sampled = Some(Sampled { estimated_calls, ..Sampled::default() });
        }
        self.calls = self.calls.saturating_add(other.calls);
        self.errors = self.errors.saturating_add(other.errors);
        self.unpaired = self.unpaired.saturating_add(other.unpaired);
        self.total_ns = self.total_ns.into_iter().chain(other.total_ns).reduce(u64::saturating_add);
        self.min_ns = self.min_ns.into_iter().chain(other.min_ns).min();
        self.max_ns = self.max_ns.max(other.max_ns);
        for (name, count) in &other.error_counts {
            *self.error_counts.entry(name.clone()).or_default() += count;
        }
    }

    /// A percentile is the middle of a bucket, which could lie outside the exact extremes.
    fn set_percentiles(&mut self, latency: &Latency) {
        let at = |share| Some(latency.quantile(share)?.max(self.min_ns?).min(self.max_ns?));
        [self.p50_ns, self.p90_ns, self.p99_ns] = [0.5, 0.9, 0.99].map(at);
    }
}

#[cfg(test)]
mod tests {
    use npu_trace_common::bucket_of;

    use super::*;
    use crate::accelerators::CATALOG;

    /// The row of calls that took these times, counted as the probes would.
    fn row_of(durations: &[u64]) -> ApiRow {
        let mut buckets = BTreeMap::<u16, u64>::new();
        for &ns in durations {
            *buckets.entry(bucket_of(ns) as u16).or_default() += 1;
        }
        let mut tally = ApiTally::new(CATALOG.apis[0].clone());
        tally.totals = Totals {
            calls: durations.len() as u64,
            total_ns: durations.iter().sum(),
            min_ns: durations.iter().copied().min().unwrap_or(0),
            max_ns: durations.iter().copied().max().unwrap_or(0),
            buckets: buckets.into_iter().collect(),
            ..Totals::default()
        };
        tally.row()
    }

    fn assert_describes(row: &ApiRow, durations: &[u64]) {
        let mut sorted = durations.to_vec();
        sorted.sort_unstable();
        assert_eq!(row.calls, sorted.len() as u64);
        assert_eq!(row.total_ns, Some(sorted.iter().sum()));
        for (found, percent) in
            [(row.p50_ns, 50), (row.p90_ns, 90), (row.p99_ns, 99), (row.max_ns, 100)]
        {
            let exact = sorted[(sorted.len() * percent).div_ceil(100) - 1];
            assert!(found.unwrap().abs_diff(exact) <= exact / 32, "p{percent} of {sorted:?}");
        }
    }

    #[test]
    fn rows_and_their_sums_and_differences_describe_the_calls() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let [one, other] = [(); 2].map(|()| {
                let calls = 0..random.usize(1..150);
                Vec::from_iter(calls.map(|_| random.u64(..1 << 40) >> random.u32(..40)))
            });
            let both = [&one[..], &other].concat();
            assert_describes(&row_of(&one), &one);
            assert_describes(&merge_rows(&[&row_of(&one), &row_of(&other)]), &both);
            assert_describes(&row_of(&both).since(&row_of(&one)), &other);
        }
    }

    #[test]
    fn a_row_without_returns_has_no_times() {
        let row = merge_rows(&[&row_of(&[]), &row_of(&[])]);
        assert_eq!([row.total_ns, row.min_ns, row.p50_ns, row.max_ns], [None; 4]);
    }
}
