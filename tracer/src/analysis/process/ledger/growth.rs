//! Whether device memory grows, from its least value in each interval.
//!
//! Peaks come and go with each step of a job. A leak shows in the floor under them.

/// The history is thinned to between half this many intervals and all of them.
const INTERVALS: usize = 128;

#[derive(Clone, Copy)]
struct Floor {
    start_ns: u64,
    bytes: u64,
}

#[derive(Default)]
pub struct History {
    floors: Vec<Floor>,
    interval_ns: u64,
    has_started_over: bool,
}

pub struct Growth {
    pub bytes: u64,
    pub first_ns: u64,
    pub last_ns: u64,
    /// Memory of an unknown size was freed before `first_ns`, so what came earlier is unknown.
    pub follows_unknown_free: bool,
}

impl History {
    pub fn note_level(&mut self, bytes: u64, time_ns: u64) {
        match self.floors.last_mut() {
            Some(floor) if time_ns.saturating_sub(floor.start_ns) < self.interval_ns => {
                floor.bytes = floor.bytes.min(bytes);
            }
            _ => self.floors.push(Floor { start_ns: time_ns, bytes }),
        }
        if self.floors.len() == INTERVALS {
            let pairs = self.floors.as_chunks().0.iter();
            let joined = pairs.map(|[early, late]: &[Floor; 2]| Floor {
                bytes: early.bytes.min(late.bytes),
                ..*early
            });
            self.floors = joined.collect();
            self.interval_ns =
                time_ns.saturating_sub(self.floors[0].start_ns) / (INTERVALS as u64 / 2);
        }
    }

    /// A block from before the trace was freed, and nobody knows its size. A job that replaces its
    /// old blocks would seem to grow, so levels before and after this cannot be compared.
    pub fn start_over(&mut self) {
        *self = Self { has_started_over: true, ..Self::default() };
    }

    /// Gives a growth if the floor rose in each quarter of the history.
    pub fn steady_growth(&self) -> Option<Growth> {
        let first_ns = self.floors.first()?.start_ns;
        let last_ns = self.floors.last()?.start_ns;
        let quarter_ns = last_ns.checked_sub(first_ns)? / 4 + 1;
        let least_in = |quarter| {
            let is_inside =
                |floor: &&Floor| floor.start_ns.saturating_sub(first_ns) / quarter_ns == quarter;
            self.floors.iter().filter(is_inside).map(|floor| floor.bytes).min()
        };
        let least = [least_in(0)?, least_in(1)?, least_in(2)?, least_in(3)?];
        least.is_sorted_by(|earlier, later| earlier < later).then(|| Growth {
            // From the first quarter's floor to the last one's is three quarters of the time.
            bytes: ((least[3] - least[0]) / 3).saturating_mul(4),
            first_ns,
            last_ns,
            follows_unknown_free: self.has_started_over,
        })
    }
}
