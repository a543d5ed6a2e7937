//! The values of all series at one moment.

use std::sync::Arc;
use std::time::SystemTime;

use super::{Buckets, Family, Label, Labels};

/// What tells a series from all others.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub family: Family,
    /// The labels of the process. The host's own series have none.
    pub owner: Arc<Labels>,
    /// The labels that are particular to the family, such as `api`.
    pub subject: Labels,
}

/// A snapshot copies every series each second, so the large parts are shared, and a copy allocates
/// nothing.
#[derive(Clone, Debug)]
pub struct Series {
    pub(super) key: Arc<Key>,
    /// For a histogram, its sum.
    pub value: f64,
    /// Only a histogram has them.
    pub buckets: Option<Arc<Buckets>>,
    /// When it began to count.
    pub since: SystemTime,
}

impl Series {
    pub fn labels(&self) -> impl Iterator<Item = &Label> {
        self.key.subject.iter().chain(self.key.owner.iter())
    }
}

#[derive(Debug, Default)]
pub struct Snapshot {
    /// In the order of their keys, so those of a family lie together.
    pub(super) series: Vec<Series>,
}

impl Snapshot {
    /// Each family that has any series, with those.
    pub fn families(&self) -> impl Iterator<Item = (Family, &[Series])> {
        let runs = self.series.chunk_by(|one, next| one.key.family == next.key.family);
        runs.map(|members| (members[0].key.family, members))
    }

    /// The sum of the family's series that have all these labels, or `None` if there are none.
    #[cfg(test)]
    pub fn sum(&self, family: Family, labels: &[(&str, &str)]) -> Option<f64> {
        let has_labels = |series: &&Series| {
            labels.iter().all(|&(name, value)| {
                series.labels().any(|label| label.name == name && *label.value == *value)
            })
        };
        let members = self.series.iter().filter(|series| series.key.family == family);
        members.filter(has_labels).map(|series| series.value).reduce(|sum, value| sum + value)
    }
}
