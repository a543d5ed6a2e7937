//! The marks and ranges that a program sets.

use crate::base::bounded::Bounded;
use crate::catalog::call::Call;
use crate::catalog::{Kind, Role};
use crate::model::record::{Activity, Marker, Record};

const MAX_OPEN_UNDER_ONE_ID: usize = 4096;

#[derive(Default)]
pub struct Markers {
    /// Unless a tool is injected, all ranges may get the same id.
    open: Bounded<u64, Vec<Record>>,
    turned_away: u64,
}

impl Markers {
    /// Gives the marker if the call completes one.
    pub fn observe(&mut self, call: Call, pid: u32) -> Option<Record> {
        let now = call.start_ns();
        let new = |end_ns| {
            call.caused(
                pid,
                Activity::Marker(Marker { text: call.text(Role::Text), start_ns: now, end_ns }),
            )
        };
        if call.api().kind == Kind::Mark {
            return Some(new(Some(now)));
        }
        // Ranges that are pushed and popped have no id, and nest on their thread.
        let of_thread = (call.api().subject == "nested").then(|| !u64::from(call.tid()));
        if call.api().kind == Kind::RangeStart {
            match self
                .open
                .get_or_insert_with(of_thread.or(call.result()).unwrap_or(0), Vec::new)?
            {
                ranges if ranges.len() < MAX_OPEN_UNDER_ONE_ID => ranges.push(new(None)),
                _ => self.turned_away += 1,
            }
            return None;
        }
        let id = of_thread.or(call.number(Role::Range)).unwrap_or(0);
        let ranges = self.open.get_mut(&id)?;
        let own = ranges.iter().rposition(|range| range.tid == Some(call.tid()));
        let mut record = ranges.remove(own.or(ranges.len().checked_sub(1))?);
        if ranges.is_empty() {
            self.open.remove(&id);
        }
        if let Activity::Marker(marker) = &mut record.activity {
            marker.end_ns = Some(now);
        }
        Some(record)
    }

    pub fn take_open(&mut self) -> Vec<Record> {
        let mut ranges: Vec<_> = self.open.values().flatten().cloned().collect();
        ranges.sort_by_key(|record| record.correlation_id);
        self.open.clear();
        ranges
    }

    pub fn evictions(&self) -> u64 {
        self.open.evictions + self.turned_away
    }
}
