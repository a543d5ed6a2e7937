//! The sections of the screen that name causes.

use std::cmp::Reverse;

use super::{OTHER_ROWS, Screen, or_unknown, section};
use crate::base::text::printable;
use crate::base::units;
use crate::model::summary::SequenceFrom;
use crate::report::text::table::cells;

const FINDINGS: usize = 5;
const WAIT_ROWS: usize = 5;

impl Screen<'_> {
    pub(super) fn findings(&self) -> String {
        let findings = self.summary.findings.iter().take(FINDINGS).zip(1..);
        findings
            .map(|(of, number)| format!("{number} {}\n", printable(&self.label(of, &of.row.text))))
            .collect()
    }

    pub(super) fn waits(&self) -> String {
        let mut waits = Vec::from_iter(&self.summary.waits);
        waits.sort_by_key(|of| Reverse(of.row.total_ns));
        let rows = waits.into_iter().map(|of| {
            let row = &of.row;
            let each = row.bytes_to_host.checked_div(row.calls).filter(|&bytes| bytes > 0);
            let copied =
                each.map(|bytes| format!("{} to host", units::bytes(bytes))).unwrap_or_default();
            cells![
                self.label(of, &row.caller),
                units::count(row.calls),
                units::duration(row.total_ns),
                copied
            ]
        });
        section(
            "lrrl",
            cells!["WAITS BY CALLER", "calls", "total", "each with"],
            rows.collect(),
            WAIT_ROWS,
            "--json",
        )
    }

    pub(super) fn slow_calls(&self) -> String {
        let mut calls = Vec::from_iter(&self.summary.slow_calls);
        calls.sort_by_key(|of| Reverse(of.row.duration_ns));
        let rows = calls.into_iter().map(|of| {
            let (row, stacks) = (&of.row, &of.row.stacks);
            let time = row.utc.as_ref().and_then(|utc| utc.get(11..23)).unwrap_or("?");
            let caller = stacks.caller();
            cells![
                self.label(of, &row.name),
                units::duration(row.duration_ns),
                time,
                or_unknown(caller, |it| it.to_string())
            ]
        });
        section(
            "lrll",
            cells!["SLOW CALLS", "took", "at (UTC)", "from"],
            rows.collect(),
            OTHER_ROWS,
            "--json",
        )
    }

    pub(super) fn last_collectives(&self) -> Vec<String> {
        let lines = self.summary.last_collectives.iter().map(|of| {
            let row = &of.row;
            let [rank, sequence] = [row.rank.map(u64::from), row.sequence]
                .map(|it| or_unknown(it, |it| it.to_string()));
            let since =
                if row.sequence_from == SequenceFrom::Attach { " since attach" } else { "" };
            let age = units::duration(self.summary.end_ns(of).saturating_sub(row.start_ns));
            self.label(
                of,
                format!(
                    "rank {rank}: {}, number {sequence}{since}, {age} before the end",
                    row.name
                ),
            )
        });
        lines.collect()
    }
}
