//! What was traced, what stands out, and what the trace misses.

use std::collections::BTreeSet;

use super::Page;
use super::markup::{Cell, escape, list, note, table, titled};
use crate::base::units;
use crate::model::record::MemoryKind;
use crate::model::summary::{ApiRow, PerProcess, Summary};
use crate::report::merged::{self, sum};
use crate::report::names::{
    api_name, estimate_mark, file_name, lower_bound_mark, or_unknown, short_command, verdict,
};

/// More hosts than this are counted, and not named.
const MAX_NAMED_HOSTS: usize = 4;

impl Page<'_> {
    pub(super) fn title(&self) -> String {
        let processes = &self.summary.processes;
        // The first process is often only the shell or launcher that started the job.
        let has_calls = |process: &&PerProcess<_>| {
            self.summary.apis.iter().any(|api| api.process == process.process)
        };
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
        let Summary { meta, processes, .. } = self.summary;
        let start = meta.trace.start_utc.get(..19).unwrap_or("?").replace('T', " ");
        let vendors: BTreeSet<_> =
            processes.iter().flat_map(|process| process.row.vendors.clone()).collect();
        let mut facts = vec![self.hosts(), format!("{start} UTC")];
        facts.extend(vendors);
        if self.is_attached_late() {
            facts.push("attached late".to_owned());
        }
        format!(
            "<header><h1>{}</h1>{}<dl>{}</dl></header>",
            escape(&self.title()),
            note(&facts.join(" · ")),
            self.tiles()
        )
    }

    fn hosts(&self) -> String {
        let hosts: BTreeSet<_> =
            self.summary.recordings.iter().map(|recording| &*recording.origin.host).collect();
        match hosts.len() {
            0 => self.summary.meta.trace.host.clone(),
            1..=MAX_NAMED_HOSTS => Vec::from_iter(hosts).join(", "),
            many => units::counted(many as u64, "host"),
        }
    }

    /// The headline figures.
    fn tiles(&self) -> String {
        let Summary { coverage, kernels, memory, .. } = self.summary;
        let mut tiles = tile("traced", &units::duration(self.period.length_ns()), false);

        let mark = estimate_mark(self.apis.iter().any(|api| api.sampled.is_some()));
        let calls = sum(self.apis.iter().map(ApiRow::all_calls));
        tiles += &tile("calls", &format!("{mark}{}", units::count(calls)), false);
        let errors = sum(self.apis.iter().map(|api| api.errors));
        tiles += &tile("errors", &units::count(errors), errors > 0);

        if !kernels.is_empty() {
            let mark = lower_bound_mark(merged::misses_launches(self.apis.iter(), coverage));
            let launches = sum(kernels.iter().map(|kernel| kernel.row.launches));
            tiles += &tile("kernel launches", &format!("{mark}{}", units::count(launches)), false);
        }
        let on_devices = memory.iter().filter(|pool| pool.row.kind == MemoryKind::Device);
        let peaks = on_devices.map(|pool| pool.row.peak_bytes);
        // One unknown peak makes the highest unknown.
        if let Some(peak) = peaks.reduce(|one, other| Some(one?.max(other?))) {
            let name = if self.is_attached_late() {
                "peak growth on a device"
            } else {
                "peak on a device"
            };
            tiles += &tile(name, &or_unknown(peak, units::bytes), false);
        }
        tiles + &tile("coverage", verdict(coverage), !coverage.complete)
    }

    pub(super) fn findings(&self) -> String {
        let findings =
            self.summary.findings.iter().map(|finding| self.about(finding, &finding.row.text));
        let errors = self.apis.iter().flat_map(|api| {
            api.error_counts.iter().map(|(error, &count)| {
                let times = units::counted(count, "time");
                format!("{} failed {times} with {error}", api_name(&api.name))
            })
        });
        let items = list(findings.chain(errors));
        if items.is_empty() { note("Nothing stands out.") } else { items }
    }

    pub(super) fn processes(&self) -> String {
        let rows = self.summary.processes.iter().map(|process| {
            let row = &process.row;
            let libraries = row.libraries.iter().map(|library| {
                let file = file_name(&library.path);
                library
                    .version
                    .as_ref()
                    .map_or(file.to_owned(), |version| format!("{file} ({version})"))
            });
            let container_pid = row.container_pid.map(|pid| pid.to_string()).unwrap_or_default();
            vec![
                ("process", Cell::text(self.summary.name_of(process))),
                ("pid in its container", Cell::text(container_pid)),
                ("command", Cell::code(&row.command)),
                ("runtimes", Cell::code(Vec::from_iter(libraries).join(", "))),
                ("functions probed", Cell::count(row.probed_functions as u64)),
            ]
        });
        table("traced-processes", rows)
    }

    pub(super) fn coverage(&self) -> String {
        let Summary { coverage, in_flight, meta, .. } = self.summary;
        let meaning = if coverage.complete {
            "no event was lost, no function refused, and nothing sampled"
        } else {
            "the figures above miss what these notes say"
        };
        let open = in_flight.iter().map(|call| {
            self.about(call, &format!("thread {} in {}", call.row.tid, api_name(&call.row.name)))
        });
        let trace = &meta.trace;
        [
            format!("<p>The trace is <b>{}</b>: {meaning}.</p>", verdict(coverage)),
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

fn tile(name: &str, value: &str, is_alarming: bool) -> String {
    let class = if is_alarming { " class=alarm" } else { "" };
    format!("<div><dt>{name}<dd{class}>{value}</div>")
}
