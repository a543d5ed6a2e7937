//! Reports the ledger: live memory, its call sites, and the findings that follow from them.

use super::analyzer::{Analyzer, Context, End, Ended, Outcome};
use super::process::Process;
use super::tables::{Span, Tables};
use crate::base::units;
use crate::catalog::{Api, Kind};
use crate::model::record::MemoryKind;
use crate::model::summary::{Coverage, MemoryRow};

const MIN_GROWTH_BYTES: u64 = 16 << 20;
const MIN_GROWTH_NS: u64 = 2_000_000_000;
const MIN_CHURN_FREES: u64 = 200;
const MIN_CHURN_PER_SECOND: u64 = 20;

/// All that it reports is in the process's ledger.
#[derive(Default)]
pub struct LiveMemory;

impl Analyzer for LiveMemory {
    fn follows(&self, api: &Api) -> bool {
        api.kind.changes_memory()
    }

    fn ended(&mut self, ended: &Ended, context: &mut Context) {
        let Ended { call, outcome, activities } = *ended;
        let pid = context.process.info.pid;
        let time_ns = match (outcome, call.api().kind) {
            (Outcome::Done, Kind::Allocate) if !activities.is_empty() => call.end_ns(),
            (Outcome::Done, Kind::Free) if !activities.is_empty() => Some(call.start_ns()),
            (Outcome::Done, Kind::Unmap) => Some(call.start_ns()),
            _ => None,
        };
        if let Some(time_ns) = time_ns {
            give_levels(time_ns, context);
        }
        let wants_records = context.sink.wants_memory();
        for activity in activities.iter().filter(|_| wants_records) {
            context.sink.record(&call.caused(pid, activity.clone()));
        }
    }

    fn program_ended(&mut self, end: End, context: &mut Context) {
        if let End::Exec { time_ns } = end {
            give_levels(time_ns, context);
        }
    }

    fn evictions(&self) -> u64 {
        0
    }

    fn report(&self, process: &Process, tables: &mut Tables) {
        let ledger = &process.ledger;
        let span = tables.span;
        let rows = rows(process, tables.coverage);
        let doubt = doubt(process, tables.coverage);
        if let Some(doubt) = doubt.filter(|_| !rows.is_empty()) {
            let pid = process.info.pid;
            tables.coverage.notes.push(format!(
                "The live and peak memory of pid {pid} are unknown, because {doubt}."
            ));
        }
        tables.finding("allocation_churn", churn(&rows, span));
        tables.add(|summary| &mut summary.memory, rows);
        if doubt.is_none() && ledger.evictions() == 0 {
            tables.finding("memory_growth", growth(process, span));
            tables.add(|summary| &mut summary.allocation_sites, ledger.sites.rows(span.end_ns));
            tables.add(|summary| &mut summary.out_of_memory, ledger.sites.out_of_memory.clone());
        }
    }
}

fn give_levels(time_ns: u64, context: &mut Context) {
    let process = context.process;
    context.sink.memory_changed(process.info.pid, time_ns, &mut process.ledger.rows(true));
}

pub fn rows(process: &Process, coverage: &Coverage) -> Vec<MemoryRow> {
    process.ledger.rows(doubt(process, coverage).is_none()).collect()
}

/// Why the ledger may have missed something. A missed free must not look like a leak.
fn doubt(process: &Process, coverage: &Coverage) -> Option<&'static str> {
    let mut tallies = process.apis.iter();
    if tallies.any(|tally| tally.totals.lost_events > 0 && tally.api.kind.changes_memory()) {
        Some("allocations or frees were lost")
    } else if process.sampling.touches(Kind::changes_memory) {
        Some("allocations or frees were sampled")
    } else if coverage.damaged_chunks > 0 {
        Some("a part of the recording is damaged")
    } else if process.info.misses_frees {
        Some("not all of its frees are traced")
    } else {
        process.ledger.doubt
    }
}

fn growth(process: &Process, span: Span) -> Option<String> {
    let growth = process.ledger.steady_growth()?;
    let length_ns = growth.last_ns - growth.first_ns;
    let goes_on = span.end_ns.saturating_sub(growth.last_ns) < span.length_ns() / 3;
    // A job that now and then frees a batch of older blocks grows between two batches.
    let is_most_of_the_trace = !growth.follows_unknown_free || length_ns >= span.length_ns() / 2;
    let is_large = growth.bytes >= MIN_GROWTH_BYTES && length_ns >= MIN_GROWTH_NS;
    (goes_on && is_most_of_the_trace && is_large).then(|| {
        let rate = units::bytes((growth.bytes as f64 * 60e9 / length_ns as f64) as u64);
        format!("Device memory grows steadily, by {rate}/min; `report --memory` shows where")
    })
}

fn churn(rows: &[MemoryRow], span: Span) -> Option<String> {
    let on_device = rows.iter().filter(|row| row.kind == MemoryKind::Device);
    let frees: u64 = on_device.map(|row| row.frees).sum();
    let rate = (frees as f64 * 1e9 / span.length_ns() as f64) as u64;
    (frees >= MIN_CHURN_FREES && rate >= MIN_CHURN_PER_SECOND).then(|| {
        format!("Device memory is allocated and freed again {} times a second", units::count(rate))
    })
}
