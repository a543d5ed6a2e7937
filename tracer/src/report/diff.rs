//! What changed between two recordings. `text::diff` draws it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::{merged, names};
use crate::model::summary::{ApiRow, Coverage, Summary};

/// The same thing of both recordings. In JSON it is an array of the two.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pair<T> {
    pub before: T,
    pub after: T,
}

impl<T> Pair<T> {
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Pair<U> {
        Pair { before: convert(self.before), after: convert(self.after) }
    }

    pub fn zip<U>(self, other: Pair<U>) -> Pair<(T, U)> {
        Pair { before: (self.before, other.before), after: (self.after, other.after) }
    }

    pub fn as_ref(&self) -> Pair<&T> {
        Pair { before: &self.before, after: &self.after }
    }

    pub fn both(self) -> [T; 2] {
        [self.before, self.after]
    }
}

impl<T: Serialize> Serialize for Pair<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_ref().both().serialize(serializer)
    }
}

/// One of the two recordings.
pub struct Side {
    /// What the user called it.
    pub name: String,
    pub summary: Summary,
    apis: BTreeMap<Arc<str>, ApiRow>,
}

impl Side {
    pub fn new(name: String, summary: Summary) -> Self {
        let apis = merged::apis_by_name(summary.apis.iter().map(|api| &api.row));
        Self { name, summary, apis }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{recording} has no call of {api}; give --per an API that `npu-trace report` shows for both"
)]
pub struct NeverCalled {
    recording: String,
    api: String,
}

/// As `diff --json` prints it.
#[derive(Serialize)]
pub struct Comparison<'a> {
    pub libraries: Vec<LibraryChange>,
    /// The API by whose calls all counts and totals were divided.
    pub per: Option<&'a str>,
    /// With the largest change in total time first.
    pub apis: Vec<ApiChange>,
    coverage: Pair<&'a Coverage>,
    #[serde(skip)]
    pub sides: Pair<&'a Side>,
}

/// Versions, or build ids where the versions do not tell the two apart. `None` is "not loaded".
#[derive(Serialize)]
pub struct LibraryChange {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Serialize)]
pub struct ApiChange {
    pub name: Arc<str>,
    /// Its calls and total time are scaled up from those that a budget let through.
    pub estimated: Pair<bool>,
    pub calls: Pair<f64>,
    pub total_ns: Pair<f64>,
    pub p50_ns: Pair<Option<u64>>,
    pub p99_ns: Pair<Option<u64>>,
}

impl ApiChange {
    /// Negative if the API takes less time than before.
    pub fn added_ns(&self) -> f64 {
        self.total_ns.after - self.total_ns.before
    }
}

pub fn compare<'a>(
    sides: Pair<&'a Side>,
    per: Option<&'a str>,
) -> Result<Comparison<'a>, NeverCalled> {
    let divisors = Pair { before: divisor(sides.before, per)?, after: divisor(sides.after, per)? };
    let names: BTreeSet<_> = sides.both().into_iter().flat_map(|side| side.apis.keys()).collect();
    let mut apis = Vec::from_iter(names.into_iter().map(|name| api_change(name, sides, divisors)));
    apis.sort_by(|one, other| other.added_ns().abs().total_cmp(&one.added_ns().abs()));
    Ok(Comparison {
        libraries: library_changes(sides.map(|side| libraries_of(&side.summary))),
        per,
        apis,
        coverage: sides.map(|side| &side.summary.coverage),
        sides,
    })
}

fn divisor(side: &Side, per: Option<&str>) -> Result<f64, NeverCalled> {
    let Some(api) = per else { return Ok(1.0) };
    match side.apis.get(api) {
        Some(row) => Ok(row.all_calls() as f64),
        None => Err(NeverCalled { recording: side.name.clone(), api: api.to_owned() }),
    }
}

fn api_change(name: &Arc<str>, sides: Pair<&Side>, divisors: Pair<f64>) -> ApiChange {
    let rows = sides.map(|side| side.apis.get(name));
    let divided = |figure: fn(&ApiRow) -> f64| {
        rows.zip(divisors).map(|(row, divisor)| row.map_or(0.0, figure) / divisor)
    };
    ApiChange {
        name: name.clone(),
        estimated: rows.map(|row| row.is_some_and(|row| row.sampled.is_some())),
        calls: divided(|row| row.all_calls() as f64),
        total_ns: divided(|row| {
            // The calls that sampling missed are taken to be like those that it saw.
            let calls_for_each_seen = row.all_calls() as f64 / row.calls.max(1) as f64;
            row.total_ns.unwrap_or(0) as f64 * calls_for_each_seen
        }),
        p50_ns: rows.map(|row| row?.p50_ns),
        p99_ns: rows.map(|row| row?.p99_ns),
    }
}

/// The copies of one library in one recording, whose processes may each have another.
#[derive(Default, PartialEq)]
struct Copies<'a> {
    versions: BTreeSet<&'a str>,
    build_ids: BTreeSet<&'a str>,
}

impl Copies<'_> {
    fn describe(&self, by_version: bool) -> Option<String> {
        let labels =
            if by_version && !self.versions.is_empty() { &self.versions } else { &self.build_ids };
        (!labels.is_empty()).then(|| Vec::from_iter(labels.iter().copied()).join(", "))
    }
}

/// By file name up to `.so`, since what follows changes with the version.
fn libraries_of(summary: &Summary) -> BTreeMap<&str, Copies<'_>> {
    let mut libraries = BTreeMap::<_, Copies>::new();
    for library in summary.processes.iter().flat_map(|process| &process.row.libraries) {
        let file = names::file_name(&library.path);
        let name = file.find(".so.").map_or(file, |start| &file[..start + ".so".len()]);
        let copies = libraries.entry(name).or_default();
        copies.versions.extend(library.version.as_deref());
        copies.build_ids.insert(library.build_id.as_deref().unwrap_or("no build id"));
    }
    libraries
}

fn library_changes(libraries: Pair<BTreeMap<&str, Copies>>) -> Vec<LibraryChange> {
    let names: BTreeSet<_> = libraries.before.keys().chain(libraries.after.keys()).collect();
    let not_loaded = Copies::default();
    let change = |name: &&str| {
        let Pair { before, after } =
            libraries.as_ref().map(|side| side.get(name).unwrap_or(&not_loaded));
        let versions_differ = before.versions != after.versions;
        (before != after).then(|| LibraryChange {
            name: name.to_string(),
            before: before.describe(versions_differ),
            after: after.describe(versions_differ),
        })
    };
    names.into_iter().filter_map(change).collect()
}

#[test]
fn a_library_is_told_apart_by_its_version_and_failing_that_by_its_build() {
    let copy =
        |version, build_id| Copies { versions: [version].into(), build_ids: [build_id].into() };
    let before = [("new", copy("1", "a")), ("rebuilt", copy("1", "a")), ("same", copy("1", "a"))];
    let after = [
        ("added", copy("3", "c")),
        ("new", copy("2", "b")),
        ("rebuilt", copy("1", "b")),
        ("same", copy("1", "a")),
    ];
    let changes = library_changes(Pair { before: before.into(), after: after.into() });
    let expected = serde_json::json!([
        { "name": "added", "before": null, "after": "3" },
        { "name": "new", "before": "1", "after": "2" },
        { "name": "rebuilt", "before": "a", "after": "b" },
    ]);
    assert_eq!(serde_json::json!(changes), expected);
}
