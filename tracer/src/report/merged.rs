//! Rows of several processes added up, and the names that people see for them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::analysis::{merge_counter, merge_rows};
use crate::base::text::demangle;
use crate::catalog::Kind;
use crate::model::record::MemoryKind;
use crate::model::summary::{ApiRow, Coverage, KernelRow, MemoryRow};

/// Demangled, and without its parameters.
pub fn api_name(symbol: &str) -> String {
    demangle(symbol).split('(').next().unwrap_or_default().to_owned()
}

/// One row for each symbol, with the most time first.
pub fn apis<'a>(rows: impl Iterator<Item = &'a ApiRow>) -> Vec<ApiRow> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    rows.for_each(|row| by_name.entry(&row.name).or_default().push(row));
    let mut apis: Vec<_> = by_name.values().map(|rows| merge_rows(rows)).collect();
    apis.sort_by_key(|api| Reverse(api.total_ns));
    apis
}

/// One row for each name, with the most device time or the most launches first.
pub fn kernels<'a>(rows: impl Iterator<Item = &'a KernelRow>) -> Vec<KernelRow> {
    let mut by_name = BTreeMap::new();
    for row in rows {
        let empty = || KernelRow { name: row.name.clone(), ..KernelRow::default() };
        let sum = by_name.entry(&row.name).or_insert_with(empty);
        sum.device_ns =
            [sum.device_ns, row.device_ns].into_iter().flatten().reduce(u64::saturating_add);
        sum.launches = sum.launches.saturating_add(row.launches);
        row.counters.iter().for_each(|(name, it)| merge_counter(&mut sum.counters, name, *it));
    }
    let mut kernels = Vec::from_iter(by_name.into_values());
    kernels.sort_by_key(|row| Reverse((row.device_ns, row.launches)));
    kernels
}

/// Such as `device 0 (inferred), managed`.
pub fn memory_place(row: &MemoryRow) -> String {
    let device =
        row.device.map_or("unknown device".to_owned(), |device| format!("device {device}"));
    let inferred = if row.device_source == Some("inferred") { " (inferred)" } else { "" };
    match row.kind {
        MemoryKind::Host => "host".to_owned(),
        MemoryKind::Pool => "HSA pools".to_owned(),
        MemoryKind::Device => format!("{device}{inferred}"),
        kind => format!("{device}{inferred}, {}", kind.name()),
    }
}

/// Whether the counts of kernels are only lower bounds.
pub fn misses_launches<'a>(
    mut apis: impl Iterator<Item = &'a ApiRow>,
    coverage: &Coverage,
) -> bool {
    let launching = [Kind::Launch, Kind::Operator, Kind::Doorbell].map(Kind::name);
    coverage.lost_events > 0
        || apis.any(|api| api.sampled.is_some() && launching.contains(&api.kind))
}
