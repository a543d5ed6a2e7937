//! `--slower-than`: lets only slow calls through. Totals pass untouched, so histograms stay complete.

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::catalog::pairing::OpenEntries;
use crate::model::event::{Consumer, ProbeEvent, ProcessId};

const MAX_THREADS: usize = 65536;

pub struct SlowFilter {
    threshold_ns: u64,
    open: FxHashMap<ProcessId, OpenEntries>,
}

impl SlowFilter {
    pub fn new(threshold_ns: u64) -> Self {
        Self { threshold_ns, open: FxHashMap::default() }
    }

    pub fn pass(
        &mut self,
        process: ProcessId,
        event: &ProbeEvent,
        consumer: &mut impl Consumer,
    ) -> Result<()> {
        let open = self.open.entry(process).or_insert_with(|| OpenEntries::new(MAX_THREADS));
        if let Some(entry) = open.pair(event)
            && event.time_ns - entry.time_ns >= self.threshold_ns
        {
            consumer.event(&entry)?;
            consumer.event(event)?;
        }
        Ok(())
    }

    /// Passes on the calls of these processes that are still running, and so may be slow.
    pub fn end(
        &mut self,
        has_ended: impl Fn(ProcessId) -> bool,
        consumer: &mut impl Consumer,
    ) -> Result<()> {
        let ended = Vec::from_iter(self.open.extract_if(|&process, _| has_ended(process)));
        let mut entries = Vec::from_iter(ended.iter().flat_map(|(_, open)| open.iter()));
        entries.sort_by_key(|entry| entry.time_ns);
        entries.into_iter().try_for_each(|entry| consumer.event(entry))
    }
}
