//! Kernels, copies, collectives, and the callers that wait for them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::markup::{Cell, note, table, titled};
use super::plot::Plot;
use super::{Page, who};
use crate::base::units;
use crate::model::summary::CollectiveRow;
use crate::model::summary::SequenceFrom;
use crate::report::merged;

const CHARTED_RANKS: usize = 64;

impl Page<'_> {
    pub(super) fn kernels(&self) -> String {
        let summary = self.summary;
        let kernels = merged::kernels(summary.kernels.iter().map(|of| &of.row));
        if kernels.is_empty() {
            return String::new();
        }
        let is_partial = merged::misses_launches(self.apis.iter(), &summary.coverage);
        let is_timed = kernels.iter().any(|it| it.device_ns.is_some());
        let weight = |launches, ns: Option<u64>| if is_timed { ns.unwrap_or(0) } else { launches };
        let whole = kernels.iter().map(|it| weight(it.launches, it.device_ns) as f64).sum();
        let rows = kernels.iter().map(|kernel| {
            let mut row = vec![
                ("kernel", Cell::code(&kernel.name)),
                ("launches", Cell::count(kernel.launches).marked("≥", is_partial)),
            ];
            row.extend(is_timed.then(|| {
                (
                    "device time",
                    Cell::figure(kernel.device_ns, units::duration).marked("≥", is_partial),
                )
            }));
            let title = if is_timed { "share of device time" } else { "share of launches" };
            row.push((title, Cell::share(weight(kernel.launches, kernel.device_ns), whole)));
            row
        });
        let untimed =
            "There are no device times: they need a source in the job, such as its own profiler.";
        table("kernel-totals", rows) + &if is_timed { String::new() } else { note(untimed) }
    }

    pub(super) fn copies(&self) -> String {
        let rows = self.summary.copies.iter().map(|of| {
            vec![
                ("process", self.process_cell(of)),
                ("direction", Cell::text(of.row.direction.name().replace('_', " "))),
                ("copies", Cell::count(of.row.count)),
                ("bytes", Cell::figure(of.row.bytes, units::bytes)),
            ]
        });
        table("copy-totals", rows)
    }

    pub(super) fn collectives(&self) -> String {
        let mut all = Vec::from_iter(&self.summary.collectives);
        all.sort_by_key(|of| (of.row.rank, who(of)));
        // Sequences can be compared only if they count from the communicator's start.
        let comparable = |row: &CollectiveRow| {
            row.communicator_id.filter(|_| row.sequence_from == SequenceFrom::Init)
        };
        let mut furthest = BTreeMap::<_, u64>::new();
        for of in &all {
            for whose in [None, Some(who(of))] {
                let sequence = furthest.entry((comparable(&of.row), whose)).or_default();
                *sequence = of.row.last_sequence.max(*sequence);
            }
        }
        let rows = all.iter().map(|of| {
            let row = &of.row;
            let lag = comparable(row)
                .map(|id| furthest[&(Some(id), None)] - furthest[&(Some(id), Some(who(of)))]);
            let remark = match (row.sequence_from, lag) {
                (SequenceFrom::Attach, _) => "counted since attach".to_owned(),
                (SequenceFrom::Sampled, _) => "only those seen".to_owned(),
                (_, Some(lag @ 1..)) => format!("{} behind", units::count(lag)),
                _ => String::new(),
            };
            let communicator = row.communicator_id.or(row.communicator);
            let guessed = if row.rank_source == Some("environment") { " (launcher's)" } else { "" };
            vec![
                ("rank", Cell::figure(row.rank.map(u64::from), |rank| format!("{rank}{guessed}"))),
                ("process", self.process_cell(of)),
                ("collective", Cell::code(&row.name)),
                (
                    "communicator",
                    Cell::text(communicator.map_or("?".to_owned(), |it| it.to_string())),
                ),
                ("calls", Cell::count(row.calls)),
                ("bytes", Cell::figure(row.bytes, units::bytes)),
                ("last sequence", Cell::count(row.last_sequence)),
                ("remark", Cell::text(remark).alarming(lag > Some(0))),
            ]
        });
        let caveat = (self.summary.recordings.len() > 1 && !all.is_empty())
            .then(|| note("A rank is also behind if its recording ended earlier."));
        self.ranks_over_time() + &table("collectives-by-rank", rows) + &caveat.unwrap_or_default()
    }

    fn ranks_over_time(&self) -> String {
        let ranks = self.series.collectives.len().min(CHARTED_RANKS);
        if ranks == 0 {
            return String::new();
        }
        let mut plot = Plot::with_rows(1150.0, ranks);
        let level = |row: usize, within: f64| 1.0 - (row as f64 + within) / ranks as f64;
        let (mut labels, mut cells) = (Vec::new(), Vec::new());
        for (row, ((rank, _), calls)) in self.series.collectives.iter().take(ranks).enumerate() {
            labels.push((
                level(row, 0.5),
                rank.map_or("rank ?".to_owned(), |it| format!("rank {it}")),
            ));
            let band = [level(row, 0.85), level(row, 0.15)];
            let columns = calls.over(self.period).into_iter();
            cells.extend(
                columns.map(|(column, count)| {
                    (plot.rectangle(self.period.edges(column), band), count)
                }),
            );
        }
        plot.axes(self.period.ticks(), labels);
        let key = plot.shaded(&cells);
        let more = if ranks < self.series.collectives.len() {
            format!(", for the first {ranks} ranks")
        } else {
            String::new()
        };
        plot.finish(&format!("Collectives enqueued over time{more}"), &key)
    }

    pub(super) fn waits(&self) -> String {
        let mut waits = Vec::from_iter(&self.summary.waits);
        waits.sort_by_key(|of| Reverse(of.row.total_ns));
        let waits = waits.into_iter().map(|of| {
            vec![
                ("process", self.process_cell(of)),
                ("caller", Cell::code(of.row.caller.to_string())),
                ("syncs", Cell::count(of.row.syncs)),
                ("blocking copies", Cell::count(of.row.blocking_copies)),
                ("total", Cell::figure(Some(of.row.total_ns), units::duration)),
            ]
        });
        let mut slow = Vec::from_iter(&self.summary.slow_calls);
        slow.sort_by_key(|of| Reverse(of.row.duration_ns));
        let slow = slow.into_iter().map(|of| {
            let (row, caller) = (&of.row, of.row.stacks.caller());
            vec![
                ("process", self.process_cell(of)),
                ("API", Cell::code(merged::api_name(&row.name))),
                ("took", Cell::figure(Some(row.duration_ns), units::duration)),
                ("at", Cell::text(row.utc.as_deref().unwrap_or("?"))),
                ("from", Cell::code(caller.map_or("?".to_owned(), |it| it.to_string()))),
            ]
        });
        titled("By caller", table("waits-by-caller", waits))
            + &titled("Slowest calls", table("slow-calls", slow))
    }
}
