//! The summary's row of dispatches, and what its reader should know.

use super::Dispatches;
use crate::model::event::ProcessInfo;
use crate::model::summary::{Coverage, DispatchRow, HelperState};

impl Dispatches {
    /// Gives the summary's row, and adds what its reader should know.
    pub fn report(&self, info: &ProcessInfo, coverage: &mut Coverage) -> Option<DispatchRow> {
        let mut row = self.row.clone();
        let pid = info.pid;
        row.helper = info.has_helper.then_some(match () {
            () if self.is_runtime_unknown => HelperState::UnknownRuntime,
            () if self.has_wrapped => HelperState::Active,
            () => HelperState::NoQueue,
        });
        let DispatchRow { gaps, failed_reads: failed, hidden, .. } = row;
        let untimed = (row.from_helper - row.timed).saturating_add(row.decoded);
        let saw_no_queue = self.stores > 0 && row.queues == 0 && hidden == 0 && !self.has_wrapped;
        let notes = [
            (
                gaps > 0,
                format!(
                    "{gaps} packets in the queues of pid {pid} were not seen, so kernels may be missing."
                ),
            ),
            (
                failed > 0,
                format!(
                    "{failed} doorbells of pid {pid} could not be read, as when a queue lies in device memory."
                ),
            ),
            (
                self.extended > 0,
                format!(
                    "{} dispatches of pid {pid} have the clustered form, which is not decoded; only direct HIP launches of them are counted.",
                    self.extended
                ),
            ),
            (
                hidden > 0,
                format!(
                    "Another tool's intercept queue hides the packets of {hidden} launches in pid {pid}. They are counted from their arguments, and the kernels of graphs are missing."
                ),
            ),
            (
                saw_no_queue,
                format!(
                    "Pid {pid} stored to HSA signals and rang no doorbell that could be read. If it ran kernels, another tool's intercept queue hides them."
                ),
            ),
            (
                row.helper == Some(HelperState::UnknownRuntime),
                format!(
                    "The HSA helper in pid {pid} does not know this runtime and has left it alone, so there are no device times."
                ),
            ),
            (
                row.helper == Some(HelperState::NoQueue),
                format!(
                    "The HSA helper in pid {pid} is loaded, but no queue wrapped by it was seen, so there are no device times."
                ),
            ),
            (
                row.helper == Some(HelperState::Active) && untimed > 0,
                format!(
                    "{untimed} dispatches of pid {pid} have no device times: they had not finished at the end, or their queue was not wrapped."
                ),
            ),
        ];
        coverage
            .notes
            .extend(notes.into_iter().filter(|(is_due, _)| *is_due).map(|(_, note)| note));
        coverage.notes.extend(self.measurement_notes(pid));
        let is_blind = [gaps, failed, hidden, self.extended].iter().any(|&count| count > 0);
        coverage.blind_intervals = coverage.blind_intervals.saturating_add(is_blind.into());
        (self.stores > 0 || row.queues > 0 || info.has_helper).then_some(row)
    }
}
