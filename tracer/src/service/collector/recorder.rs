//! Decides what is an incident, and puts its recording together.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant, SystemTime};

use super::{MetricsCollector, ProcessMetrics};
use crate::base::units;
use crate::linux::clock;
use crate::model::event::{
    GapKind, Meta, Metadata, ProbeEvent, ProcessId, SampleWindow, SampledCalls,
};
use crate::model::summary::Summary;
use crate::recording::Writer;
use crate::report::metrics::{Family, label};

pub const ALLOCATION: &str = "allocation";
const STUCK: &str = "stuck";
const KILLED: &str = "killed";
/// An allocator that is short of memory fails again and again.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Incidents {
    /// By reason, what happened.
    due: BTreeMap<&'static str, String>,
    raised: BTreeMap<&'static str, Instant>,
    stuck_since_ns: u64,
}

impl Incidents {
    fn may_raise(&self, reason: &str) -> bool {
        self.raised.get(reason).is_none_or(|last| last.elapsed() >= QUIET)
    }

    pub fn raise(&mut self, reason: &'static str, what: String) {
        if self.may_raise(reason) {
            self.raised.insert(reason, Instant::now());
            self.due.insert(reason, what);
        }
    }

    pub fn is_due(&self) -> bool {
        !self.due.is_empty()
    }
}

impl ProcessMetrics {
    pub(super) fn look_for_stuck_calls(&mut self, summary: &Summary, limit: Duration) {
        let Some(call) = self.oldest_call(summary) else { return };
        let age_ns = clock::now_ns().saturating_sub(call.start_ns);
        let is_new = call.start_ns != self.incidents.stuck_since_ns;
        if age_ns >= limit.as_nanos() as u64 && is_new && self.incidents.may_raise(STUCK) {
            self.incidents.stuck_since_ns = call.start_ns;
            let age = units::duration(age_ns);
            self.incidents
                .raise(STUCK, format!("thread {} had been in {} for {age}", call.tid, call.name));
        }
    }

    pub(super) fn note_end(&mut self) {
        if let Some(signal) = self.info.killed_by {
            self.incidents.raise(KILLED, format!("the process was killed by signal {signal}"));
        }
    }

    fn recording(&self, meta: &Meta, summary: &Summary, what: &str) -> io::Result<Vec<u8>> {
        let (process, now) = (self.info.id, clock::sample());
        let time = humantime::format_rfc3339_seconds(SystemTime::now());
        let mut metadata = vec![
            Metadata::Meta(meta.clone()),
            Metadata::Process(self.info.clone()),
            Metadata::gap(
                GapKind::Remark,
                0,
                format!("Incident at {time}: {what}.{}", held(summary)),
            ),
            Metadata::gap(
                GapKind::Blind,
                1,
                format!(
                    "Only recent allocations, collectives and errors were kept ({} older ones were not). The API table covers all calls.",
                    self.history.dropped
                ),
            ),
        ];
        for (&slot, counted) in &self.slots {
            metadata.push(Metadata::Api { slot, process, row: counted.api.row.clone() });
            metadata.push(Metadata::Totals(crate::model::event::Totals {
                slot,
                ..counted.totals.clone()
            }));
            if counted.was_sampled {
                let calls = vec![SampledCalls { slot, seen: 0, missed: counted.missed }];
                metadata.push(Metadata::Window(SampleWindow {
                    process,
                    end_ns: 0,
                    calls,
                    is_saturated: false,
                }));
            }
        }
        let is_open = |event: &ProbeEvent| {
            summary
                .in_flight
                .iter()
                .any(|it| (it.row.tid, it.row.start_ns) == (event.tid, event.time_ns))
        };
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes)?;
        metadata.iter().try_for_each(|metadata| writer.metadata(metadata))?;
        self.history.hits(is_open).into_iter().try_for_each(|event| writer.event(event))?;
        [Metadata::Clock(now), Metadata::End]
            .iter()
            .try_for_each(|metadata| writer.metadata(metadata))?;
        Ok(bytes)
    }
}

/// What the whole ledger says, which the recent calls alone cannot.
fn held(summary: &Summary) -> String {
    let known = summary.memory.iter().filter_map(|it| {
        Some(format!("{} of {} memory", units::bytes(it.row.live_bytes?), it.row.kind.name()))
    });
    match Vec::from_iter(known).join(", ") {
        none if none.is_empty() => none,
        list => format!(" Of what it allocated while traced, it held {list}."),
    }
}

impl MetricsCollector {
    pub(super) fn record_incidents(&mut self, id: ProcessId) {
        let due = self.processes.get_mut(&id).map(|it| std::mem::take(&mut it.incidents.due));
        for (reason, what) in due.unwrap_or_default() {
            let (Some(folder), Some(watched)) = (&mut self.folder, self.processes.get(&id)) else {
                return;
            };
            if let Ok(bytes) = watched.recording(&self.meta, &self.analysis.summary_of(id), &what) {
                folder.save(watched.info.pid, reason, bytes);
            }
            self.count(Family::Incidents, vec![label("reason", reason)], 1);
        }
    }
}
