//! Kernels, copies, and the callers that wait for them.

use std::cmp::Reverse;

use super::Page;
use super::markup::{Cell, note, table, titled};
use crate::base::units;
use crate::model::summary::KernelRow;
use crate::report::merged;
use crate::report::names::{api_name, lower_bound_mark, or_unknown};

impl Page<'_> {
    pub(super) fn kernels(&self) -> String {
        let kernels = merged::kernels(self.summary.kernels.iter().map(|kernel| &kernel.row));
        if kernels.is_empty() {
            return String::new();
        }
        let mark =
            lower_bound_mark(merged::misses_launches(self.apis.iter(), &self.summary.coverage));
        let is_timed = kernels.iter().any(|kernel| kernel.device_ns.is_some());
        let weight = |kernel: &KernelRow| {
            if is_timed { kernel.device_ns.unwrap_or(0) } else { kernel.launches }
        };
        let whole = kernels.iter().map(|kernel| weight(kernel) as f64).sum();
        let rows = kernels.iter().map(|kernel| {
            let mut row = vec![
                ("kernel", Cell::code(&kernel.name)),
                ("launches", Cell::count(kernel.launches).marked(mark)),
            ];
            let share = Cell::share(weight(kernel), whole);
            if is_timed {
                let time = Cell::figure(kernel.device_ns, units::duration).marked(mark);
                row.extend([("device time", time), ("share of device time", share)]);
            } else {
                row.push(("share of launches", share));
            }
            row
        });
        let mut html = table("kernel-totals", rows);
        if !is_timed {
            html += &note(
                "There are no device times: they need a source in the job, such as its own profiler.",
            );
        }
        html
    }

    pub(super) fn copies(&self) -> String {
        let rows = self.summary.copies.iter().map(|copy| {
            vec![
                ("process", self.process_cell(copy)),
                ("direction", Cell::text(copy.row.direction.name().replace('_', " "))),
                ("copies", Cell::count(copy.row.count)),
                ("bytes", Cell::figure(copy.row.bytes, units::bytes)),
            ]
        });
        table("copy-totals", rows)
    }

    pub(super) fn waits(&self) -> String {
        titled("By caller", self.waits_by_caller()) + &titled("Slowest calls", self.slow_calls())
    }

    fn waits_by_caller(&self) -> String {
        let mut waits = Vec::from_iter(&self.summary.waits);
        waits.sort_by_key(|wait| Reverse(wait.row.total_ns));
        let rows = waits.into_iter().map(|wait| {
            vec![
                ("process", self.process_cell(wait)),
                ("caller", Cell::code(wait.row.caller.to_string())),
                ("syncs", Cell::count(wait.row.syncs)),
                ("blocking copies", Cell::count(wait.row.blocking_copies)),
                ("total", Cell::figure(Some(wait.row.total_ns), units::duration)),
            ]
        });
        table("waits-by-caller", rows)
    }

    fn slow_calls(&self) -> String {
        let mut calls = Vec::from_iter(&self.summary.slow_calls);
        calls.sort_by_key(|call| Reverse(call.row.duration_ns));
        let rows = calls.into_iter().map(|call| {
            let row = &call.row;
            vec![
                ("process", self.process_cell(call)),
                ("API", Cell::code(api_name(&row.name))),
                ("took", Cell::figure(Some(row.duration_ns), units::duration)),
                ("at", Cell::text(row.utc.as_deref().unwrap_or("?"))),
                ("from", Cell::code(or_unknown(row.stacks.caller(), |caller| caller.to_string()))),
            ]
        });
        table("slow-calls", rows)
    }
}
