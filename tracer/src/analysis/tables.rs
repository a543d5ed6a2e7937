//! How an analyzer writes into the summary.

use crate::model::event::Meta;
use crate::model::summary::{Coverage, FindingRow, PerProcess, Summary};

/// The summary, while the rows of one process are added.
pub struct Tables<'a> {
    pub(super) summary: &'a mut Summary,
    pub(super) owner: &'a PerProcess<()>,
    /// That of the process's own recording.
    pub coverage: &'a mut Coverage,
    /// From the process's start or the attach, to its end or that of the trace.
    pub span: Span,
    pub meta: &'a Meta,
}

impl Tables<'_> {
    pub fn add<T>(
        &mut self,
        table: impl FnOnce(&mut Summary) -> &mut Vec<PerProcess<T>>,
        rows: impl IntoIterator<Item = T>,
    ) {
        table(self.summary).extend(rows.into_iter().map(|row| self.owner.with(row)));
    }

    /// docs/slow.md lists the kinds and their thresholds.
    pub fn finding(&mut self, kind: &'static str, text: Option<String>) {
        self.add(|summary| &mut summary.findings, text.map(|text| FindingRow { kind, text }));
    }

    pub fn note_device_times(&mut self) {
        self.summary.meta.device_times = true;
    }
}

#[derive(Clone, Copy)]
pub struct Span {
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Span {
    /// Never zero, so that it can be divided by.
    pub fn length_ns(self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns).max(1)
    }

    pub fn percent(self, ns: u64) -> u64 {
        (ns as f64 * 100.0 / self.length_ns() as f64) as u64
    }
}
