//! Puts the recording of an incident together.
//!
//! It is an ordinary recording of one process, which has the totals and the sampling of its whole
//! life but only the calls that its history kept.

use std::io;
use std::time::SystemTime;

use super::process::ProcessMetrics;
use super::readings::Readings;
use crate::base::units;
use crate::linux::clock;
use crate::model::event::{GapKind, Meta, Metadata, ProbeEvent, Totals};
use crate::model::summary::MemoryRow;
use crate::recording::Writer;

impl ProcessMetrics {
    /// `cause` says what happened.
    pub fn recording(&self, meta: &Meta, readings: &Readings, cause: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes)?;
        writer.metadata(&Metadata::Meta(meta.clone()))?;
        writer.metadata(&Metadata::Process(self.info.clone()))?;

        let time = humantime::format_rfc3339_seconds(SystemTime::now());
        let incident = format!("Incident at {time}: {cause}.{}", memory_held(&readings.memory));
        writer.metadata(&Metadata::gap(GapKind::Remark, 0, incident))?;
        let left_out = format!(
            "Only recent allocations, collectives and errors were kept ({} older ones were not). The API table covers all calls.",
            self.history.dropped()
        );
        writer.metadata(&Metadata::gap(GapKind::Blind, 1, left_out))?;

        let process = self.info.id;
        for (&slot, counters) in &self.slots {
            writer.metadata(&Metadata::Api { slot, process, row: counters.api.row.clone() })?;
            writer.metadata(&Metadata::Totals(Totals { slot, ..counters.totals.clone() }))?;
            for window in counters.summed_windows(process) {
                writer.metadata(&Metadata::Window(window))?;
            }
        }

        let is_open = |entry: &ProbeEvent| {
            let mut running = readings.running.iter();
            running.any(|call| call.tid == entry.tid && call.start_ns == entry.time_ns)
        };
        for event in self.history.events(is_open) {
            writer.event(event)?;
        }
        writer.metadata(&Metadata::Clock(clock::sample()))?;
        writer.metadata(&Metadata::End)?;
        Ok(bytes)
    }
}

/// The recent calls alone cannot tell what the process held, so the note says what the ledger does.
fn memory_held(pools: &[MemoryRow]) -> String {
    let known = Vec::from_iter(pools.iter().filter_map(|pool| {
        Some(format!("{} of {} memory", units::bytes(pool.live_bytes?), pool.kind.name()))
    }));
    if known.is_empty() {
        return String::new();
    }
    format!(" Of what it allocated while traced, it held {}.", known.join(", "))
}
