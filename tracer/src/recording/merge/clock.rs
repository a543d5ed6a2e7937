//! Each host counts time from its own boot. Wall clocks put several of them on one clock.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::model::event::Meta;

/// Two recordings of one boot agree on when it was, up to the time between two readings of a clock.
const SAME_BOOT_NS: i128 = 100_000_000;

pub fn since_epoch_ns(time: SystemTime) -> i128 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i128)
}

fn start_utc_ns(meta: &Meta) -> Option<i128> {
    humantime::parse_rfc3339(&meta.start_utc).ok().map(since_epoch_ns)
}

/// The monotonic clock of the recording that began first.
#[derive(Default, Clone)]
pub struct CommonClock {
    pub first: Option<Meta>,
    /// The first is the one whose clock is the common one.
    boots: Vec<Boot>,
}

#[derive(Clone)]
struct Boot {
    host: String,
    /// The UTC at which its monotonic clock was zero.
    zero_ns: i128,
}

/// How a recording's own clock stands to the common one.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct Placement {
    /// What is added to its times.
    pub shift_ns: i64,
    /// Times of one boot can be compared exactly. Between boots, the wall clocks' skew comes in.
    pub boot: usize,
}

impl CommonClock {
    pub fn of<'a>(recordings: impl IntoIterator<Item = &'a Meta>) -> Self {
        let mut clock = Self::default();
        let dated = recordings.into_iter().filter_map(|meta| Some((start_utc_ns(meta)?, meta)));
        if let Some((_, first)) = dated.min_by_key(|(utc_ns, _)| *utc_ns) {
            clock.place(first);
        }
        clock
    }

    pub fn place(&mut self, meta: &Meta) -> Placement {
        self.first.get_or_insert_with(|| meta.clone());
        let Some(utc_ns) = start_utc_ns(meta) else { return Placement::default() };
        let zero_ns = utc_ns - i128::from(meta.start_ns);
        let is_same =
            |boot: &Boot| boot.host == meta.host && (boot.zero_ns - zero_ns).abs() < SAME_BOOT_NS;
        let boot = self.boots.iter().position(is_same).unwrap_or_else(|| {
            self.boots.push(Boot { host: meta.host.clone(), zero_ns });
            self.boots.len() - 1
        });
        Placement { shift_ns: (self.boots[boot].zero_ns - self.boots[0].zero_ns) as i64, boot }
    }

    pub fn start_ns(&self) -> u64 {
        self.first.as_ref().map_or(0, |meta| meta.start_ns)
    }

    pub fn start_utc_ns(&self) -> i128 {
        self.first.as_ref().and_then(start_utc_ns).unwrap_or(0)
    }

    /// What a reader must know before comparing times across recordings.
    pub fn assumption(&self) -> Option<String> {
        let hosts = BTreeSet::from_iter(self.boots.iter().map(|boot| &boot.host)).len();
        let what = if hosts > 1 { format!("{hosts} hosts") } else { "these recordings".into() };
        (self.boots.len() > 1).then(|| {
            format!(
                "Times of {what} are aligned by their wall clocks, which are assumed to agree; \
                 any skew between them shows as an offset."
            )
        })
    }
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
        assert_eq!([&late, &early].map(|meta| clock.place(meta).shift_ns), [-893_000_000_000, 0]);
        assert!(clock.assumption().unwrap().contains("2 hosts"));
    }

    #[test]
    fn recordings_of_one_boot_stay_on_its_clock() {
        let (first, second) = (meta("a", "10", 5_000_000_000), meta("a", "12.001", 7_000_000_000));
        let mut clock = CommonClock::of([&first, &second]);
        assert_eq!((clock.place(&second).shift_ns, clock.assumption()), (0, None));
    }
}
