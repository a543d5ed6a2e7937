//! Rows of several processes added up.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::analysis::{merge_counter, merge_rows};
use crate::catalog::Kind;
use crate::model::summary::{ApiRow, Coverage, KernelRow};

/// One row for each symbol.
pub fn apis_by_name<'a>(rows: impl Iterator<Item = &'a ApiRow>) -> BTreeMap<Arc<str>, ApiRow> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for row in rows {
        by_name.entry(&row.name).or_default().push(row);
    }
    by_name.into_iter().map(|(name, rows)| (name.clone(), merge_rows(&rows))).collect()
}

/// One row for each symbol, with the most time first.
pub fn apis<'a>(rows: impl Iterator<Item = &'a ApiRow>) -> Vec<ApiRow> {
    let mut apis = Vec::from_iter(apis_by_name(rows).into_values());
    apis.sort_by_key(|api| Reverse(api.total_ns));
    apis
}

/// One row for each name, with the most device time or the most launches first.
pub fn kernels<'a>(rows: impl Iterator<Item = &'a KernelRow>) -> Vec<KernelRow> {
    let mut by_name = BTreeMap::new();
    for row in rows {
        let empty = || KernelRow { name: row.name.clone(), ..KernelRow::default() };
        let sum = by_name.entry(&row.name).or_insert_with(empty);
        sum.device_ns = sum.device_ns.into_iter().chain(row.device_ns).reduce(u64::saturating_add);
        sum.launches = sum.launches.saturating_add(row.launches);
        for (name, counter) in &row.counters {
            merge_counter(&mut sum.counters, name, *counter);
        }
    }
    let mut kernels = Vec::from_iter(by_name.into_values());
    kernels.sort_by_key(|row| Reverse((row.device_ns, row.launches)));
    kernels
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

/// A damaged recording can hold any number, so a sum stops at the largest.
pub fn sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}
