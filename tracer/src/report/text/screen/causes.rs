//! The sections of the screen that name causes: findings, waits and slow calls.

use std::cmp::Reverse;

use super::{ROWS, Screen};
use crate::base::text::printable;
use crate::base::units;
use crate::report::names::or_unknown;
use crate::report::text::table::{cells, section};

const FINDINGS: usize = 5;
const WAIT_ROWS: usize = 5;

impl Screen<'_> {
    pub(super) fn findings(&self) -> String {
        let numbered = (1..=FINDINGS).zip(&self.summary.findings);
        let lines = numbered.map(|(number, finding)| {
            format!("{number} {}\n", printable(&self.label(finding, &finding.row.text)))
        });
        lines.collect()
    }

    pub(super) fn waits(&self) -> String {
        let mut waits = Vec::from_iter(&self.summary.waits);
        waits.sort_by_key(|wait| Reverse(wait.row.total_ns));
        let rows = waits.into_iter().map(|wait| {
            let copied = match wait.row.bytes_to_host.checked_div(wait.row.calls) {
                Some(bytes_each @ 1..) => format!("{} to host", units::bytes(bytes_each)),
                _ => String::new(),
            };
            cells![
                self.label(wait, &wait.row.caller),
                units::count(wait.row.calls),
                units::duration(wait.row.total_ns),
                copied
            ]
        });
        section("lrrl", cells!["WAITS BY CALLER", "calls", "total", "each with"], rows, WAIT_ROWS)
    }

    pub(super) fn slow_calls(&self) -> String {
        let mut calls = Vec::from_iter(&self.summary.slow_calls);
        calls.sort_by_key(|call| Reverse(call.row.duration_ns));
        let rows = calls.into_iter().map(|call| {
            let time_of_day = call.row.utc.as_ref().and_then(|utc| utc.get(11..23));
            cells![
                self.label(call, &call.row.name),
                units::duration(call.row.duration_ns),
                time_of_day.unwrap_or("?"),
                or_unknown(call.row.stacks.caller(), |caller| caller.to_string())
            ]
        });
        section("lrll", cells!["SLOW CALLS", "took", "at (UTC)", "from"], rows, ROWS)
    }
}
