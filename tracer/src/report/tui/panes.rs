//! The four tables.

use std::ops::{Index, IndexMut};

use super::model::{CallCounts, TopModel, entries_of, rows_of, scaled};
use super::table::ColumnKind::{Figure, Identifier, Text};
use super::table::{Cell, Column, Row, Table, column};
use crate::base::units;
use crate::model::event::ProcessId;
use crate::model::record::MemoryKind;
use crate::model::summary::{ApiRow, PerProcess, ProcessRow};
use crate::report::merged;
use crate::report::names::{
    api_name, estimate_mark, lower_bound_mark, memory_place, short_command,
};

const PROCESS_COLUMNS: &[Column] = &[
    column("PID", Identifier, 0),
    column("rank", Identifier, 0),
    column("command", Text, 0),
    column("calls/s", Figure, 0),
    column("memory", Figure, 70),
    column("cost", Figure, 100),
    column("state", Text, 0),
];
const API_COLUMNS: &[Column] = &[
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
const MEMORY_COLUMNS: &[Column] = &[
    column("MEMORY", Text, 0),
    column("growth", Figure, 0),
    column("peak", Figure, 0),
    column("allocs", Figure, 56),
    column("frees", Figure, 56),
];
const KERNEL_COLUMNS: &[Column] =
    &[column("KERNELS", Text, 0), column("launches", Figure, 0), column("on device", Figure, 0)];

const SECOND_NS: u64 = 1_000_000_000;
/// A call that has been open for this long is worth a look.
const LONG_CALL_NS: u64 = SECOND_NS;

#[derive(Clone, Copy, PartialEq)]
pub enum Pane {
    Processes,
    Apis,
    Memory,
    Kernels,
}

impl Pane {
    /// In the order of the Tab key.
    pub const ALL: [Self; 4] = [Self::Processes, Self::Apis, Self::Memory, Self::Kernels];

    /// The pane that is `steps` further on, or back, going round at the ends.
    pub fn step(self, steps: isize) -> Self {
        Self::ALL[(self as isize + steps).rem_euclid(Self::ALL.len() as isize) as usize]
    }

    /// The column that the pane is sorted by until the user chooses another.
    pub fn first_sorted_by(self) -> usize {
        let (columns, title) = match self {
            Self::Processes => (PROCESS_COLUMNS, "PID"),
            Self::Apis => (API_COLUMNS, "total"),
            Self::Memory => (MEMORY_COLUMNS, "growth"),
            Self::Kernels => (KERNEL_COLUMNS, "launches"),
        };
        columns.iter().position(|column| column.title == title).expect("the pane has that column")
    }

    pub fn is_filtered(self) -> bool {
        matches!(self, Self::Apis | Self::Kernels)
    }
}

/// One value for each pane, in the order of `Pane::ALL`.
pub struct PerPane<T>(pub [T; Pane::ALL.len()]);

impl<T> Index<Pane> for PerPane<T> {
    type Output = T;

    fn index(&self, pane: Pane) -> &T {
        &self.0[pane as usize]
    }
}

impl<T> IndexMut<Pane> for PerPane<T> {
    fn index_mut(&mut self, pane: Pane) -> &mut T {
        &mut self.0[pane as usize]
    }
}

/// A count in at most seven columns.
fn short_count(count: u64) -> String {
    match count {
        0..1_000_000 => units::count(count),
        1_000_000..1_000_000_000 => format!("{:.1} M", count as f64 / 1e6),
        _ => format!("{:.1} G", count as f64 / 1e9),
    }
}

/// A row's key is its `ProcessId`, or empty for the row that adds up all processes.
pub fn processes(model: &TopModel) -> Table {
    let summary = &model.summary;
    // A launcher has no runtime, and is only worth its line until something else has one.
    let has_runtime = |process: &&PerProcess<ProcessRow>| {
        process.row.probed_functions > 0
            || rows_of(&summary.apis, Some(process.process)).next().is_some()
    };
    let mut shown: Vec<_> = summary.processes.iter().filter(has_runtime).collect();
    if shown.is_empty() {
        shown.extend(summary.processes.iter().filter(|process| !model.has_ended(process.process)));
    }
    let mut rows = Vec::new();
    if shown.len() > 1 {
        rows.push(row_of_all(model, shown.len()));
    }
    let pinned = rows.len();
    rows.extend(shown.into_iter().map(|process| process_row(model, process)));
    Table { columns: PROCESS_COLUMNS, rows, pinned }
}

fn row_of_all(model: &TopModel, processes: usize) -> Row {
    let cells = vec![
        Cell::text("all"),
        Cell::default(),
        Cell::text(&units::counted(processes as u64, "process")),
        call_rate(model, None),
        device_memory(model, None),
        Cell::default(),
        Cell::default(),
    ];
    Row { key: String::new(), cells }
}

fn process_row(model: &TopModel, entry: &PerProcess<ProcessRow>) -> Row {
    let PerProcess { pid, process, row, .. } = entry;
    let number = |number: u32| Cell::figure("", Some(number.into()), |number| number.to_string());
    let cost = row.added_ns.map(|ns| scaled(ns, 1000, model.summary.meta.duration_ns));
    let cells = vec![
        number(*pid),
        row.rank.map_or(Cell::text("-"), number),
        Cell::text(&short_command(&row.command)),
        call_rate(model, Some(*process)),
        device_memory(model, Some(*process)),
        Cell::figure("", cost, |permille| format!("{:.1}%", permille as f64 / 10.0)),
        state(model, *process, row),
    ];
    Row { key: process.to_string(), cells }
}

fn call_rate(model: &TopModel, process: Option<ProcessId>) -> Cell {
    let rates = model.rates(process);
    let calls = merged::sum(rates.by_api.values().map(|counts| counts.all));
    let mark = estimate_mark(rates.by_api.values().any(|counts| counts.is_estimate));
    Cell::figure(mark, Some(scaled(calls, SECOND_NS, rates.span_ns)), short_count)
}

fn device_memory(model: &TopModel, process: Option<ProcessId>) -> Cell {
    let bytes = entries_of(&model.summary.memory, process)
        .filter(|pool| !model.has_ended(pool.process))
        .filter(|pool| matches!(pool.row.kind, MemoryKind::Device | MemoryKind::Pool))
        .try_fold(0u64, |sum, pool| Some(sum.saturating_add(pool.row.live_bytes?)));
    Cell::figure("+", bytes, units::bytes)
}

fn state(model: &TopModel, process: ProcessId, row: &ProcessRow) -> Cell {
    if model.has_ended(process) {
        return Cell::text("ended");
    }
    let open_calls = entries_of(&model.summary.in_flight, Some(process));
    if let Some(oldest) = open_calls.min_by_key(|call| call.row.start_ns) {
        let age_ns = model.summary.end_ns(oldest).saturating_sub(oldest.row.start_ns);
        if age_ns >= LONG_CALL_NS {
            let text = format!("{} in {}", units::duration(age_ns), api_name(&oldest.row.name));
            return Cell::text(&text).alarming(true);
        }
    }
    Cell::text(if row.probed_functions == 0 { "no runtime loaded" } else { "traced" })
}

/// A row's key is the API's symbol.
pub fn apis(model: &TopModel, process: Option<ProcessId>, apis: &[ApiRow]) -> Table {
    let rates = model.rates(process);
    let row = |api: &ApiRow| {
        let latest = rates.by_api.get(&*api.name).copied();
        let rate = latest.map(|counts| scaled(counts.all, SECOND_NS, rates.span_ns));
        let busy =
            latest.and_then(CallCounts::total_ns).map(|ns| scaled(ns, 1_000_000, rates.span_ns));
        let is_sampled = api.sampled.is_some();
        let mark = estimate_mark(is_sampled);
        let mut cells = vec![
            Cell::text(&api_name(&api.name)),
            Cell::figure(mark, rate, short_count),
            Cell::figure(mark, busy, |millionths| format!("{:.0}%", millionths as f64 / 1e4)),
            Cell::figure(mark, Some(api.all_calls()), short_count),
            Cell::figure(lower_bound_mark(is_sampled), Some(api.errors), short_count)
                .alarming(api.errors > 0),
            Cell::figure(mark, CallCounts::of(api).total_ns(), units::duration),
        ];
        cells.extend([api.p50_ns, api.p99_ns, api.max_ns].map(|ns| match ns {
            None if api.calls == 0 => Cell::text("-"),
            ns => Cell::figure("", ns, units::duration),
        }));
        Row { key: api.name.to_string(), cells }
    };
    Table { columns: API_COLUMNS, rows: apis.iter().map(row).collect(), pinned: 0 }
}

pub fn memory(model: &TopModel, process: Option<ProcessId>) -> Table {
    // Only frees of older memory make a row without allocations, and it has no size to show.
    let pools: Vec<_> = entries_of(&model.summary.memory, process)
        .filter(|pool| pool.row.allocations > 0)
        .collect();
    let is_one_process = pools.iter().all(|pool| pool.process == pools[0].process);
    let rows = pools.iter().map(|PerProcess { pid, process, row, .. }| {
        let place = memory_place(row);
        let name = if is_one_process { place.clone() } else { format!("{pid} {place}") };
        let mark = lower_bound_mark(row.live_bytes.is_none());
        let cells = vec![
            Cell::text(&name),
            Cell::figure("+", row.live_bytes, units::bytes),
            Cell::figure("+", row.peak_bytes, units::bytes),
            Cell::figure(mark, Some(row.allocations), short_count),
            Cell::figure(mark, Some(row.frees), short_count),
        ];
        Row { key: format!("{process} {place}"), cells }
    });
    Table { columns: MEMORY_COLUMNS, rows: rows.collect(), pinned: 0 }
}

pub fn kernels(model: &TopModel, process: Option<ProcessId>) -> Table {
    let summary = &model.summary;
    let kernels = merged::kernels(rows_of(&summary.kernels, process));
    let apis = rows_of(&summary.apis, process);
    let mark = lower_bound_mark(merged::misses_launches(apis, &summary.coverage));
    let rows = kernels.iter().map(|kernel| Row {
        key: kernel.name.to_string(),
        cells: vec![
            Cell::text(&kernel.name),
            Cell::figure(mark, Some(kernel.launches), short_count),
            Cell::figure(mark, kernel.device_ns, units::duration),
        ],
    });
    let without_device_time = &KERNEL_COLUMNS[..KERNEL_COLUMNS.len() - 1];
    let columns = if summary.meta.device_times { KERNEL_COLUMNS } else { without_device_time };
    Table { columns, rows: rows.collect(), pinned: 0 }
}
