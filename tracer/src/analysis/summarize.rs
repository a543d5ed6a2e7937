//! Puts the summary together from what the processes and the analyzers know.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::coverage::{self, UntimedCalls};
use super::driver::{Driver, Job};
use super::process::Process;
use super::tables::{Span, Tables};
use super::trace::Trace;
use crate::catalog::Kind;
use crate::model::event::ProcessId;
use crate::model::summary::{
    Coverage, FindingRow, InFlightRow, ProcessRow, RecordingRow, Summary, SummaryMeta,
};
use crate::recording::merge::CommonClock;

/// The order of a process's findings. Those of other kinds follow them.
const FINDINGS_IN_ORDER: [&str; 5] =
    ["sync_share", "memory_growth", "synchronous_copies", "small_copies", "allocation_churn"];

pub fn all(traces: &[Trace], job: &Job, clock: &CommonClock) -> Summary {
    let mut summary = Summary { schema: 1, ..Summary::default() };
    summary.coverage.complete = true;
    summary.coverage.notes.extend(clock.assumption());
    // The job's own tables belong to no recording, so they are counted with the first.
    let mut evictions = job.analyzers.iter().map(|analyzer| analyzer.evictions()).sum();
    for trace in traces {
        let info = &trace.info;
        let coverage = add_trace(&mut summary, trace, job, std::mem::take(&mut evictions));
        let meta = SummaryMeta {
            trace: info.meta.clone(),
            duration_ns: info.now_ns.saturating_sub(info.meta.start_ns),
            device_times: summary.meta.device_times,
        };
        if info.source.is_merged {
            let origin = &info.source.origin;
            coverage::merge(&mut summary.coverage, &coverage, origin);
            summary.recordings.push(RecordingRow::new(
                origin.clone(),
                &meta,
                &coverage,
                info.source.clock.shift_ns,
            ));
            summary.meta.trace = clock.first.clone().unwrap_or_default();
            summary.meta.duration_ns =
                summary.meta.duration_ns.max(info.now_ns.saturating_sub(clock.start_ns()));
        } else {
            summary.meta = meta;
            summary.coverage = coverage;
        }
    }
    job.analyzers.iter().for_each(|analyzer| analyzer.conclude(&mut summary));
    put_deaths_first(&mut summary);
    summary
}

pub fn one_process(trace: &Trace, id: ProcessId, job: &Job) -> Summary {
    let mut summary = Summary::default();
    let mut coverage = Coverage { notes: Vec::new(), ..*trace.gaps.coverage() };
    if let Some(driver) = trace.drivers.get(id) {
        add_process(&mut summary, &mut coverage, driver, trace, job);
    }
    Summary { coverage, ..summary }
}

/// Gives the trace's own coverage.
fn add_trace(summary: &mut Summary, trace: &Trace, job: &Job, more_evictions: u64) -> Coverage {
    let mut coverage = trace.gaps.coverage().clone();
    coverage.evictions = coverage.evictions.saturating_add(more_evictions);
    coverage.lost_events = trace.lost_events();
    let first_api = summary.apis.len();
    let first_running = summary.in_flight.len();
    for driver in trace.drivers.iter() {
        add_process(summary, &mut coverage, driver, trace, job);
    }
    let apis = summary.apis[first_api..].iter().map(|of| &of.row);
    coverage.unpaired_calls = apis.clone().fold(0, |sum, api| sum.saturating_add(api.unpaired));
    let untimed = UntimedCalls {
        running: (summary.in_flight.len() - first_running) as u64,
        cut: apis.filter_map(|api| Some(api.sampled?.cut_calls)).sum(),
    };
    let tallies = trace.drivers.iter().flat_map(|driver| &driver.process.apis);
    trace.gaps.complete(&mut coverage, &trace.info.meta, tallies, untimed);
    coverage
}

fn add_process(
    summary: &mut Summary,
    coverage: &mut Coverage,
    driver: &Driver,
    trace: &Trace,
    job: &Job,
) {
    let process = &driver.process;
    let first_finding = summary.findings.len();
    let span =
        Span { start_ns: process.start_ns, end_ns: process.end_ns.unwrap_or(trace.info.now_ns) };
    let mut tables =
        Tables { summary, owner: &process.owner, coverage, span, meta: &trace.info.meta };
    tables.add(|summary| &mut summary.processes, [process_row(process, span)]);
    tables.finding(FindingRow::KILLED, killed(process));
    add_calls(process, &mut tables);
    for analyzer in driver.analyzers.iter().chain(&job.analyzers) {
        analyzer.report(process, &mut tables);
    }
    let evictions: u64 = driver.analyzers.iter().map(|analyzer| analyzer.evictions()).sum();
    coverage.evictions = coverage.evictions.saturating_add(evictions + process.evictions());
    summary.findings[first_finding..].sort_by_key(|of| {
        FINDINGS_IN_ORDER.iter().position(|kind| *kind == of.row.kind).unwrap_or(usize::MAX)
    });
}

fn process_row(process: &Process, span: Span) -> ProcessRow {
    let info = &process.info;
    ProcessRow {
        command: info.command.clone(),
        container_pid: info.container_pid,
        rank: info.rank,
        rank_source: info.rank.map(|_| "environment"),
        attached_late: info.attached_late,
        returns: if info.safe_returns { "safe" } else { "auto" },
        probed_functions: info.probed_functions,
        added_ns: process.added_ns,
        slowdown: process
            .added_ns
            .map(|added_ns| process.threads.slowdown(added_ns, span.length_ns())),
        killed_by: info.killed_by,
        vendors: info.vendors.clone(),
        libraries: info.libraries.clone(),
    }
}

/// The API table, and the calls that are still running.
fn add_calls(process: &Process, tables: &mut Tables) {
    let called = process
        .apis
        .iter()
        .filter(|tally| tally.totals.calls > 0 && tally.api.kind != Kind::Report);
    let mut apis: Vec<_> = called.map(|tally| tally.row()).collect();
    apis.iter_mut().for_each(|api| process.sampling.annotate(api));
    apis.sort_by_key(|api| (Reverse(api.total_ns), api.name.clone()));
    tables.add(|summary| &mut summary.apis, apis);
    tables.coverage.sampled_apis += process.sampling.count();
    tables.coverage.notes.extend(process.sampling.note(process.info.pid));
    let running = process.running_calls().map(|open| InFlightRow {
        tid: open.entry.tid,
        name: open.api.name.clone(),
        start_ns: open.entry.time_ns,
    });
    tables.add(|summary| &mut summary.in_flight, running);
}

fn killed(process: &Process) -> Option<String> {
    let signal = process.info.killed_by?;
    let name = signal_hook::low_level::signal_name(signal)
        .map_or(format!("signal {signal}"), |name| format!("{name} (signal {signal})"));
    let who = process.info.rank.map_or("The process".to_owned(), |rank| format!("Rank {rank}"));
    Some(format!("{who} died of {name}"))
}

/// When ranks die together, a crash is more often the cause, and being told to end the consequence.
fn put_deaths_first(summary: &mut Summary) {
    let signals: FxHashMap<_, _> =
        summary.processes.iter().filter_map(|of| Some((of.process, of.row.killed_by?))).collect();
    summary.findings.sort_by_key(|of| {
        let was_told = matches!(
            signals.get(&of.process),
            Some(&(libc::SIGTERM | libc::SIGINT | libc::SIGHUP))
        );
        let is_death = of.row.kind == FindingRow::KILLED;
        (!is_death, is_death && was_told)
    });
}
