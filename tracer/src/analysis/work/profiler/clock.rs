//! Putting a profiler's times on the trace's clock.

use std::collections::VecDeque;

use crate::base::clock::ClockSample;

const HOUR_NS: u64 = 3_600_000_000_000;
/// Device times are interpolated by the profiler, and may lie a little in the future.
const SLACK_NS: u64 = 50_000_000;
const SAMPLES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Clock {
    Realtime,
    /// The processor's counter, which PyTorch's profiler installs.
    Ticks,
}

impl Clock {
    pub fn name(self) -> &'static str {
        match self {
            Self::Realtime => "realtime",
            Self::Ticks => "ticks",
        }
    }
}

pub struct Clocks {
    samples: VecDeque<ClockSample>,
    candidates: Vec<Clock>,
}

impl Default for Clocks {
    fn default() -> Self {
        let mut candidates = vec![Clock::Realtime, Clock::Ticks];
        let chosen = std::env::var("NPU_TRACE_PROFILER_CLOCK").unwrap_or_default();
        if candidates.iter().any(|clock| clock.name() == chosen) {
            candidates.retain(|clock| clock.name() == chosen);
        }
        Self { samples: VecDeque::new(), candidates }
    }
}

impl Clocks {
    pub fn add(&mut self, sample: ClockSample) {
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(sample);
    }

    /// The clock under which a record's time falls shortly before the record was read.
    pub fn guess(&self, time: u64, read_ns: u64) -> Option<Clock> {
        let plausible = read_ns.saturating_sub(HOUR_NS)..=read_ns.saturating_add(SLACK_NS);
        let fits =
            |clock: &Clock| self.convert(*clock, time).is_some_and(|ns| plausible.contains(&ns));
        self.candidates.iter().copied().find(fits)
    }

    pub fn convert(&self, clock: Clock, time: u64) -> Option<u64> {
        let reading = |sample: &ClockSample| match clock {
            Clock::Realtime => i128::from(sample.realtime_ns),
            Clock::Ticks => i128::from(sample.ticks),
        };
        let time = i128::from(time);
        let later = self.samples.partition_point(|sample| reading(sample) <= time);
        let near = self.samples.get(later.saturating_sub(1))?;
        let elapsed = match clock {
            Clock::Realtime => time - reading(near),
            // The rate comes from the longest span that there is, the offset from a near sample.
            Clock::Ticks => {
                let first = self.samples.front()?;
                let last = self.samples.back()?;
                let span_ns = i128::from(last.monotonic_ns) - i128::from(first.monotonic_ns);
                let scaled = (time - reading(near)).checked_mul(span_ns)?;
                scaled.checked_div(reading(last) - reading(first))?
            }
        };
        u64::try_from(i128::from(near.monotonic_ns).checked_add(elapsed)?).ok()
    }
}
