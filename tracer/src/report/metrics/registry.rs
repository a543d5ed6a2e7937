//! The series of a host, under a cap.
//!
//! Processes with the same labels add to the same series, so a counter never falls. The series of
//! labels that no process has any more stay for a last scrape, and then go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::families::Combine;
use super::snapshot::Key;
use super::{Buckets, Family, Labels, Series, Snapshot, Type, label};
use crate::model::latency::Latency;

struct Entry {
    series: Series,
    /// It is a gauge that has had no value in this round.
    is_stale: bool,
}

#[derive(Default)]
pub struct Registry {
    entries: BTreeMap<Arc<Key>, Entry>,
    /// Counted as Prometheus does, where each bucket is a series. Overflow series come on top.
    pub max_series: usize,
    used: usize,
    /// When a process last had these labels.
    owners: BTreeMap<Arc<Labels>, Instant>,
}

/// What a series counts against the cap. The host's own series are few, and always have room.
fn weight(key: &Key) -> usize {
    const SUM_AND_COUNT: usize = 2;
    match key.family.kind() {
        _ if key.owner.is_empty() => 0,
        Type::Histogram => Buckets::LEN + SUM_AND_COUNT,
        Type::Counter | Type::Gauge(_) => 1,
    }
}

impl Registry {
    /// Adds to a counter. A gauge combines all its values of one round.
    pub fn add(&mut self, family: Family, owner: &Arc<Labels>, subject: Labels, value: f64) {
        let entry = self.entry(Key { family, owner: owner.clone(), subject });
        let before = entry.series.value;
        entry.series.value = match family.kind() {
            _ if entry.is_stale => value,
            Type::Gauge(Combine::Highest) => before.max(value),
            Type::Gauge(Combine::Lowest) => before.min(value),
            Type::Gauge(Combine::Sum) | Type::Counter | Type::Histogram => before + value,
        };
        entry.is_stale = false;
    }

    /// As [`Self::add`], for a series that belongs to no process.
    pub fn add_to_host(&mut self, family: Family, subject: Labels, value: f64) {
        self.add(family, &Arc::default(), subject, value);
    }

    /// Adds calls, which took `seconds` together, to the histogram of durations.
    pub fn observe(&mut self, owner: &Arc<Labels>, subject: Labels, calls: &Latency, seconds: f64) {
        let key = Key { family: Family::Duration, owner: owner.clone(), subject };
        let series = &mut self.entry(key).series;
        series.value += seconds;
        Arc::make_mut(series.buckets.get_or_insert_default()).add(calls);
    }

    /// Gauges that get no value before `end_round` go.
    pub fn begin_round(&mut self) {
        for (key, entry) in &mut self.entries {
            entry.is_stale = key.family.is_gauge();
        }
    }

    /// `live` gives the labels of the processes that are running. Other owners' series go once
    /// they have stayed for `linger`.
    pub fn end_round<'a>(&mut self, live: impl Iterator<Item = &'a Arc<Labels>>, linger: Duration) {
        let now = Instant::now();
        self.owners.extend(live.map(|owner| (owner.clone(), now)));
        let expired = self.owners.extract_if(.., |_, last_seen| now - *last_seen > linger);
        let expired = Vec::from_iter(expired.map(|(owner, _)| owner));
        self.entries
            .retain(|key, entry| !entry.is_stale && expired.binary_search(&key.owner).is_err());
        self.used = self.entries.keys().map(|key| weight(key)).sum();
    }

    /// How many series count against the cap.
    pub fn used(&self) -> usize {
        self.used
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { series: self.entries.values().map(|entry| entry.series.clone()).collect() }
    }

    /// The entry of this key, or its family's overflow entry if there is no room for another.
    fn entry(&mut self, key: Key) -> &mut Entry {
        let key = match self.entries.get_key_value(&key) {
            Some((known, _)) => known.clone(),
            None => Arc::new(self.admit(key)),
        };
        self.entries.entry(key).or_insert_with_key(|key| Entry {
            series: Series {
                key: key.clone(),
                value: 0.0,
                buckets: None,
                since: SystemTime::now(),
            },
            is_stale: key.family.is_gauge(),
        })
    }

    fn admit(&mut self, key: Key) -> Key {
        if key.owner.is_empty() {
            return key;
        }
        if self.used + weight(&key) > self.max_series {
            let subject = vec![label("overflow", true)];
            return Key { family: key.family, owner: Arc::default(), subject };
        }
        self.used += weight(&key);
        self.owners.entry(key.owner.clone()).or_insert_with(Instant::now);
        key
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(number: u32) -> Arc<Labels> {
        Arc::new(vec![label("rank", number)])
    }

    #[test]
    fn sums_stay_right_under_any_cap() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let max_series = random.usize(..40);
            let mut registry = Registry { max_series, ..Registry::default() };
            let mut total = 0.0;
            for _ in 0..200 {
                let calls = f64::from(random.u8(..));
                let subject = vec![label("api", random.u8(..6))];
                registry.add(Family::Calls, &rank(random.u32(..5)), subject, calls);
                total += calls;
            }
            let snapshot = registry.snapshot();
            assert_eq!(snapshot.sum(Family::Calls, &[]), Some(total));
            assert!(snapshot.series.len() <= max_series + 1);
        }
    }

    #[test]
    fn a_gauge_combines_one_round_and_goes_when_it_gets_no_value() {
        let mut registry = Registry { max_series: 10, ..Registry::default() };
        let families = [Family::Memory, Family::OldestCall, Family::SampledRatio];
        let mut round = |values: &[f64]| {
            registry.begin_round();
            for family in families {
                values.iter().for_each(|&value| registry.add(family, &rank(0), vec![], value));
            }
            registry.end_round([rank(0)].iter(), Duration::ZERO);
            families.map(|family| registry.snapshot().sum(family, &[]))
        };
        assert_eq!(round(&[2.0, 5.0]), [Some(7.0), Some(5.0), Some(2.0)]);
        assert_eq!(round(&[3.0]), [Some(3.0); 3]);
        assert_eq!(round(&[]), [None; 3]);
    }

    #[test]
    fn a_snapshot_keeps_its_counts_while_the_registry_goes_on() {
        let mut registry = Registry { max_series: 100, ..Registry::default() };
        let mut calls = Latency::default();
        calls.record(5000, 2);
        registry.observe(&rank(0), vec![], &calls, 1.0);
        let first = registry.snapshot();
        registry.observe(&rank(0), vec![], &calls, 1.0);
        let total = |snapshot: Snapshot| snapshot.series[0].buckets.as_ref().unwrap().total();
        assert_eq!([first, registry.snapshot()].map(total), [2, 4]);
    }
}
