//! The series of a host, under a cap.
//!
//! Processes with the same labels add to the same series, so a counter never falls. The series of
//! labels that no process has any more stay for a last scrape, and then go.

mod families;
pub mod text;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

pub use families::{Family, Type};

use crate::base::text::printable;

/// Upper bounds are the powers of two from 1.024 us to 4.6 minutes, which the kernel's buckets meet.
const FIRST_POWER: u32 = 10;
pub const BOUNDS: usize = 29;
const MAX_LABEL_CHARS: usize = 128;

pub type Label = (&'static str, Arc<str>);
pub type Labels = Vec<Label>;
/// Whose a series is, and what it is about.
type Key = (Family, Arc<Labels>, Labels);

pub fn label(name: &'static str, value: impl ToString) -> Label {
    (name, printable(&String::from_iter(value.to_string().chars().take(MAX_LABEL_CHARS))).into())
}

pub fn bound_seconds(index: usize) -> f64 {
    (1u64 << (FIRST_POWER + index as u32)) as f64 / 1e9
}

pub fn bucket_of(ns: u64) -> usize {
    (((ns | 1).ilog2() + 1).saturating_sub(FIRST_POWER) as usize).min(BOUNDS)
}

#[derive(Clone)]
pub struct Series {
    /// For a histogram, its sum.
    pub value: f64,
    /// Not cumulative. The last has no upper bound.
    pub buckets: Vec<u64>,
    pub since: SystemTime,
    is_stale: bool,
}

#[derive(Clone, Default)]
pub struct Registry {
    pub series: BTreeMap<Key, Series>,
    /// Counted as Prometheus does, where each bucket is a series. Overflow series come on top.
    pub max_series: usize,
    used: usize,
    /// When a process last had these labels.
    owners: BTreeMap<Arc<Labels>, Instant>,
}

/// The host's own series are few, and always have room.
fn weight((family, owner, _): &Key) -> usize {
    match family.kind() {
        _ if owner.is_empty() => 0,
        Type::Histogram => BOUNDS + 3,
        _ => 1,
    }
}

pub type Labelled<'a> = (Vec<&'a Label>, &'a Series);

impl Registry {
    fn series(&mut self, family: Family, owner: &Arc<Labels>, about: Labels) -> &mut Series {
        let mut key = (family, owner.clone(), about);
        if !self.series.contains_key(&key) {
            match weight(&key) {
                0 => {}
                weight if self.used + weight <= self.max_series => self.used += weight,
                _ => key = (family, Arc::default(), vec![label("overflow", true)]),
            }
            if !key.1.is_empty() {
                self.owners.entry(key.1.clone()).or_insert_with(Instant::now);
            }
        }
        self.series.entry(key).or_insert_with(|| Series {
            value: 0.0,
            buckets: vec![0; if family.kind() == Type::Histogram { BOUNDS + 1 } else { 0 }],
            since: SystemTime::now(),
            is_stale: family.is_gauge(),
        })
    }

    /// Adds to a counter. A gauge takes together all its values of one round.
    pub fn add(&mut self, family: Family, owner: &Arc<Labels>, about: Labels, value: f64) {
        let series = self.series(family, owner, about);
        series.value = match family.kind() {
            _ if std::mem::take(&mut series.is_stale) => value,
            Type::Highest => series.value.max(value),
            Type::Lowest => series.value.min(value),
            _ => series.value + value,
        };
    }

    pub fn observe(&mut self, owner: &Arc<Labels>, about: Labels, counts: &[u64], sum: f64) {
        let series = self.series(Family::Duration, owner, about);
        series.value += sum;
        series.buckets.iter_mut().zip(counts).for_each(|(bucket, count)| *bucket += count);
    }

    /// Gauges that get no value before `end_round` go.
    pub fn begin_round(&mut self) {
        self.series.iter_mut().for_each(|(key, series)| series.is_stale = key.0.is_gauge());
    }

    pub fn end_round<'a>(&mut self, live: impl Iterator<Item = &'a Arc<Labels>>, linger: Duration) {
        let now = Instant::now();
        self.owners.extend(live.map(|owner| (owner.clone(), now)));
        let ended = self.owners.extract_if(.., |_, seen| now - *seen > linger);
        let ended = Vec::from_iter(ended.map(|(owner, _)| owner));
        self.series.retain(|key, it| !it.is_stale && ended.binary_search(&key.1).is_err());
        self.used = self.series.keys().map(weight).sum();
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// Each family with its series, and each of those with all its labels.
    pub fn families(&self) -> Vec<(Family, Vec<Labelled<'_>>)> {
        let mut families: Vec<(Family, Vec<_>)> = Vec::new();
        for ((family, owner, about), series) in &self.series {
            if families.last().is_none_or(|(last, _)| last != family) {
                families.push((*family, Vec::new()));
            }
            if let Some((_, members)) = families.last_mut() {
                members.push((about.iter().chain(owner.iter()).collect(), series));
            }
        }
        families
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_is_below_its_bound_and_not_below_the_one_before() {
        for ns in [0, 1023, 1024, 1_000_000, (1 << 38) - 1] {
            let (bucket, seconds) = (bucket_of(ns), ns as f64 / 1e9);
            assert!(seconds < bound_seconds(bucket));
            assert!(bucket == 0 || seconds >= bound_seconds(bucket - 1));
        }
        assert_eq!([1 << 38, u64::MAX].map(bucket_of), [BOUNDS; 2]);
    }
}
