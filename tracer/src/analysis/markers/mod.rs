//! The marks and ranges that a program sets.

use super::analyzer::{Analyzer, Context, End, Ended, Outcome};
use crate::base::bounded::Bounded;
use crate::catalog::call::Call;
use crate::catalog::{Api, Kind, Role, Step};
use crate::model::record::{Activity, Marker, Record};

const MAX_OPEN_UNDER_ONE_KEY: usize = 4096;

#[derive(PartialEq, Eq, Hash)]
enum RangeKey {
    /// Unless a tool is injected, all ranges may get the same id.
    Id(u64),
    /// Ranges that are pushed and popped have no id, and nest on their thread.
    Thread(u32),
}

impl RangeKey {
    fn of(call: Call, id: Option<u64>) -> Self {
        match call.api().step {
            Some(Step::Nested) => Self::Thread(call.tid()),
            _ => Self::Id(id.unwrap_or(0)),
        }
    }
}

#[derive(Default)]
pub struct Markers {
    open: Bounded<RangeKey, Vec<Record>>,
    turned_away: u64,
}

impl Analyzer for Markers {
    fn follows(&self, api: &Api) -> bool {
        matches!(api.kind, Kind::Mark | Kind::RangeStart | Kind::RangeEnd)
    }

    fn ended(&mut self, &Ended { call, outcome, .. }: &Ended, context: &mut Context) {
        let start_ns = call.start_ns();
        let marker = |end_ns| {
            let marker = Marker { text: call.text(Role::Text), start_ns, end_ns };
            call.caused(context.process.info.pid, Activity::Marker(marker))
        };
        match (outcome, call.api().kind) {
            (Outcome::Done, Kind::Mark) => context.sink.record(&marker(Some(start_ns))),
            (Outcome::Done, Kind::RangeStart) => {
                self.open(RangeKey::of(call, call.result()), marker(None))
            }
            (Outcome::Done, _) => {
                self.close(call).into_iter().for_each(|range| context.sink.record(&range))
            }
            _ => {}
        }
    }

    fn program_ended(&mut self, _end: End, context: &mut Context) {
        let mut ranges: Vec<_> = self.open.values_mut().flat_map(std::mem::take).collect();
        ranges.sort_by_key(|range| range.correlation_id);
        ranges.into_iter().for_each(|range| context.sink.record(&range));
        self.open.clear();
    }

    fn evictions(&self) -> u64 {
        self.open.evictions + self.turned_away
    }
}

impl Markers {
    fn open(&mut self, key: RangeKey, range: Record) {
        match self.open.get_or_insert_with(key, Vec::new) {
            Some(ranges) if ranges.len() < MAX_OPEN_UNDER_ONE_KEY => ranges.push(range),
            Some(_) => self.turned_away += 1,
            None => {}
        }
    }

    /// Gives the range that the call ends, if its start was seen. A thread's own ranges come first.
    fn close(&mut self, call: Call) -> Option<Record> {
        let key = RangeKey::of(call, call.number(Role::Range));
        let ranges = self.open.get_mut(&key)?;
        let own = ranges.iter().rposition(|range| range.tid == Some(call.tid()));
        let mut record = ranges.remove(own.or(ranges.len().checked_sub(1))?);
        if ranges.is_empty() {
            self.open.remove(&key);
        }
        if let Activity::Marker(marker) = &mut record.activity {
            marker.end_ns = Some(call.start_ns());
        }
        Some(record)
    }
}
