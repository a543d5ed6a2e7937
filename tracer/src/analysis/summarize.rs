//! Puts the summary together from the state of an analysis.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::findings::{self, Span};
use super::process::{Process, in_flight};
use super::{Analysis, Sink};
use crate::base::units::{self, counted, duration};
use crate::catalog::Kind;
use crate::model::event::ProcessId;
use crate::model::summary::{
    Coverage, PerProcess, ProcessRow, SequenceFrom, SlowCallRow, Summary, SummaryMeta,
};

impl<S: Sink> Analysis<S> {
    /// Only the tables of one process.
    pub fn summary_of(&self, id: ProcessId) -> Summary {
        let mut summary = Summary::default();
        self.processes
            .get(&id)
            .into_iter()
            .for_each(|process| add_process(&mut summary, process, self.last_ns));
        summary
    }

    pub fn summary(&self) -> Summary {
        let meta = SummaryMeta {
            trace: self.meta.clone(),
            duration_ns: self.last_ns.saturating_sub(self.meta.start_ns),
            device_times: self.processes.values().any(|process| process.work.has_device_times),
        };
        let mut summary =
            Summary { schema: 1, meta, coverage: self.coverage.clone(), ..Default::default() };
        for process in self.processes.values() {
            add_process(&mut summary, process, self.last_ns);
            add_answers(&mut summary, process, self.last_ns);
        }
        summary.findings.extend(findings::late_rank(&self.shared.arrivals));
        summary.put_deaths_first();
        if let Some(threshold_ns) = self.meta.slower_than_ns {
            let note = format!(
                "Only calls of {} or more were recorded, so there is only the API table, which is complete.",
                duration(threshold_ns)
            );
            summary.coverage.notes.push(note);
        }
        let coverage = &mut summary.coverage;
        coverage.lost_events = self.lost_events();
        coverage.unpaired_calls =
            summary.apis.iter().fold(0, |sum, api| sum.saturating_add(api.row.unpaired));
        let cut = summary.apis.iter().filter_map(|api| Some(api.row.sampled?.cut_calls)).sum();
        let untimed = note_untimed(coverage, self.processes.values());
        add_notes(coverage, summary.in_flight.len() as u64, cut, untimed, self.notes_left_out);
        summary
    }
}

fn add_process(summary: &mut Summary, process: &Process, last_ns: u64) {
    let (info, wall_ns) = (&process.info, Span::of(process, last_ns).length_ns());
    let row = ProcessRow {
        command: info.command.clone(),
        container_pid: info.container_pid,
        rank: info.rank,
        rank_source: info.rank.map(|_| "environment"),
        attached_late: info.attached_late,
        returns: if info.safe_returns { "safe" } else { "auto" },
        probed_functions: info.probed_functions,
        added_ns: process.added_ns,
        slowdown: process.added_ns.map(|added_ns| process.threads.slowdown(added_ns, wall_ns)),
        killed_by: info.killed_by,
        vendors: info.vendors.clone(),
        libraries: info.libraries.clone(),
    };
    add(&mut summary.processes, process, [row]);

    let called = process.apis.iter().filter(|tally| tally.totals.calls > 0);
    let called = called.filter(|tally| tally.api.kind != Kind::Report);
    let mut apis: Vec<_> = called.map(|tally| tally.row()).collect();
    apis.iter_mut().for_each(|api| process.sampling.annotate(api));
    summary.coverage.sampled_apis += process.sampling.count();
    summary.coverage.notes.extend(process.sampling.note(info.pid));
    apis.sort_by_key(|api| (Reverse(api.total_ns), api.name.clone()));
    add(&mut summary.apis, process, apis);

    let doubt = memory_doubt(process, &summary.coverage);
    let memory: Vec<_> = process.ledger.rows(doubt.is_none()).collect();
    if let Some(doubt) = doubt.filter(|_| !memory.is_empty()) {
        let note =
            format!("The live and peak memory of pid {} are unknown, because {doubt}.", info.pid);
        summary.coverage.notes.push(note);
    }
    add(&mut summary.memory, process, memory);
    add(&mut summary.copies, process, process.work.copies());
    add(&mut summary.kernels, process, process.work.kernels());
    let mut collectives: Vec<_> = process.collectives.rows().collect();
    if process.sampling.touches(&[Kind::Collective, Kind::Join, Kind::Leave]) {
        collectives
            .iter_mut()
            .for_each(|row| (row.sequence_from, row.bytes) = (SequenceFrom::Sampled, None));
    }
    add(&mut summary.collectives, process, collectives);
    add(&mut summary.resources, process, process.resources.rows());
    add(&mut summary.graphs, process, process.graphs.rows());
    add(&mut summary.heaps, process, process.heaps.rows());
    add(
        &mut summary.profilers,
        process,
        process.profiling.is_active().then(|| process.profiling.row.clone()),
    );
    add(&mut summary.dispatches, process, process.dispatches.report(info, &mut summary.coverage));
    add(&mut summary.in_flight, process, process.in_flight.iter().cloned());
    add(&mut summary.in_flight, process, process.open.iter().filter_map(in_flight));
    summary.coverage.evictions = summary.coverage.evictions.saturating_add(process.evictions());
}

fn add<T>(table: &mut Vec<PerProcess<T>>, process: &Process, rows: impl IntoIterator<Item = T>) {
    let (pid, id) = (process.info.pid, process.info.id);
    table.extend(rows.into_iter().map(|row| PerProcess { pid, process: id, origin: None, row }));
}

fn add_answers(summary: &mut Summary, process: &Process, last_ns: u64) {
    let span = Span::of(process, last_ns);
    let is_exact =
        memory_doubt(process, &summary.coverage).is_none() && process.ledger.evictions() == 0;
    add(&mut summary.findings, process, findings::in_process(process, span, is_exact));
    add(&mut summary.waits, process, process.callers.waits());
    add(&mut summary.last_collectives, process, process.collectives.last.clone());
    if is_exact {
        add(&mut summary.allocation_sites, process, process.allocations.rows(span.end_ns));
        add(&mut summary.out_of_memory, process, process.allocations.out_of_memory.clone());
    }
    let meta = &summary.meta.trace;
    let dated = process
        .callers
        .slow_calls()
        .map(|call| SlowCallRow { utc: meta.utc_of(call.start_ns), ..call });
    add(&mut summary.slow_calls, process, dated);
}

/// Why the ledger may have missed something. A missed free must not look like a leak.
fn memory_doubt(process: &Process, coverage: &Coverage) -> Option<&'static str> {
    let changes_memory =
        |kind| matches!(kind, Kind::Allocate | Kind::Free | Kind::Map | Kind::Unmap);
    if process.apis.iter().any(|it| changes_memory(it.api.kind) && it.totals.lost_events > 0) {
        Some("allocations or frees were lost")
    } else if process.sampling.touches(&[Kind::Allocate, Kind::Free, Kind::Map, Kind::Unmap]) {
        Some("allocations or frees were sampled")
    } else if coverage.damaged_chunks > 0 {
        Some("a part of the recording is damaged")
    } else if process.info.misses_frees {
        Some("not all of its frees are traced")
    } else if process.missed_memory_result {
        Some("the result of an allocation or a free was not seen")
    } else {
        None
    }
}

/// Names the APIs whose returns could not all be found, and gives their calls without a duration.
fn note_untimed<'a>(coverage: &mut Coverage, processes: impl Iterator<Item = &'a Process>) -> u64 {
    const NAMED: usize = 3;
    let mut apis = BTreeMap::<&str, (u64, u64)>::new();
    for tally in processes.flat_map(|process| &process.apis).filter(|it| it.totals.unsure_calls > 0)
    {
        let (untimed, all) = apis.entry(&tally.api.name).or_default();
        *untimed = untimed.saturating_add(tally.unpaired().min(tally.totals.unsure_calls));
        *all = all.saturating_add(tally.totals.calls);
    }
    apis.retain(|_, (untimed, _)| *untimed > 0);
    for (name, &(untimed, all)) in apis.iter().take(NAMED) {
        let part = if untimed < all {
            format!(" for {} of its calls", units::count(untimed))
        } else {
            String::new()
        };
        coverage.notes.push(format!(
            "{name} has no times or results{part}: where it returns could not be found, so it is counted at its entry."
        ));
    }
    if apis.len() > NAMED {
        coverage.notes.push(format!(
            "{} more APIs lack times too; see `npu-trace list -p`.",
            apis.len() - NAMED
        ));
    }
    apis.values().fold(0, |sum, (untimed, _)| sum.saturating_add(*untimed))
}

fn add_notes(coverage: &mut Coverage, in_flight: u64, cut: u64, untimed: u64, left_out: u64) {
    let Coverage { lost_events, evictions, .. } = *coverage;
    let never_returned =
        coverage.unpaired_calls.saturating_sub(in_flight + cut).saturating_sub(untimed);
    let notes = [
        (
            lost_events,
            "event",
            "lost to a full ring. Counts and latencies are still exact; records, copies and kernels are not. Raise --ring-size, or trace less.",
        ),
        (evictions, "item", "turned away from a full table, so some totals are too low."),
        (
            never_returned,
            "call",
            "without a duration: left by longjmp, an exception or a switch of stacks, or nested too deep.",
        ),
        (in_flight, "call", "still running at the end, and so without a duration."),
        (cut, "call", "open at the close of a window, and so without a duration."),
        (left_out, "further note", "left out."),
    ];
    let due = notes.iter().filter(|(count, ..)| *count > 0);
    coverage
        .notes
        .extend(due.map(|(count, noun, rest)| format!("{} {rest}", counted(*count, noun))));
    let gaps = [
        lost_events,
        evictions,
        coverage.refused_sites,
        coverage.blind_intervals,
        coverage.damaged_chunks,
        coverage.sampled_apis,
    ];
    coverage.complete = gaps.iter().all(|&count| count == 0);
}
