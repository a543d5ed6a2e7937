//! The four tables.

use super::model::{RATE_NS, TopModel, rows_of};
use super::table::Holds::{Figure, Identifier, Text};
use super::table::{Cell, Column, Row, Table, column};
use crate::base::units;
use crate::model::event::ProcessId;
use crate::model::record::MemoryKind;
use crate::model::summary::{ApiRow, PerProcess, ProcessRow};
use crate::report::merged;
use crate::report::text::screen::short_command;

const PROCESSES: &[Column] = &[
    column("PID", Identifier, 0),
    column("rank", Identifier, 0),
    column("command", Text, 0),
    column("calls/s", Figure, 0),
    column("memory", Figure, 70),
    column("cost", Figure, 100),
    column("state", Text, 0),
];
const APIS: &[Column] = &[
    column("API", Text, 0),
    column("calls/s", Figure, 0),
    column("busy", Figure, 78),
    column("calls", Figure, 0),
    column("errors", Figure, 70),
    column("total", Figure, 0),
    column("p50", Figure, 92),
    column("p99", Figure, 60),
    column("max", Figure, 100),
];
const MEMORY: &[Column] = &[
    column("MEMORY", Text, 0),
    column("growth", Figure, 0),
    column("peak", Figure, 0),
    column("allocs", Figure, 56),
    column("frees", Figure, 56),
];
const KERNELS: &[Column] =
    &[column("KERNELS", Text, 0), column("launches", Figure, 0), column("on device", Figure, 0)];

/// The column that each table is first sorted by.
pub const FIRST_ORDER: [usize; 4] = [0, 5, 1, 1];
/// A call that has been open for this long is worth a look.
const LONG_CALL_NS: u64 = 1_000_000_000;

fn count(count: u64) -> String {
    match count {
        0..1_000_000 => units::count(count),
        1_000_000..1_000_000_000 => format!("{:.1} M", count as f64 / 1e6),
        _ => format!("{:.1} G", count as f64 / 1e9),
    }
}

fn scaled(amount: u64, times: u64, over: u64) -> u64 {
    (amount as f64 * times as f64 / over.max(1) as f64).round() as u64
}

fn mark(is_estimate: bool) -> &'static str {
    if is_estimate { "~" } else { "" }
}

/// With that of the calls that sampling missed, taken to be like those seen.
fn time_in(api: &ApiRow) -> Option<u64> {
    api.total_ns
        .map(|ns| if api.sampled.is_some() { scaled(ns, api.all_calls(), api.calls) } else { ns })
}

pub fn processes(watch: &TopModel) -> Table {
    let all = &watch.summary.processes;
    // A launcher has no runtime, and is only worth its line until something else has one.
    let has_runtime = |of: &&PerProcess<ProcessRow>| {
        of.row.probed_functions > 0 || watch.summary.apis.iter().any(|it| it.process == of.process)
    };
    let mut shown: Vec<_> = all.iter().filter(has_runtime).collect();
    if shown.is_empty() {
        shown.extend(all.iter().filter(|of| !watch.has_ended(of.process)));
    }
    let mut rows = Vec::new();
    if shown.len() > 1 {
        let name = units::counted(shown.len() as u64, "process");
        let (rate, memory) = (call_rate(watch, None), device_memory(watch, None));
        let cells = [
            Cell::text("all"),
            Cell::default(),
            Cell::text(&name),
            rate,
            memory,
            Cell::default(),
            Cell::default(),
        ];
        rows.push(Row { key: String::new(), cells: cells.into() });
    }
    let pinned = rows.len();
    rows.extend(shown.into_iter().map(|of| process_row(watch, of)));
    Table { columns: PROCESSES, rows, pinned }
}

fn process_row(
    watch: &TopModel,
    PerProcess { pid, process, row, .. }: &PerProcess<ProcessRow>,
) -> Row {
    let number = |number: u32| Cell::figure("", Some(number.into()), |it| it.to_string());
    let cost = row.added_ns.map(|ns| scaled(ns, 1000, watch.summary.meta.duration_ns));
    let cells = vec![
        number(*pid),
        row.rank.map_or(Cell::text("-"), number),
        Cell::text(&short_command(&row.command)),
        call_rate(watch, Some(*process)),
        device_memory(watch, Some(*process)),
        Cell::figure("", cost, |permille| format!("{:.1}%", permille as f64 / 10.0)),
        state(watch, *process, row),
    ];
    Row { key: process.to_string(), cells }
}

fn call_rate(watch: &TopModel, process: Option<ProcessId>) -> Cell {
    let (apis, span_ns) = watch.recent_apis(process, RATE_NS);
    let rate = scaled(apis.iter().map(ApiRow::all_calls).sum(), 1_000_000_000, span_ns);
    Cell::figure(mark(apis.iter().any(|api| api.sampled.is_some())), Some(rate), count)
}

fn device_memory(watch: &TopModel, process: Option<ProcessId>) -> Cell {
    let is_held = |of: &&PerProcess<_>| !watch.has_ended(of.process);
    let rows = rows_of(&watch.summary.memory, process).filter(is_held).map(|of| &of.row);
    let mut on_device =
        rows.filter(|row| matches!(row.kind, MemoryKind::Device | MemoryKind::Pool));
    let bytes = on_device.try_fold(0u64, |sum, row| Some(sum.saturating_add(row.live_bytes?)));
    Cell::figure("+", bytes, units::bytes)
}

fn state(watch: &TopModel, process: ProcessId, row: &ProcessRow) -> Cell {
    let meta = &watch.summary.meta;
    let open = rows_of(&watch.summary.in_flight, Some(process)).map(|of| &of.row);
    let aged = open.map(|call| {
        ((meta.trace.start_ns + meta.duration_ns).saturating_sub(call.start_ns), &call.name)
    });
    match aged.max().filter(|(age_ns, _)| *age_ns >= LONG_CALL_NS) {
        _ if watch.has_ended(process) => Cell::text("ended"),
        Some((age_ns, name)) => {
            Cell::text(&format!("{} in {}", units::duration(age_ns), merged::api_name(name)))
                .alarming(true)
        }
        None if row.probed_functions == 0 => Cell::text("no runtime loaded"),
        None => Cell::text("traced"),
    }
}

pub fn apis(watch: &TopModel, process: Option<ProcessId>, apis: &[ApiRow]) -> Table {
    let (latest, span_ns) = watch.recent_apis(process, RATE_NS);
    let row = |api: &ApiRow| {
        let (latest, mark) =
            (latest.iter().find(|it| it.name == api.name), mark(api.sampled.is_some()));
        let rate = latest.map(|it| scaled(it.all_calls(), 1_000_000_000, span_ns));
        let busy = latest.and_then(time_in).map(|ns| scaled(ns, 1_000_000, span_ns));
        let mut cells = vec![
            Cell::text(&merged::api_name(&api.name)),
            Cell::figure(mark, rate, count),
            Cell::figure(mark, busy, |millionths| format!("{:.0}%", millionths as f64 / 1e4)),
            Cell::figure(mark, Some(api.all_calls()), count),
            Cell::figure(if api.sampled.is_some() { "≥" } else { "" }, Some(api.errors), count)
                .alarming(api.errors > 0),
            Cell::figure(mark, time_in(api), units::duration),
        ];
        cells.extend([api.p50_ns, api.p99_ns, api.max_ns].map(|ns| match ns {
            None if api.calls == 0 => Cell::text("-"),
            ns => Cell::figure("", ns, units::duration),
        }));
        Row { key: api.name.to_string(), cells }
    };
    Table { columns: APIS, rows: apis.iter().map(row).collect(), pinned: 0 }
}

pub fn memory(watch: &TopModel, process: Option<ProcessId>) -> Table {
    // Only frees of older memory make a row without allocations, and it has no size to show.
    let rows = rows_of(&watch.summary.memory, process).filter(|of| of.row.allocations > 0);
    let is_single =
        rows.clone().map(|of| of.process).min() == rows.clone().map(|of| of.process).max();
    let rows = rows.map(|PerProcess { pid, process, row, .. }| {
        let place = merged::memory_place(row);
        let mark = if row.live_bytes.is_none() { "≥" } else { "" };
        let cells = vec![
            Cell::text(&if is_single { place.clone() } else { format!("{pid} {place}") }),
            Cell::figure("+", row.live_bytes, units::bytes),
            Cell::figure("+", row.peak_bytes, units::bytes),
            Cell::figure(mark, Some(row.allocations), count),
            Cell::figure(mark, Some(row.frees), count),
        ];
        Row { key: format!("{process} {place}"), cells }
    });
    Table { columns: MEMORY, rows: rows.collect(), pinned: 0 }
}

pub fn kernels(watch: &TopModel, process: Option<ProcessId>) -> Table {
    let summary = &watch.summary;
    let kernels = merged::kernels(rows_of(&summary.kernels, process).map(|of| &of.row));
    let apis = rows_of(&summary.apis, process).map(|of| &of.row);
    let mark = if merged::misses_launches(apis, &summary.coverage) { "≥" } else { "" };
    let rows = kernels.iter().map(|kernel| Row {
        key: kernel.name.to_string(),
        cells: vec![
            Cell::text(&kernel.name),
            Cell::figure(mark, Some(kernel.launches), count),
            Cell::figure(mark, kernel.device_ns, units::duration),
        ],
    });
    let columns = if summary.meta.device_times { KERNELS } else { &KERNELS[..2] };
    Table { columns, rows: rows.collect(), pinned: 0 }
}
