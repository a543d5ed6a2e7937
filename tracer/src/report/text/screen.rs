//! The default summary. It aims to fit one screen, and leaves out sections with nothing to say.

mod answers;
mod kernels;

use std::collections::BTreeMap;

use wildmatch::WildMatch;

use super::histogram;
use super::table::{cells, table};
use crate::base::text::printable;
use crate::base::units;
use crate::model::summary::{ApiRow, PerProcess, SequenceFrom, Summary};
use crate::report::merged;

const API_ROWS: usize = 10;
const OTHER_ROWS: usize = 8;
const NOTES: usize = 6;

#[derive(Default)]
pub struct Style {
    pub histograms: bool,
    /// If there are any, exactly the APIs that match are shown.
    pub apis: Vec<WildMatch>,
}

pub fn render(summary: &Summary, style: &Style) -> String {
    let screen = Screen { summary, is_single: summary.processes.len() <= 1 };
    let apis = screen.merged_apis(style);
    let histograms = apis.iter().filter(|_| style.histograms).map(histogram::draw);
    let sections = [screen.heading(), screen.findings(), screen.apis(&apis, style)]
        .into_iter()
        .chain(histograms)
        .chain([
            screen.waits(),
            screen.slow_calls(),
            screen.memory(),
            screen.kernels(),
            screen.collectives(),
            screen.heaps(),
            screen.closing_lines(&apis),
        ]);
    sections.filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn or_unknown<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or_else(|| "?".to_owned(), show)
}

/// A table under its titles, cut to `limit` rows.
fn section(
    alignment: &str,
    titles: Vec<String>,
    rows: Vec<Vec<String>>,
    limit: usize,
    hint: &str,
) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let left_out = rows.len().saturating_sub(limit);
    let rows: Vec<_> = [titles].into_iter().chain(rows.into_iter().take(limit)).collect();
    let more = if left_out > 0 { format!("{left_out} more ({hint})\n") } else { String::new() };
    table(alignment, &rows) + &more
}

struct Screen<'a> {
    summary: &'a Summary,
    is_single: bool,
}

impl Screen<'_> {
    /// Names the process where there are several.
    fn label<T>(&self, of: &PerProcess<T>, text: impl std::fmt::Display) -> String {
        if self.is_single {
            text.to_string()
        } else {
            format!("{} {text}", self.summary.name_of(of))
        }
    }

    fn heading(&self) -> String {
        let Summary { meta, processes, .. } = self.summary;
        let mut text = String::new();
        for PerProcess { pid, origin, row, .. } in processes.iter().take(OTHER_ROWS) {
            let inner = row.container_pid.map(|pid| format!(" ({pid} in its container)"));
            let rank = row.rank.map(|rank| format!("  rank {rank}"));
            let (inner, rank) = (inner.unwrap_or_default(), rank.unwrap_or_default());
            let line = format!(
                "{}  pid {pid}{inner}{rank}  {}",
                short_command(&row.command),
                origin.as_ref().map_or(&*meta.trace.host, |origin| &origin.host)
            );
            text += &(printable(&line) + "\n");
        }
        if processes.len() > OTHER_ROWS {
            text += &format!("{} more processes (--json)\n", processes.len() - OTHER_ROWS);
        }
        let mut vendors: Vec<_> = processes.iter().flat_map(|it| it.row.vendors.clone()).collect();
        vendors.sort();
        vendors.dedup();
        let vendors = if vendors.is_empty() { String::new() } else { vendors.join(", ") + "   " };
        let late =
            if processes.iter().any(|it| it.row.attached_late) { ", attached late" } else { "" };
        let times =
            if meta.device_times { "API times are host times" } else { "times are host times" };
        let (length, start) =
            (units::duration(meta.duration_ns), meta.trace.start_utc.get(11..19).unwrap_or("?"));
        text + &printable(&format!("{vendors}{length} from {start} UTC{late}; {times}")) + "\n"
    }

    fn merged_apis(&self, style: &Style) -> Vec<ApiRow> {
        let is_shown = |row: &&ApiRow| {
            style.apis.is_empty() || style.apis.iter().any(|glob| glob.matches(&row.name))
        };
        let mut apis = merged::apis(self.summary.apis.iter().map(|of| &of.row).filter(is_shown));
        apis.iter_mut().for_each(|api| api.name = merged::api_name(&api.name).into());
        apis
    }

    fn apis(&self, apis: &[ApiRow], style: &Style) -> String {
        if self.summary.apis.is_empty() {
            return self.no_calls();
        }
        if apis.is_empty() {
            return "None of the APIs that were called matches --api.\n".to_owned();
        }
        let row = |api: &ApiRow| {
            let times = [api.total_ns, api.p50_ns, api.p99_ns, api.max_ns]
                .map(|ns| or_unknown(ns, units::duration));
            [
                cells![
                    api.name,
                    format!(
                        "{}{}",
                        if api.sampled.is_some() { "~" } else { "" },
                        units::count(api.all_calls())
                    ),
                    units::count(api.errors)
                ],
                times.into(),
            ]
            .concat()
        };
        let titles = cells!["API", "calls", "errors", "total", "p50", "p99", "max"];
        let limit = if style.apis.is_empty() { API_ROWS } else { usize::MAX };
        section("lrrrrrr", titles, apis.iter().map(row).collect(), limit, "--api GLOB")
    }

    fn no_calls(&self) -> String {
        let processes = || self.summary.processes.iter().map(|it| &it.row);
        let probed = processes().map(|it| it.probed_functions as u64).fold(0, u64::saturating_add);
        let mut paths: Vec<_> =
            processes().flat_map(|it| &it.libraries).map(|it| printable(&it.path)).collect();
        paths.sort();
        paths.dedup();
        paths.truncate(OTHER_ROWS);
        if probed == 0 {
            return "No calls were seen, and nothing was probed: no chosen API is in any mapped file.\n\
                    Try `npu-trace ps` to find the process that uses the accelerator, and `npu-trace list -p PID`.\n"
                .to_owned();
        }
        format!(
            "No calls were seen. Probed {} in:\n  {}\n\
             The job may be idle, or inside one call since before the trace. Try a longer --duration,\n\
             or `npu-trace ps` to find the process that does the work.\n",
            units::counted(probed, "function"),
            paths.join("\n  ")
        )
    }

    fn memory(&self) -> String {
        let Summary { memory, processes, .. } = self.summary;
        let is_late = memory
            .iter()
            .any(|of| processes.iter().any(|it| it.process == of.process && it.row.attached_late));
        let row = |of: &PerProcess<crate::model::summary::MemoryRow>| {
            let row = &of.row;
            let place = merged::memory_place(row);
            let size = |bytes| {
                or_unknown(bytes, |it| {
                    format!("{}{}", if is_late { "+" } else { "" }, units::bytes(it))
                })
            };
            let counts = format!("{}/{}", units::count(row.allocations), units::count(row.frees));
            let older = (row.unknown_frees > 0)
                .then(|| units::counted(row.unknown_frees, "free") + " of older memory");
            cells![
                self.label(of, place),
                size(row.live_bytes),
                size(row.peak_bytes),
                counts,
                older.unwrap_or_default()
            ]
        };
        let titles = cells![
            "MEMORY",
            if is_late { "growth since attach" } else { "live" },
            "peak",
            "allocations/frees"
        ];
        section("lrrrl", titles, memory.iter().map(row).collect(), 2 * OTHER_ROWS, "--json")
    }

    fn collectives(&self) -> String {
        let row = |of: &PerProcess<crate::model::summary::CollectiveRow>| {
            let row = &of.row;
            let guessed = if row.rank_source == Some("environment") { " (launcher's)" } else { "" };
            let since = match row.sequence_from {
                SequenceFrom::Attach => " since attach",
                SequenceFrom::Sampled => " of those seen",
                _ => "",
            };
            cells![
                self.label(of, &row.name),
                or_unknown(row.communicator_id.or(row.communicator), |it| it.to_string()),
                or_unknown(row.rank, |rank| format!("{rank}{guessed}")),
                units::count(row.calls),
                or_unknown(row.bytes, units::bytes),
                format!("{}{since}", row.last_sequence),
            ]
        };
        let titles =
            cells!["COLLECTIVES", "communicator", "rank", "calls", "bytes", "last sequence"];
        section(
            "lllrrl",
            titles,
            self.summary.collectives.iter().map(row).collect(),
            OTHER_ROWS,
            "--json",
        )
    }

    fn heaps(&self) -> String {
        let row = |of: &PerProcess<crate::model::summary::HeapRow>| {
            let row = &of.row;
            let name =
                row.entity.map_or("aclshmem".to_owned(), |entity| format!("entity {entity}"));
            let sizes = [row.live_bytes, row.peak_bytes, row.registered_bytes].map(units::bytes);
            let rank = or_unknown(row.rank, |rank| rank.to_string());
            [cells![self.label(of, name), rank, row.state], sizes.into()].concat()
        };
        let titles = cells!["SYMMETRIC HEAP", "rank", "state", "live", "peak", "registered"];
        section(
            "lllrrr",
            titles,
            self.summary.heaps.iter().map(row).collect(),
            OTHER_ROWS,
            "--json",
        )
    }

    fn closing_lines(&self, apis: &[ApiRow]) -> String {
        let Summary { resources, graphs, profilers, in_flight, coverage, .. } = self.summary;
        let mut rows = Vec::new();
        let mut add = |title: &str, lines: Vec<String>, limit: usize| {
            let more =
                (lines.len() > limit).then(|| format!("{} more (--json)", lines.len() - limit));
            let lines = lines.into_iter().take(limit).chain(more).filter(|line| !line.is_empty());
            rows.extend(
                lines
                    .enumerate()
                    .map(|(index, line)| cells![if index == 0 { title } else { "" }, line]),
            );
        };
        let errors =
            apis.iter().flat_map(|api| api.error_counts.iter().map(move |error| (api, error)));
        let errors = errors
            .map(|(api, (name, count))| format!("{}: {name} ({})", api.name, units::count(*count)));
        add("ERRORS", errors.collect(), 4);
        add("COPIES", vec![self.copies()], 1);

        let live = ["stream", "event", "graph"].into_iter().filter_map(|kind| {
            let live = resources.iter().filter(|it| it.row.kind == kind).map(|it| it.row.live);
            Some(units::counted(live.reduce(u64::saturating_add)?, kind))
        });
        add("LIVE", vec![live.collect::<Vec<_>>().join(", ")], 1);
        let replays = graphs.iter().map(|it| it.row.replays).sum::<u64>();
        if replays > 0 {
            let replayed = graphs.iter().filter(|it| it.row.replays > 0).count() as u64;
            add(
                "GRAPHS",
                vec![format!(
                    "{} of {}",
                    units::counted(replays, "replay"),
                    units::counted(replayed, "graph")
                )],
                1,
            );
        }
        add("PROFILER", profilers.iter().map(|of| self.label(of, profiler(&of.row))).collect(), 4);
        let open = in_flight.iter().map(|of| {
            let age = units::duration(self.summary.end_ns(of).saturating_sub(of.row.start_ns));
            self.label(of, format!("thread {} in {} for {age}", of.row.tid, of.row.name))
        });
        add("IN FLIGHT", open.collect(), 4);
        add("LAST", self.last_collectives(), OTHER_ROWS);
        add("TRACING", self.slowdown().into_iter().collect(), 1);
        let verdict = if coverage.complete { "complete" } else { "incomplete" };
        add("COVERAGE", [&[verdict.to_owned()], &coverage.notes[..]].concat(), 1 + NOTES);
        table("ll", &rows)
    }

    /// The slowest process holds up the others.
    fn slowdown(&self) -> Option<String> {
        let all = self.summary.processes.iter().filter_map(|it| it.row.slowdown);
        let slowdown = all.reduce(f64::max).filter(|_| !self.summary.apis.is_empty())?;
        let amount = match 100.0 * slowdown {
            ..0.1 => "by less than 0.1%".to_owned(),
            percent @ ..3.0 => format!("by about {percent:.1}%"),
            percent @ ..400.0 => format!("by about {percent:.0}%"),
            // Here a small error in the price of a probe makes a large one in the rest.
            _ => "by more than 400%; try --budget".to_owned(),
        };
        Some(format!("slowed the job {amount}"))
    }

    fn copies(&self) -> String {
        let mut sums = BTreeMap::<_, (u64, Option<u64>)>::new();
        for PerProcess { row, .. } in &self.summary.copies {
            let (count, bytes) = sums.entry(row.direction).or_insert((0, Some(0)));
            *count += row.count;
            *bytes = bytes.zip(row.bytes).map(|(sum, part)| sum.saturating_add(part));
        }
        let part = |(direction, (count, bytes)): (crate::model::record::Direction, _)| {
            let name = match direction.name() {
                "host_to_device" => "to device",
                "device_to_host" => "to host",
                "device_to_device" => "on device",
                "host_to_host" => "on host",
                _ => "unknown direction",
            };
            format!("{name} {} ({})", units::count(count), or_unknown(bytes, units::bytes))
        };
        sums.into_iter().map(part).collect::<Vec<_>>().join("; ")
    }
}

fn profiler(row: &crate::model::summary::ProfilerRow) -> String {
    let client = row.client.as_deref().unwrap_or("the target");
    let activities = if row.activities.is_empty() {
        String::new()
    } else {
        format!(" for {}", row.activities.join(", "))
    };
    let dropped = row.dropped.map(|dropped| format!("; it dropped {}", units::count(dropped)));
    let clock =
        if row.clock.is_none() && row.joined + row.unjoined > 0 { "; clock unknown" } else { "" };
    format!(
        "{client} uses {}{activities}: {}, {} joined to calls, {} not{}{clock}",
        row.name,
        units::counted(row.records, "record"),
        units::count(row.joined),
        units::count(row.unjoined),
        dropped.unwrap_or_default(),
    )
}

/// The program without its folder, and the start of its arguments.
pub fn short_command(command: &str) -> String {
    let words = command
        .split(' ')
        .map(|word| word.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or(word));
    let short = words.collect::<Vec<_>>().join(" ");
    if short.chars().count() <= 40 {
        short
    } else {
        short.chars().take(37).chain("...".chars()).collect()
    }
}
