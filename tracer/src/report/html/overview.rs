//! What was traced, what stands out, and what the trace misses.

use std::collections::BTreeSet;

use super::Page;
use super::markup::{Cell, escape, list, note, table, titled};
use crate::base::units;
use crate::model::record::MemoryKind;
use crate::model::summary::{ApiRow, PerProcess, Summary};
use crate::report::merged;
use crate::report::text::screen::short_command;

fn sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}

impl Page<'_> {
    pub(super) fn title(&self) -> String {
        let processes = &self.summary.processes;
        // Not the shell or launcher that started the job.
        let has_calls =
            |of: &&PerProcess<_>| self.summary.apis.iter().any(|api| api.process == of.process);
        let Some(first) = processes.iter().find(has_calls).or(processes.first()) else {
            return "No process".to_owned();
        };
        let command = short_command(&first.row.command);
        match processes.len() as u64 {
            1 => command,
            all => format!("{command} ({})", units::counted(all, "process")),
        }
    }

    pub(super) fn heading(&self) -> String {
        let Summary { meta, processes, coverage, kernels, memory, .. } = self.summary;
        let vendors: BTreeSet<_> = processes.iter().flat_map(|it| it.row.vendors.clone()).collect();
        let start = meta.trace.start_utc.get(..19).unwrap_or("?").replace('T', " ");
        let hosts = BTreeSet::from_iter(self.summary.recordings.iter().map(|it| &*it.origin.host));
        let hosts = match hosts.len() {
            0 => meta.trace.host.clone(),
            1..=4 => Vec::from_iter(hosts).join(", "),
            many => units::counted(many as u64, "host"),
        };
        let mut metadata = vec![hosts, format!("{start} UTC")];
        metadata.extend(vendors);
        metadata.extend(self.is_late().then(|| "attached late".to_owned()));

        let estimate = if self.apis.iter().any(|api| api.sampled.is_some()) { "~" } else { "" };
        let at_least = if merged::misses_launches(self.apis.iter(), coverage) { "≥" } else { "" };
        let errors = sum(self.apis.iter().map(|api| api.errors));
        let mut tiles = vec![
            ("traced", units::duration(self.period.length_ns()), false),
            (
                "calls",
                format!("{estimate}{}", units::count(sum(self.apis.iter().map(ApiRow::all_calls)))),
                false,
            ),
            ("errors", units::count(errors), errors > 0),
        ];
        if !kernels.is_empty() {
            let launches = units::count(sum(kernels.iter().map(|of| of.row.launches)));
            tiles.push(("kernel launches", format!("{at_least}{launches}"), false));
        }
        let on_device = memory.iter().filter(|of| of.row.kind == MemoryKind::Device);
        if let Some(peak) =
            on_device.map(|of| of.row.peak_bytes).reduce(|one, other| Some(one?.max(other?)))
        {
            tiles.push((
                if self.is_late() { "peak growth on a device" } else { "peak on a device" },
                peak.map_or("?".to_owned(), units::bytes),
                false,
            ));
        }
        tiles.push(("coverage", self.verdict().to_owned(), !coverage.complete));
        let tiles = tiles.into_iter().map(|(name, value, is_alarming)| {
            format!(
                "<div><dt>{name}<dd{}>{value}</div>",
                if is_alarming { " class=alarm" } else { "" }
            )
        });
        format!(
            "<header><h1>{}</h1>{}<dl>{}</dl></header>",
            escape(&self.title()),
            note(&metadata.join(" · ")),
            String::from_iter(tiles)
        )
    }

    fn verdict(&self) -> &'static str {
        if self.summary.coverage.complete { "complete" } else { "incomplete" }
    }

    pub(super) fn findings(&self) -> String {
        let findings = self.summary.findings.iter().map(|of| self.about(of, &of.row.text));
        let errors = self.apis.iter().flat_map(|api| {
            api.error_counts.iter().map(|(error, &count)| {
                format!(
                    "{} failed {} with {error}",
                    merged::api_name(&api.name),
                    units::counted(count, "time")
                )
            })
        });
        Some(list(findings.chain(errors)))
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| note("Nothing stands out."))
    }

    pub(super) fn processes(&self) -> String {
        let rows = self.summary.processes.iter().map(|of| {
            let row = &of.row;
            let libraries = row.libraries.iter().map(|library| {
                let file = library.path.rsplit('/').next().unwrap_or_default();
                library
                    .version
                    .as_ref()
                    .map_or(file.to_owned(), |version| format!("{file} ({version})"))
            });
            let if_known = |number: Option<u32>| {
                Cell::text(number.map(|it| it.to_string()).unwrap_or_default())
            };
            vec![
                ("process", Cell::text(self.summary.name_of(of))),
                ("pid in its container", if_known(row.container_pid)),
                ("command", Cell::code(&row.command)),
                ("runtimes", Cell::code(Vec::from_iter(libraries).join(", "))),
                ("functions probed", Cell::count(row.probed_functions as u64)),
            ]
        });
        table("traced-processes", rows)
    }

    pub(super) fn coverage(&self) -> String {
        let Summary { coverage, in_flight, meta, .. } = self.summary;
        let meaning = match coverage.complete {
            true => "no event was lost, no function refused, and nothing sampled",
            false => "the figures above miss what these notes say",
        };
        let open = in_flight.iter().map(|of| {
            self.about(of, &format!("thread {} in {}", of.row.tid, merged::api_name(&of.row.name)))
        });
        let trace = &meta.trace;
        [
            format!("<p>The trace is <b>{}</b>: {meaning}.</p>", self.verdict()),
            list(coverage.notes.iter().cloned()),
            titled("Still running at the end", list(open)),
            note(&format!(
                "Recorded by npu-trace {} on Linux {}.",
                trace.tracer_version, trace.kernel
            )),
        ]
        .concat()
    }
}
