//! The table of kernels, with each one's hardware counters under it.

use super::{OTHER_ROWS, Screen, or_unknown};
use crate::base::units;
use crate::report::merged;
use crate::report::text::table::{cells, table};

impl Screen<'_> {
    pub(super) fn kernels(&self) -> String {
        let mut kernels = merged::kernels(self.summary.kernels.iter().map(|of| &of.row));
        kernels.sort_by_key(|kernel| kernel.counters.is_empty());
        let Some(first) = kernels.first() else { return String::new() };
        let has_times = kernels.iter().any(|kernel| kernel.device_ns.is_some());
        let time = |text: String| if has_times { text } else { String::new() };
        let mean = if first.counters.is_empty() { "" } else { "counter's mean" };
        let mut rows = vec![cells!["KERNELS", "launches", time("device time".into()), mean]];
        for kernel in kernels.iter().take(OTHER_ROWS) {
            let device_time = time(or_unknown(kernel.device_ns, units::duration));
            rows.push(cells![kernel.name, units::count(kernel.launches), device_time]);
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
