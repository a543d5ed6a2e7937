//! The table of kernels, with each one's hardware counters under it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{OTHER_ROWS, Screen, or_unknown};
use crate::analysis::merge_counter;
use crate::output::table::{cells, table};
use crate::output::units;
use crate::summary::{KernelRow, Of};

impl Screen<'_> {
    pub(super) fn kernels(&self) -> String {
        let mut by_name = BTreeMap::<_, KernelRow>::new();
        for Of { row, .. } in &self.summary.kernels {
            let sum = by_name.entry(&row.name).or_default();
            sum.device_ns =
                [sum.device_ns, row.device_ns].into_iter().flatten().reduce(u64::saturating_add);
            sum.launches += row.launches;
            row.counters.iter().for_each(|(name, it)| merge_counter(&mut sum.counters, name, *it));
        }
        let mut kernels = Vec::from_iter(by_name);
        kernels
            .sort_by_key(|(_, it)| Reverse((!it.counters.is_empty(), it.device_ns, it.launches)));
        let Some((_, first)) = kernels.first() else { return String::new() };
        let has_times = kernels.iter().any(|(_, it)| it.device_ns.is_some());
        let time = |text: String| if has_times { text } else { String::new() };
        let mean = if first.counters.is_empty() { "" } else { "counter's mean" };
        let mut rows = vec![cells!["KERNELS", "launches", time("device time".into()), mean]];
        for (name, kernel) in kernels.iter().take(OTHER_ROWS) {
            let device_time = time(or_unknown(kernel.device_ns, units::duration));
            rows.push(cells![name, units::count(kernel.launches), device_time]);
            rows.extend(kernel.counters.iter().map(|(name, it)| {
                let mean = or_unknown(it.mean, units::figure);
                cells![format!("  {name}"), units::count(it.dispatches), "", mean]
            }));
        }
        let left_out = kernels.len().saturating_sub(OTHER_ROWS);
        let more = if left_out > 0 { format!("{left_out} more (--json)\n") } else { String::new() };
        table("lrrr", &rows) + &more
    }
}
