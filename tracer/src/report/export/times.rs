//! The times in a record, and the window of `--from` and `--to`.

use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use crate::model::record::Activity;
use crate::recording::merge::{CommonClock, since_epoch_ns};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    SinceStart(Duration),
    UtcNs(i128),
}

impl FromStr for Moment {
    type Err = &'static str;

    /// A bare number is seconds.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let seconds = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
        let utc = || Some(Self::UtcNs(since_epoch_ns(humantime::parse_rfc3339_weak(text).ok()?)));
        let since_start = humantime::parse_duration(text).ok().or_else(seconds);
        since_start.map(Self::SinceStart).or_else(utc).ok_or(
            "give a time since the start, such as 500ms or 2min, or one in UTC, such as 2026-03-01T14:05:00Z",
        )
    }
}

impl Moment {
    fn on(self, clock: &CommonClock) -> i128 {
        i128::from(clock.start_ns())
            + match self {
                Self::SinceStart(duration) => duration.as_nanos() as i128,
                Self::UtcNs(utc_ns) => utc_ns - clock.start_utc_ns(),
            }
    }
}

#[derive(Clone, Copy)]
pub struct TimeRange {
    pub from: Option<Moment>,
    pub to: Option<Moment>,
}

impl TimeRange {
    pub fn is_everything(self) -> bool {
        self.from.is_none() && self.to.is_none()
    }

    pub fn is_backwards(self, clock: &CommonClock) -> bool {
        self.from.zip(self.to).is_some_and(|(from, to)| from.on(clock) >= to.on(clock))
    }

    pub(super) fn on(self, clock: &CommonClock) -> Range<u64> {
        let time = |moment: Moment| moment.on(clock).clamp(0, u64::MAX.into()) as u64;
        self.from.map_or(0, time)..self.to.map_or(u64::MAX, time)
    }
}

/// When it began and ended. For work that is on the device, if those times are known.
pub fn span(activity: &Activity) -> Option<(u64, Option<u64>)> {
    match activity {
        Activity::Call(call) => Some((call.start_ns, call.end_ns)),
        Activity::Marker(marker) => Some((marker.start_ns, marker.end_ns)),
        Activity::Memory(memory) => Some((memory.time_ns, None)),
        Activity::Profiler(record) => Some((record.start_ns?, record.end_ns)),
        work => {
            let run = work.execution()?;
            let on_device = run.device_start_ns.map(|start_ns| (start_ns, run.device_end_ns));
            on_device.or(run.start_ns.map(|start_ns| (start_ns, run.end_ns)))
        }
    }
}
