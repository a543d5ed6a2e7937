//! The helper's counters and thread traces: putting them on dispatches, and what to say of them.

use std::sync::Arc;

use super::Dispatches;
use crate::base::bounded::Bounded;
use crate::base::bytes::text;
use crate::base::units::counted;
use crate::model::counters::{Formula, MAX_COUNTERS, MAX_OPERANDS, Reading};
use crate::model::event::ProbeEvent;
use crate::model::record::{Dispatch, ThreadTrace};

const MAX_NOTICES: usize = 80;

#[derive(Default)]
pub struct Measurements {
    /// By their text.
    formulas: Bounded<Arc<[u8]>, Option<Arc<Formula>>, 1024>,
    notices: Vec<Arc<str>>,
    full_buffers: u64,
    has_counted_something: bool,
}

impl Measurements {
    /// The counter and its values in a report of the helper.
    fn reading(&mut self, event: &ProbeEvent) -> Option<Reading> {
        let [Some(definition), Some(values), _] = &event.blobs else { return None };
        let parse = || Formula::parse(&text(definition)).map(Arc::new);
        let formula = self.formulas.get_or_insert_with(definition.clone(), parse)?.clone()?;
        let operands =
            values.as_chunks().0.iter().take(MAX_OPERANDS).copied().map(u64::from_le_bytes);
        Some(Reading { formula, operands: operands.collect() })
    }

    pub fn evictions(&self) -> u64 {
        self.formulas.evictions
    }
}

impl Dispatches {
    fn running_dispatch(&mut self, event: &ProbeEvent) -> Option<&mut Dispatch> {
        self.running.get_mut(event.words().first()?)?.kernel.dispatch.as_deref_mut()
    }

    pub(super) fn add_counter(&mut self, event: &ProbeEvent) {
        let Some(reading) = self.measurements.reading(event) else { return };
        self.measurements.has_counted_something |= reading.operands.iter().any(|&value| value != 0);
        // If the dispatch's own report was lost, the coverage has counted that.
        let Some(Dispatch { counters, .. }) = self.running_dispatch(event) else { return };
        let is_first = counters.is_empty();
        if counters.len() < MAX_COUNTERS {
            counters.push(reading);
        }
        self.row.counted += u64::from(is_first);
    }

    pub(super) fn add_thread_trace(&mut self, event: &ProbeEvent) {
        let &[dispatch, files, bytes, full] = event.words() else { return };
        self.row.thread_traced += 1;
        self.measurements.full_buffers += u64::from(full != 0);
        if let Some(running) = self.running_dispatch(event) {
            running.thread_trace =
                Some(ThreadTrace { dispatch, files, bytes, buffer_full: full != 0 });
        }
    }

    pub(super) fn add_notice(&mut self, event: &ProbeEvent) {
        let notices = &mut self.measurements.notices;
        if let Some(notice) = event.blobs[0].as_deref().map(text)
            && notices.len() < MAX_NOTICES
            && !notices.contains(&notice)
        {
            notices.push(notice);
        }
    }

    pub(super) fn measurement_notes(&self, pid: u32) -> impl Iterator<Item = String> {
        let Measurements { notices, full_buffers, has_counted_something, .. } = &self.measurements;
        let measured = self.row.counted + self.row.thread_traced;
        let dispatches = |count| format!("{} of pid {pid}", counted(count, "dispatch"));
        let own = [
            (*full_buffers > 0).then(|| {
                format!(
                    "The buffer filled up in {}, so the thread trace is cut short; raise --thread-trace-buffer.",
                    dispatches(*full_buffers)
                )
            }),
            (self.row.counted > 0 && !has_counted_something).then(|| {
                format!(
                    "Every counter of pid {pid} read zero. If that is unexpected, set the GPU's power_dpm_force_performance_level to profile_standard."
                )
            }),
            (measured > 0).then(|| {
                format!(
                    "{} ran one at a time to be measured, so waits are longer than usual.",
                    dispatches(measured)
                )
            }),
        ];
        let told = notices.iter().map(move |notice| format!("Pid {pid}: {notice}."));
        told.chain(own.into_iter().flatten())
    }
}
