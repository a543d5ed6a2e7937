//! Each rank's collectives over time, and how far it is behind the others.

use std::collections::BTreeMap;

use super::Page;
use super::markup::{Cell, Row, note, table};
use super::plot::{Patch, Plot, time_ticks};
use super::series::ProcessKey;
use crate::base::units;
use crate::model::record::Handle;
use crate::model::summary::{CollectiveRow, PerProcess, SequenceFrom};
use crate::report::log_scale::Tick;
use crate::report::names::{self, or_unknown};

const CHARTED_RANKS: usize = 64;

/// The highest sequence numbers that were reached on each communicator.
#[derive(Default)]
struct Progress {
    of_all: BTreeMap<Handle, u64>,
    by_process: BTreeMap<(Handle, ProcessKey), u64>,
}

impl Progress {
    fn of(collectives: &[PerProcess<CollectiveRow>]) -> Self {
        let mut progress = Self::default();
        for collective in collectives {
            let Some(communicator) = comparable_communicator(&collective.row) else { continue };
            let of_all = progress.of_all.entry(communicator).or_default();
            let own =
                progress.by_process.entry((communicator, ProcessKey::of(collective))).or_default();
            for highest in [of_all, own] {
                *highest = collective.row.last_sequence.max(*highest);
            }
        }
        progress
    }

    /// By how many collectives this row's process is behind the furthest, if that can be known.
    fn lag(&self, collective: &PerProcess<CollectiveRow>) -> Option<u64> {
        let communicator = comparable_communicator(&collective.row)?;
        Some(
            self.of_all[&communicator]
                - self.by_process[&(communicator, ProcessKey::of(collective))],
        )
    }
}

/// Ranks' sequence numbers can be compared only if they count from the communicator's start.
fn comparable_communicator(row: &CollectiveRow) -> Option<Handle> {
    row.communicator_id.filter(|_| row.sequence_from == SequenceFrom::Init)
}

impl Page<'_> {
    pub(super) fn collectives(&self) -> String {
        let progress = Progress::of(&self.summary.collectives);
        let mut collectives = Vec::from_iter(&self.summary.collectives);
        collectives.sort_by_key(|collective| (collective.row.rank, ProcessKey::of(collective)));
        let rows = collectives.iter().map(|collective| self.collective_row(collective, &progress));
        let mut html = self.ranks_over_time() + &table("collectives-by-rank", rows);
        if self.summary.recordings.len() > 1 && !collectives.is_empty() {
            html += &note("A rank is also behind if its recording ended earlier.");
        }
        html
    }

    fn collective_row(&self, collective: &PerProcess<CollectiveRow>, progress: &Progress) -> Row {
        let row = &collective.row;
        let lag = progress.lag(collective).unwrap_or(0);
        let remark = match row.sequence_from {
            SequenceFrom::Attach => "counted since attach".to_owned(),
            SequenceFrom::Sampled => "only those seen".to_owned(),
            SequenceFrom::Init if lag > 0 => format!("{} behind", units::count(lag)),
            SequenceFrom::Init => String::new(),
        };
        let show_rank = |rank| format!("{rank}{}", names::rank_remark(row));
        vec![
            ("rank", Cell::figure(row.rank.map(u64::from), show_rank)),
            ("process", self.process_cell(collective)),
            ("collective", Cell::code(&row.name)),
            ("communicator", Cell::text(names::communicator(row))),
            ("calls", Cell::count(row.calls)),
            ("bytes", Cell::figure(row.bytes, units::bytes)),
            ("last sequence", Cell::count(row.last_sequence)),
            ("remark", Cell::text(remark).alarming(lag > 0)),
        ]
    }

    fn ranks_over_time(&self) -> String {
        let ranks = self.series.collectives.len().min(CHARTED_RANKS);
        if ranks == 0 {
            return String::new();
        }
        let mut plot = Plot::with_rows(1150.0, ranks);
        // Rows go down from the top, and `within` goes from a row's top to its bottom.
        let position = |row: usize, within: f64| 1.0 - (row as f64 + within) / ranks as f64;
        let mut labels = Vec::new();
        let mut patches = Vec::new();
        for (row, (key, columns)) in self.series.collectives.iter().take(ranks).enumerate() {
            let label = format!("rank {}", or_unknown(key.rank, |rank| rank.to_string()));
            labels.push(Tick { position: position(row, 0.5), label });
            let band = [position(row, 0.85), position(row, 0.15)];
            for (column, calls) in columns.over(self.period) {
                patches.push(Patch {
                    outline: plot.rectangle(self.period.edges(column), band),
                    calls,
                });
            }
        }
        plot.axes(time_ticks(self.period), labels);
        let key = plot.shaded(&patches);
        let mut caption = "Collectives enqueued over time".to_owned();
        if ranks < self.series.collectives.len() {
            caption += &format!(", for the first {ranks} ranks");
        }
        plot.finish(&caption, &key)
    }
}
