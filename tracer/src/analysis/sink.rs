//! Where an analysis sends records, while the summary adds up.

use anyhow::Result;

use crate::catalog::Kind;
use crate::model::event::Metadata;
use crate::model::record::Record;
use crate::model::summary::MemoryRow;
use crate::recording::merge::Source;

/// Takes records as they are completed, for a view that needs more than the summary.
///
/// A call's record comes before those of what it did. Work may come much later, while it waits for
/// its device times. All times are on one clock. A sink that fails keeps its error for
/// [`Self::check`], which is asked after each item of the stream.
#[allow(unused_variables, reason = "the names document the hooks")]
pub trait Sink {
    /// Records are large, so the analysis only lends them. A sink that keeps one clones it.
    fn record(&mut self, record: &Record);

    /// The record of a call that has ended, with what the record does not say.
    fn call(&mut self, record: &Record, state: CallState) {
        self.record(record);
    }

    /// Without this, the records of calls may lack their arguments, result, stream and device.
    fn wants_arguments(&self) -> bool {
        true
    }

    /// Records of calls, and a profiler's raw records, are costly and only made when wanted.
    fn wants_calls(&self) -> bool {
        true
    }

    /// Without this, copies, fills, kernels and collectives may be only counted.
    fn wants_work(&self) -> bool {
        true
    }

    /// Whether work that is asked for by this kind of call may be left out altogether, also from
    /// the summary. It is for a view that shows neither.
    fn ignores_work_of(&self, kind: Kind) -> bool {
        false
    }

    /// Without this, allocations and frees change the ledger and give no record.
    fn wants_memory(&self) -> bool {
        true
    }

    /// Whether work should be held back until a profiler's records give its device times.
    fn wants_device_times(&self) -> bool {
        true
    }

    fn wants_entries(&self) -> bool {
        false
    }

    fn entered(&mut self, call: Record) {}

    /// Gives each pool of a process as the ledger has it, after something may have changed one.
    fn memory_changed(
        &mut self,
        pid: u32,
        time_ns: u64,
        pools: &mut dyn Iterator<Item = MemoryRow>,
    ) {
    }

    /// What follows comes from this recording. Merged recordings take many turns.
    fn switch_to(&mut self, source: &Source) {}

    /// Comes before the analysis acts on it.
    fn metadata(&mut self, metadata: &Metadata) {}

    /// The current recording is over, and all of its records have been given.
    fn source_ended(&mut self) {}

    /// An error here stops the reading.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Default)]
pub struct CallState {
    /// It has no end because its process or the trace ended first, and not because that was lost.
    pub is_running: bool,
    /// It is of a kind that gives the device work, and no graph capture took it.
    pub enqueues_work: bool,
}

/// For when only the summary is wanted.
pub struct NoRecords;

impl Sink for NoRecords {
    fn record(&mut self, _record: &Record) {}

    fn wants_calls(&self) -> bool {
        false
    }

    fn wants_work(&self) -> bool {
        false
    }

    fn wants_memory(&self) -> bool {
        false
    }
}
