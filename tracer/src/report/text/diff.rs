//! `diff` as text.

use super::table::{cells, more_line, section, table};
use crate::base::text::printable;
use crate::base::units;
use crate::report::diff::{ApiChange, Comparison, LibraryChange, Pair, Side};
use crate::report::names::estimate_mark;

const API_ROWS: usize = 20;

pub fn render(comparison: &Comparison) -> String {
    let notes = comparison.sides.map(coverage_notes).both().concat();
    [libraries(&comparison.libraries), apis(&comparison.apis), basis(comparison), notes].join("\n")
}

fn libraries(changes: &[LibraryChange]) -> String {
    if changes.is_empty() {
        return "The libraries are the same.\n".to_owned();
    }
    let rows = changes.iter().map(|change| {
        let [before, after] =
            [&change.before, &change.after].map(|label| label.as_deref().unwrap_or("not loaded"));
        cells![change.name, before, after]
    });
    section("lll", cells!["LIBRARY", "before", "after"], rows, usize::MAX)
}

fn apis(changes: &[ApiChange]) -> String {
    let mut rows = vec![cells!["API", "total time", "calls", "p50", "p99"]];
    rows.extend(changes.iter().take(API_ROWS).map(api_row));
    table("lrrrr", &rows) + &more_line(changes.len(), API_ROWS, "--json")
}

fn api_row(api: &ApiChange) -> Vec<String> {
    let arrow = |pair: Pair<String>| format!("{} -> {}", pair.before, pair.after);
    let time = |ns: Option<u64>| ns.map_or("-".to_owned(), units::duration);
    let calls = api.calls.zip(api.estimated).map(|(calls, is_estimate)| {
        let count =
            if calls.fract() == 0.0 { units::count(calls as u64) } else { format!("{calls:.2}") };
        format!("{}{count}", estimate_mark(is_estimate))
    });
    let mark = estimate_mark(api.estimated.before || api.estimated.after);
    let sign = if api.added_ns() < 0.0 { '-' } else { '+' };
    cells![
        api.name,
        format!("{mark}{sign}{}", units::duration(api.added_ns().abs() as u64)),
        arrow(calls),
        arrow(api.p50_ns.map(time)),
        arrow(api.p99_ns.map(time)),
    ]
}

/// What the counts and totals are measured against.
fn basis(comparison: &Comparison) -> String {
    if let Some(api) = comparison.per {
        return format!("Counts and totals are per call of {}.", printable(api));
    }
    let Pair { before, after } =
        comparison.sides.map(|side| units::duration(side.summary.meta.duration_ns));
    format!("The traces lasted {before} and {after}; --per API compares them step for step.")
}

fn coverage_notes(side: &Side) -> String {
    let coverage = &side.summary.coverage;
    if coverage.complete {
        return String::new();
    }
    coverage.notes.iter().map(|note| printable(&format!("{}: {note}", side.name)) + "\n").collect()
}
