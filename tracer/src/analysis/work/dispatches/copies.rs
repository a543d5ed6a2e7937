//! The device times of asynchronous copies. One call may be carried out as several.

use crate::base::bounded::Bounded;
use crate::model::record::{Activity, Direction, Record};

#[derive(Default)]
struct TimedCopy {
    running: u64,
    /// The first start and the last end.
    times: Option<(u64, u64)>,
    lacks_times: bool,
    direction: Direction,
    device: Option<u32>,
    /// There once its call has ended.
    record: Option<Record>,
}

#[derive(Default)]
pub struct TimedCopies {
    by_call: Bounded<u64, TimedCopy>,
    calls: Bounded<u64, u64>,
}

impl TimedCopies {
    /// An end without a GPU's number is the host.
    pub fn began(&mut self, call: u64, token: u64, [src, dst]: [Option<u32>; 2]) {
        let Some(copy) = self.by_call.get_or_insert_with(call, TimedCopy::default) else { return };
        copy.running += 1;
        copy.direction = Direction::between(Some(src.is_some()), Some(dst.is_some()));
        copy.device = dst.or(src);
        self.calls.insert(token, call);
    }

    pub fn awaits(&self, call: u64) -> bool {
        !self.by_call.is_empty() && self.by_call.contains_key(&call)
    }

    pub fn forget(&mut self, call: u64) {
        self.by_call.remove(&call);
    }

    /// Gives the record back if its copies have all ended.
    pub fn hold(&mut self, call: u64, record: Record) -> Option<Record> {
        self.by_call.get_mut(&call)?.record = Some(record);
        self.take_if_done(call)
    }

    pub fn completed(&mut self, token: u64, times: Option<(u64, u64)>) -> Option<Record> {
        let call = self.calls.remove(&token)?;
        let copy = self.by_call.get_mut(&call)?;
        copy.running = copy.running.saturating_sub(1);
        copy.lacks_times |= times.is_none();
        let span =
            |(start, end): (u64, u64), (from, to): (u64, u64)| (start.min(from), end.max(to));
        copy.times = copy.times.into_iter().chain(times).reduce(span);
        self.take_if_done(call)
    }

    fn take_if_done(&mut self, call: u64) -> Option<Record> {
        self.by_call.get(&call).filter(|copy| copy.running == 0 && copy.record.is_some())?;
        self.take(call)
    }

    fn take(&mut self, call: u64) -> Option<Record> {
        let timed = self.by_call.remove(&call)?;
        let mut record = timed.record?;
        if let Activity::Copy(copy) = &mut record.activity {
            let times = timed.times.filter(|_| timed.running == 0 && !timed.lacks_times);
            (copy.execution.device_start_ns, copy.execution.device_end_ns) = times.unzip();
            copy.execution.device = timed.device.or(copy.execution.device);
            if copy.direction == Direction::Unknown {
                copy.direction = timed.direction;
            }
        }
        Some(record)
    }

    pub fn take_all(&mut self) -> Vec<Record> {
        let mut calls = Vec::from_iter(self.by_call.keys().copied());
        calls.sort_unstable();
        self.calls.clear();
        calls.into_iter().filter_map(|call| self.take(call)).collect()
    }

    pub fn evictions(&self) -> u64 {
        self.by_call.evictions + self.calls.evictions
    }
}
