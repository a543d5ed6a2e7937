//! `diff`: what changed between two recordings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use clap::Args;
use serde::Serialize;

use super::report::play;
use super::{Usage, print, print_object};
use crate::analysis::{NoRecords, merge_rows};
use crate::base::text::printable;
use crate::base::units;
use crate::model::summary::{ApiRow, Summary};
use crate::report::text::table::{cells, table};

const API_ROWS: usize = 20;

#[derive(Args)]
pub struct Diff {
    /// The recording from before
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The recording from after
    #[arg(value_name = "B")]
    after: PathBuf,
    /// Divide counts and totals by the calls of this API, such as one that is called once a step
    #[arg(long, value_name = "API")]
    per: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct LibraryChange {
    name: String,
    before: Option<String>,
    after: Option<String>,
}

/// Each pair is before and after.
#[derive(Serialize)]
struct ApiChange {
    name: Arc<str>,
    /// Its calls and total time are scaled up from those that a budget let through.
    estimated: [bool; 2],
    calls: [f64; 2],
    total_ns: [f64; 2],
    p50_ns: [Option<u64>; 2],
    p99_ns: [Option<u64>; 2],
}

pub fn diff(diff: &Diff) -> Result<ExitCode> {
    let read =
        |path: &PathBuf| play(std::slice::from_ref(path), NoRecords).map(|(summary, _)| summary);
    let sides = [read(&diff.before)?, read(&diff.after)?];
    let tables = sides.each_ref().map(apis_by_name);
    let divisor = |side: usize| {
        match diff.per.as_deref() {
        None => Ok(1.0),
        Some(name) => tables[side].get(name).map(|api| api.all_calls() as f64).ok_or_else(|| {
            let path = [&diff.before, &diff.after][side].display();
            Usage(anyhow!("{path} has no call of {name}; give --per an API that `npu-trace report` shows for both"))
        }),
    }
    };
    let divisors = [divisor(0)?, divisor(1)?];
    let names: BTreeSet<_> = tables.iter().flat_map(|table| table.keys()).collect();
    let change = |name: &Arc<str>| {
        let rows = tables.each_ref().map(|table| table.get(name));
        let scaled = |figure: fn(&ApiRow) -> f64| {
            [0, 1].map(|side| rows[side].map_or(0.0, figure) / divisors[side])
        };
        ApiChange {
            name: name.clone(),
            estimated: rows.map(|row| row.is_some_and(|it| it.sampled.is_some())),
            calls: scaled(|api| api.all_calls() as f64),
            total_ns: scaled(|api| {
                api.total_ns.unwrap_or(0) as f64
                    * (api.all_calls() as f64 / api.calls.max(1) as f64)
            }),
            p50_ns: rows.map(|row| row?.p50_ns),
            p99_ns: rows.map(|row| row?.p99_ns),
        }
    };
    let mut apis: Vec<_> = names.into_iter().map(change).collect();
    let size = |api: &ApiChange| (api.total_ns[1] - api.total_ns[0]).abs();
    apis.sort_by(|a, b| size(b).total_cmp(&size(a)));
    let libraries = library_changes(&sides);
    if diff.json {
        let coverage = sides.each_ref().map(|side| &side.coverage);
        return print_object(serde_json::json!({
            "libraries": libraries, "per": diff.per, "apis": apis, "coverage": coverage,
        }));
    }
    print(&render(diff, &sides, &libraries, &apis))
}

fn apis_by_name(summary: &Summary) -> BTreeMap<Arc<str>, ApiRow> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    summary
        .apis
        .iter()
        .for_each(|api| by_name.entry(api.row.name.clone()).or_default().push(&api.row));
    by_name.into_iter().map(|(name, rows)| (name, merge_rows(&rows))).collect()
}

fn library_changes(sides: &[Summary; 2]) -> Vec<LibraryChange> {
    // By name: on each side, the versions and the build ids.
    let mut found = BTreeMap::<&str, [[BTreeSet<&str>; 2]; 2]>::new();
    for (side, summary) in sides.iter().enumerate() {
        for library in summary.processes.iter().flat_map(|process| &process.row.libraries) {
            let file = library.path.rsplit('/').next().unwrap_or_default();
            let name = file.find(".so.").map_or(file, |end| &file[..end + 3]);
            let [versions, builds] = &mut found.entry(name).or_default()[side];
            versions.extend(library.version.as_deref());
            builds.insert(library.build_id.as_deref().unwrap_or("no build id"));
        }
    }
    let change = |(name, [before, after]): (&str, [[BTreeSet<&str>; 2]; 2])| {
        let versions_differ = before[0] != after[0];
        let shown = |[versions, builds]: [BTreeSet<&str>; 2]| {
            let telling = if versions_differ && !versions.is_empty() { versions } else { builds };
            (!telling.is_empty()).then(|| Vec::from_iter(telling).join(", "))
        };
        (before != after).then(|| LibraryChange {
            name: name.to_owned(),
            before: shown(before),
            after: shown(after),
        })
    };
    found.into_iter().filter_map(change).collect()
}

fn render(
    diff: &Diff,
    sides: &[Summary; 2],
    libraries: &[LibraryChange],
    apis: &[ApiChange],
) -> String {
    let absent = |version: &Option<String>| version.clone().unwrap_or("not loaded".into());
    let rows = libraries.iter().map(|it| cells![it.name, absent(&it.before), absent(&it.after)]);
    let libraries = match libraries {
        [] => "The libraries are the same.\n".to_owned(),
        _ => table(
            "lll",
            &[cells!["LIBRARY", "before", "after"]].into_iter().chain(rows).collect::<Vec<_>>(),
        ),
    };
    let time = |ns: Option<u64>| ns.map_or("-".into(), units::duration);
    let count = |calls: f64| {
        if calls.fract() == 0.0 { units::count(calls as u64) } else { format!("{calls:.2}") }
    };
    let row = |api: &ApiChange| {
        let change = api.total_ns[1] - api.total_ns[0];
        let mark = |is_estimate| if is_estimate { "~" } else { "" };
        let calls =
            [0, 1].map(|side| mark(api.estimated[side]).to_owned() + &count(api.calls[side]));
        let pairs =
            [calls, api.p50_ns.map(time), api.p99_ns.map(time)].map(|pair| pair.join(" -> "));
        let change = format!(
            "{}{}{}",
            mark(api.estimated.contains(&true)),
            if change < 0.0 { '-' } else { '+' },
            units::duration(change.abs() as u64)
        );
        [cells![api.name, change], pairs.into()].concat()
    };
    let rows = [cells!["API", "total time", "calls", "p50", "p99"]]
        .into_iter()
        .chain(apis.iter().take(API_ROWS).map(row));
    let more = if apis.len() > API_ROWS {
        format!("{} more (--json)\n", apis.len() - API_ROWS)
    } else {
        String::new()
    };
    let [before, after] = sides.each_ref().map(|side| units::duration(side.meta.duration_ns));
    let basis = match &diff.per {
        Some(api) => format!("Counts and totals are per call of {}.", printable(api)),
        None => format!(
            "The traces lasted {before} and {after}; --per API compares them step for step."
        ),
    };
    let mut gaps = String::new();
    for (path, side) in [&diff.before, &diff.after].into_iter().zip(sides) {
        for note in side.coverage.notes.iter().filter(|_| !side.coverage.complete) {
            gaps += &(printable(&format!("{}: {note}", path.display())) + "\n");
        }
    }
    format!("{libraries}\n{}{more}\n{basis}\n{gaps}", table("lrrrr", &rows.collect::<Vec<_>>()))
}
