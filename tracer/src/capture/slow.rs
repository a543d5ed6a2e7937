//! `--slower-than`: lets only slow calls through. Totals pass untouched, so histograms stay complete.

use anyhow::Result;
use npu_trace_common::flag;
use rustc_hash::FxHashMap;

use crate::model::event::{Consumer, ProbeEvent};

const MAX_THREADS: usize = 65536;

pub struct SlowFilter {
    threshold_ns: u64,
    /// The open entries by slot and thread, outermost first.
    open: FxHashMap<(u32, u32), Vec<ProbeEvent>>,
}

impl SlowFilter {
    pub fn new(threshold_ns: u64) -> Self {
        Self { threshold_ns, open: FxHashMap::default() }
    }

    pub fn pass(&mut self, event: &ProbeEvent, consumer: &mut impl Consumer) -> Result<()> {
        if self.open.len() >= MAX_THREADS {
            self.open.retain(|_, entries| !entries.is_empty());
        }
        let entries = self.open.entry((event.slot, event.tid)).or_default();
        let entry = entries.pop_if(|entry| event.is_exit && entry.time_ns == event.first);
        entries.retain(|outer| outer.depth < event.depth);
        match entry {
            Some(entry) if event.time_ns - entry.time_ns >= self.threshold_ns => {
                consumer.event(&entry)?;
                consumer.event(event)?;
            }
            None if !event.is_exit && event.flags & flag::NO_RETURN == 0 => {
                entries.push(event.clone())
            }
            _ => {}
        }
        Ok(())
    }

    /// Passes on the calls of these slots that are still running, and so may be slow.
    pub fn end(
        &mut self,
        has_ended: impl Fn(u32) -> bool,
        consumer: &mut impl Consumer,
    ) -> Result<()> {
        let ended = self.open.extract_if(|&(slot, _), _| has_ended(slot));
        let mut entries: Vec<_> = ended.flat_map(|(_, entries)| entries).collect();
        entries.sort_by_key(|entry| entry.time_ns);
        entries.iter().try_for_each(|entry| consumer.event(entry))
    }
}
