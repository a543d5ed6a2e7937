//! Several recordings, perhaps from several hosts, on one clock and in one summary.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::model::event::Meta;
use crate::model::summary::{RecordingRow, Summary};

/// Two recordings of one boot agree on when it was, up to the time between two readings of a clock.
const SAME_BOOT_NS: i128 = 100_000_000;

pub fn since_epoch_ns(time: SystemTime) -> i128 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i128)
}

fn start_utc_ns(meta: &Meta) -> Option<i128> {
    humantime::parse_rfc3339(&meta.start_utc).ok().map(since_epoch_ns)
}

/// The monotonic clock of the recording that began first.
#[derive(Default)]
pub struct CommonClock {
    pub first: Option<Meta>,
    /// Each host with the UTC at which its monotonic clock was zero. The first is the common one.
    boots: Vec<(String, i128)>,
}

impl CommonClock {
    pub fn of<'a>(recordings: impl IntoIterator<Item = &'a Meta>) -> Self {
        let mut clock = Self::default();
        let dated = recordings.into_iter().filter_map(|meta| Some((start_utc_ns(meta)?, meta)));
        if let Some((_, first)) = dated.min_by_key(|(utc_ns, _)| *utc_ns) {
            clock.shift_ns(first);
        }
        clock
    }

    /// What to add to a recording's times.
    pub fn shift_ns(&mut self, meta: &Meta) -> i64 {
        self.first.get_or_insert_with(|| meta.clone());
        let Some(utc_ns) = start_utc_ns(meta) else { return 0 };
        let zero_ns = utc_ns - i128::from(meta.start_ns);
        let is_same_boot = |(host, known_ns): &(String, i128)| {
            *host == meta.host && (known_ns - zero_ns).abs() < SAME_BOOT_NS
        };
        let boot = self.boots.iter().position(is_same_boot).unwrap_or_else(|| {
            self.boots.push((meta.host.clone(), zero_ns));
            self.boots.len() - 1
        });
        (self.boots[boot].1 - self.boots[0].1) as i64
    }

    pub fn start_ns(&self) -> u64 {
        self.first.as_ref().map_or(0, |meta| meta.start_ns)
    }

    pub fn start_utc_ns(&self) -> i128 {
        self.first.as_ref().and_then(start_utc_ns).unwrap_or(0)
    }

    /// What a reader must know before comparing times across recordings.
    pub fn assumption(&self) -> Option<String> {
        let hosts = BTreeSet::from_iter(self.boots.iter().map(|(host, _)| host)).len();
        let what = if hosts > 1 { format!("{hosts} hosts") } else { "these recordings".into() };
        (self.boots.len() > 1).then(|| {
            format!(
                "Times of {what} are aligned by their wall clocks, which are assumed to agree; \
                 any skew between them shows as an offset."
            )
        })
    }
}

pub fn summaries(mut parts: Vec<Summary>) -> Summary {
    if parts.len() <= 1 {
        return parts.pop().unwrap_or_default();
    }
    let mut clock = CommonClock::of(parts.iter().map(|part| &part.meta.trace));
    let mut merged = Summary { schema: parts[0].schema, ..Default::default() };
    merged.coverage.complete = true;
    for (recording, mut part) in parts.into_iter().enumerate() {
        let row = RecordingRow::of(&part, recording, clock.shift_ns(&part.meta.trace));
        let end = row.start_ns.saturating_add(row.duration_ns).saturating_sub(clock.start_ns());
        merged.meta.duration_ns = merged.meta.duration_ns.max(end);
        shift(&mut part, row.shift_ns);
        merged.append(part, &row.origin);
        merged.recordings.push(row);
    }
    merged.coverage.notes.splice(..0, clock.assumption());
    merged.meta.trace = clock.first.unwrap_or_default();
    merged
}

fn shift(summary: &mut Summary, by_ns: i64) {
    let times = (summary.in_flight.iter_mut().map(|it| &mut it.row.start_ns))
        .chain(summary.slow_calls.iter_mut().map(|it| &mut it.row.start_ns))
        .chain(summary.last_collectives.iter_mut().map(|it| &mut it.row.start_ns))
        .chain(summary.out_of_memory.iter_mut().map(|it| &mut it.row.time_ns));
    times.for_each(|time| *time = time.saturating_add_signed(by_ns));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meta(host: &str, second: &str, start_ns: u64) -> Meta {
        let start_utc = format!("2026-01-01T00:00:{second}Z");
        Meta { host: host.into(), start_utc, start_ns, ..Default::default() }
    }

    #[test]
    fn hosts_move_onto_the_clock_of_the_first_to_begin() {
        let (late, early) = (meta("a", "12", 900_000_000_000), meta("b", "10", 5_000_000_000));
        let mut clock = CommonClock::of([&late, &early]);
        assert_eq!([&late, &early].map(|it| clock.shift_ns(it)), [-893_000_000_000, 0]);
        assert!(clock.assumption().unwrap().contains("2 hosts"));
    }

    #[test]
    fn recordings_of_one_boot_stay_on_its_clock() {
        let (first, second) = (meta("a", "10", 5_000_000_000), meta("a", "12.001", 7_000_000_000));
        let mut clock = CommonClock::of([&first, &second]);
        assert_eq!((clock.shift_ns(&second), clock.assumption()), (0, None));
    }
}
