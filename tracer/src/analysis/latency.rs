//! The API table, which comes from the kernel's totals and not from events.

use std::collections::BTreeMap;
use std::sync::Arc;

use npu_trace_common::bucket_bounds;

use crate::catalog::Api;
use crate::model::event::Totals;
use crate::model::summary::{ApiRow, Bucket, Sampled};

/// The bucket of `u64::MAX`.
const LAST_BUCKET: u16 = 1919;
const ERROR_NAMES: usize = 64;

pub struct ApiTally {
    pub api: Arc<Api>,
    pub totals: Totals,
    error_counts: BTreeMap<Arc<str>, u64>,
}

impl ApiTally {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, totals: Totals::default(), error_counts: BTreeMap::new() }
    }

    pub fn count_error(&mut self, name: Arc<str>) {
        let has_room =
            self.error_counts.len() < ERROR_NAMES || self.error_counts.contains_key(&name);
        *self.error_counts.entry(if has_room { name } else { "other".into() }).or_default() += 1;
    }

    /// A doorbell inside a launch is only counted, by design, and nothing is missing of it.
    pub fn unpaired(&self) -> u64 {
        let returns =
            self.totals.buckets.iter().fold(0u64, |sum, (_, count)| sum.saturating_add(*count));
        self.totals.calls.saturating_sub(returns).saturating_sub(self.totals.counted_calls)
    }

    pub fn row(&self) -> ApiRow {
        let totals = &self.totals;
        let bucket = |&(index, count): &(u16, u64)| {
            let (low_ns, high_ns) = bucket_bounds(index.min(LAST_BUCKET).into());
            Bucket { low_ns, high_ns, count }
        };
        let histogram: Vec<_> = totals.buckets.iter().map(bucket).collect();
        let returns = total_count(&histogram);
        let within = |bucket: &Bucket, ns: u64| ns.clamp(bucket.low_ns, bucket.high_ns);
        let min_ns = histogram.first().map(|first| within(first, totals.min_ns));
        let max_ns = histogram.last().map(|last| within(last, totals.max_ns));
        let mut row = ApiRow {
            name: self.api.name.clone(),
            domain: self.api.domain.clone(),
            kind: self.api.kind.name(),
            calls: totals.calls,
            errors: totals.errors,
            unpaired: self.unpaired(),
            error_counts: self.error_counts.clone(),
            total_ns: (returns > 0).then_some(totals.total_ns),
            min_ns,
            p50_ns: None,
            p90_ns: None,
            p99_ns: None,
            max_ns,
            histogram,
            sampled: None,
        };
        row.set_percentiles();
        row
    }
}

/// One row for the calls of several processes.
pub fn merge_rows(rows: &[&ApiRow]) -> ApiRow {
    let mut merged = rows[0].clone();
    for row in &rows[1..] {
        if merged.sampled.is_some() || row.sampled.is_some() {
            let estimated_calls = merged.all_calls().saturating_add(row.all_calls());
            merged.sampled = Some(Sampled { estimated_calls, ..Sampled::default() });
        }
        merged.calls = merged.calls.saturating_add(row.calls);
        merged.errors = merged.errors.saturating_add(row.errors);
        merged.total_ns =
            [merged.total_ns, row.total_ns].into_iter().flatten().reduce(u64::saturating_add);
        merged.min_ns = [merged.min_ns, row.min_ns].into_iter().flatten().min();
        merged.max_ns = merged.max_ns.max(row.max_ns);
        merged.histogram.extend(&row.histogram);
        for (name, count) in &row.error_counts {
            *merged.error_counts.entry(name.clone()).or_default() += count;
        }
    }
    merged.histogram.sort_by_key(|bucket| bucket.low_ns);
    merged.set_percentiles();
    merged
}

impl ApiRow {
    /// With those that sampling is estimated to have missed.
    pub fn all_calls(&self) -> u64 {
        self.sampled.map_or(self.calls, |sampled| sampled.estimated_calls)
    }

    fn set_percentiles(&mut self) {
        let at =
            |share| Some(percentile(&self.histogram, share)?.max(self.min_ns?).min(self.max_ns?));
        [self.p50_ns, self.p90_ns, self.p99_ns] = [0.5, 0.9, 0.99].map(at);
    }
}

fn total_count(histogram: &[Bucket]) -> u64 {
    histogram.iter().fold(0, |sum, bucket| sum.saturating_add(bucket.count))
}

/// The middle of the bucket that holds this share of the calls at or below it.
fn percentile(histogram: &[Bucket], share: f64) -> Option<u64> {
    let rank = (total_count(histogram) as f64 * share).ceil() as u64;
    let mut seen = 0u64;
    let bucket = histogram.iter().find(|bucket| {
        seen = seen.saturating_add(bucket.count);
        seen >= rank
    })?;
    Some(bucket.low_ns.midpoint(bucket.high_ns))
}

#[cfg(test)]
mod tests {
    use npu_trace_common::bucket_of;

    use super::*;

    #[test]
    fn every_latency_lies_in_its_bucket_and_buckets_are_narrow() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let ns = random.u64(..) >> random.u32(..64);
            let (low, high) = bucket_bounds(bucket_of(ns));
            assert!((low..=high).contains(&ns) && high - low <= low / 32, "{ns}: {low}..={high}");
        }
        assert_eq!(bucket_of(u64::MAX), u32::from(LAST_BUCKET));
    }
}
