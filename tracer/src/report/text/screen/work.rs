//! The tables of what the job gave the devices to do: kernels and collectives.

use super::{ROWS, Screen};
use crate::base::units;
use crate::model::summary::SequenceFrom;
use crate::report::merged;
use crate::report::names::{self, or_unknown};
use crate::report::text::table::{cells, more_line, section, table};

impl Screen<'_> {
    /// Kernels with hardware counters come first, each with its counters under it.
    pub(super) fn kernels(&self) -> String {
        let mut kernels = merged::kernels(self.summary.kernels.iter().map(|kernel| &kernel.row));
        kernels.sort_by_key(|kernel| kernel.counters.is_empty());
        let Some(first) = kernels.first() else { return String::new() };
        let has_times = kernels.iter().any(|kernel| kernel.device_ns.is_some());
        let if_timed = |text: String| if has_times { text } else { String::new() };
        let mean_title = if first.counters.is_empty() { "" } else { "counter's mean" };

        let mut rows =
            vec![cells!["KERNELS", "launches", if_timed("device time".into()), mean_title]];
        for kernel in kernels.iter().take(ROWS) {
            let device_time = if_timed(or_unknown(kernel.device_ns, units::duration));
            rows.push(cells![kernel.name, units::count(kernel.launches), device_time]);
            rows.extend(kernel.counters.iter().map(|(name, counter)| {
                let mean = or_unknown(counter.mean, units::figure);
                cells![format!("  {name}"), units::count(counter.dispatches), "", mean]
            }));
        }
        table("lrrr", &rows) + &more_line(kernels.len(), ROWS, "--json")
    }

    pub(super) fn collectives(&self) -> String {
        let rows = self.summary.collectives.iter().map(|collective| {
            let row = &collective.row;
            let counted_from = match row.sequence_from {
                SequenceFrom::Init => "",
                SequenceFrom::Attach => " since attach",
                SequenceFrom::Sampled => " of those seen",
            };
            cells![
                self.label(collective, &row.name),
                names::communicator(row),
                or_unknown(row.rank, |rank| format!("{rank}{}", names::rank_remark(row))),
                units::count(row.calls),
                or_unknown(row.bytes, units::bytes),
                format!("{}{counted_from}", row.last_sequence),
            ]
        });
        let titles =
            cells!["COLLECTIVES", "communicator", "rank", "calls", "bytes", "last sequence"];
        section("lllrrl", titles, rows, ROWS)
    }
}
