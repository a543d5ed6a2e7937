//! The last lines of the screen, a few for each subject that needs no table.

use std::collections::BTreeMap;

use super::{ROWS, Screen};
use crate::base::units;
use crate::model::record::Direction;
use crate::model::summary::{ApiRow, PerProcess, ProfilerRow, SequenceFrom};
use crate::report::merged::sum;
use crate::report::names::{or_unknown, verdict};
use crate::report::text::table::{cells, table};

const LINES: usize = 4;
const COVERAGE_NOTES: usize = 6;

impl Screen<'_> {
    pub(super) fn closing_lines(&self, apis: &[ApiRow]) -> String {
        let coverage = &self.summary.coverage;
        let verdict_and_notes =
            [verdict(coverage).to_owned()].into_iter().chain(coverage.notes.clone());
        let subjects = [
            titled("ERRORS", errors(apis), LINES),
            titled("COPIES", self.copies(), LINES),
            titled("LIVE", self.live_resources(), LINES),
            titled("GRAPHS", self.graph_replays(), LINES),
            titled("PROFILER", self.profilers(), LINES),
            titled("IN FLIGHT", self.open_calls(), LINES),
            titled("LAST", self.last_collectives(), ROWS),
            titled("TRACING", self.slowdown(), LINES),
            titled("COVERAGE", verdict_and_notes, 1 + COVERAGE_NOTES),
        ];
        table("ll", &subjects.concat())
    }

    fn copies(&self) -> Option<String> {
        let mut by_direction = BTreeMap::<_, Vec<_>>::new();
        for copy in &self.summary.copies {
            by_direction.entry(copy.row.direction).or_default().push(&copy.row);
        }
        let parts = by_direction.into_iter().map(|(direction, rows)| {
            let count = sum(rows.iter().map(|row| row.count));
            let bytes = rows.iter().try_fold(0u64, |sum, row| Some(sum.saturating_add(row.bytes?)));
            let name = match direction {
                Direction::HostToDevice => "to device",
                Direction::DeviceToHost => "to host",
                Direction::DeviceToDevice => "on device",
                Direction::HostToHost => "on host",
                Direction::Unknown => "unknown direction",
            };
            format!("{name} {} ({})", units::count(count), or_unknown(bytes, units::bytes))
        });
        parts.reduce(|line, part| line + "; " + &part)
    }

    fn live_resources(&self) -> Option<String> {
        let parts = ["stream", "event", "graph"].into_iter().filter_map(|kind| {
            let resources = self.summary.resources.iter().map(|resource| &resource.row);
            let live = resources.filter(|row| row.kind == kind).map(|row| row.live);
            Some(units::counted(live.reduce(u64::saturating_add)?, kind))
        });
        parts.reduce(|line, part| line + ", " + &part)
    }

    fn graph_replays(&self) -> Option<String> {
        let replays = self.summary.graphs.iter().map(|graph| graph.row.replays);
        let graphs = replays.clone().filter(|&replays| replays > 0).count() as u64;
        (graphs > 0).then(|| {
            format!(
                "{} of {}",
                units::counted(sum(replays), "replay"),
                units::counted(graphs, "graph")
            )
        })
    }

    fn profilers(&self) -> impl Iterator<Item = String> {
        let profilers = self.summary.profilers.iter();
        profilers.map(|profiler| self.label(profiler, profiler_line(&profiler.row)))
    }

    fn open_calls(&self) -> impl Iterator<Item = String> {
        self.summary.in_flight.iter().map(|call| {
            let age = self.time_to_end(call, call.row.start_ns);
            self.label(call, format!("thread {} in {} for {age}", call.row.tid, call.row.name))
        })
    }

    fn last_collectives(&self) -> impl Iterator<Item = String> {
        self.summary.last_collectives.iter().map(|collective| {
            let row = &collective.row;
            let rank = or_unknown(row.rank, |rank| rank.to_string());
            let sequence = or_unknown(row.sequence, |sequence| sequence.to_string());
            let since =
                if row.sequence_from == SequenceFrom::Attach { " since attach" } else { "" };
            let age = self.time_to_end(collective, row.start_ns);
            let line = format!(
                "rank {rank}: {}, number {sequence}{since}, {age} before the end",
                row.name
            );
            self.label(collective, line)
        })
    }

    fn time_to_end<T>(&self, row: &PerProcess<T>, time_ns: u64) -> String {
        units::duration(self.summary.end_ns(row).saturating_sub(time_ns))
    }

    /// The processes of a job wait for each other, so the one that was slowed most sets the pace.
    fn slowdown(&self) -> Option<String> {
        if self.summary.apis.is_empty() {
            return None;
        }
        let slowdowns = self.summary.processes.iter().filter_map(|process| process.row.slowdown);
        let amount = match 100.0 * slowdowns.reduce(f64::max)? {
            ..0.1 => "by less than 0.1%".to_owned(),
            percent @ ..3.0 => format!("by about {percent:.1}%"),
            percent @ ..400.0 => format!("by about {percent:.0}%"),
            // The job's own time is what is left after the probes'. When little is left, a small
            // error in the cost of a probe makes any figure meaningless.
            _ => "by more than 400%; try --budget".to_owned(),
        };
        Some(format!("slowed the job {amount}"))
    }
}

/// Rows for the first `limit` of `lines`, with the title beside the first.
fn titled(title: &str, lines: impl IntoIterator<Item = String>, limit: usize) -> Vec<Vec<String>> {
    let mut lines = Vec::from_iter(lines);
    if lines.len() > limit {
        let left_out = lines.split_off(limit).len();
        lines.push(format!("{left_out} more (--json)"));
    }
    let titles = std::iter::once(title).chain(std::iter::repeat(""));
    titles.zip(lines).map(|(title, line)| cells![title, line]).collect()
}

fn errors(apis: &[ApiRow]) -> impl Iterator<Item = String> {
    apis.iter().flat_map(|api| {
        let counts = api.error_counts.iter();
        counts.map(|(error, &count)| format!("{}: {error} ({})", api.name, units::count(count)))
    })
}

fn profiler_line(row: &ProfilerRow) -> String {
    let mut line = format!("{} uses {}", row.client.as_deref().unwrap_or("the target"), row.name);
    if !row.activities.is_empty() {
        line += &format!(" for {}", row.activities.join(", "));
    }
    line += &format!(
        ": {}, {} joined to calls, {} not",
        units::counted(row.records, "record"),
        units::count(row.joined),
        units::count(row.unjoined),
    );
    if let Some(dropped) = row.dropped {
        line += &format!("; it dropped {}", units::count(dropped));
    }
    if row.clock.is_none() && (row.joined > 0 || row.unjoined > 0) {
        line += "; clock unknown";
    }
    line
}
