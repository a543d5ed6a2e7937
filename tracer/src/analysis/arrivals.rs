//! Which rank comes last to the collectives. Only ranks that this trace saw from the start of
//! their communicator can be compared.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::base::bounded::Bounded;
use crate::model::record::Collective;

/// How far one rank may run ahead of another and still be compared with it.
const OPEN_ROUNDS: usize = 4096;

/// The communicator's id, the collective's name, and how many of them came before.
type RoundKey = (u64, Arc<str>, u64);

#[derive(Clone, Copy)]
struct Arrival {
    time_ns: u64,
    pid: u32,
    rank: u32,
}

#[derive(Default, Clone)]
pub struct Lateness {
    pub pid: u32,
    pub rank: u32,
    pub times_last: u64,
    /// After the rank before it.
    pub lag_ns: u64,
}

#[derive(Default)]
pub struct Arrivals {
    counts: Bounded<(u64, Arc<str>, u32), u64>,
    /// The last arrival and the time of the one before it.
    open: FxHashMap<RoundKey, (Arrival, Option<u64>)>,
    order: VecDeque<RoundKey>,
    by_pid: FxHashMap<u32, Lateness>,
}

fn tally(by_pid: &mut FxHashMap<u32, Lateness>, (last, before_ns): (Arrival, Option<u64>)) {
    if let Some(before_ns) = before_ns {
        let late = by_pid.entry(last.pid).or_default();
        (late.pid, late.rank, late.times_last) = (last.pid, last.rank, late.times_last + 1);
        late.lag_ns = late.lag_ns.saturating_add(last.time_ns - before_ns);
    }
}

impl Arrivals {
    pub fn observe(&mut self, collective: &Collective, pid: u32, time_ns: u64) -> Option<()> {
        let (id, rank) = (collective.communicator_id?.0, collective.rank?);
        // Sends and receives are no meeting of all ranks; a batch of them has no type of its own.
        if collective.peer.is_some()
            || (collective.data_type.is_none() && collective.bytes != Some(0))
        {
            return None;
        }
        let count = self.counts.get_or_insert_with((id, collective.name.clone(), rank), || 0)?;
        *count += 1;
        let (key, arrival) =
            ((id, collective.name.clone(), *count), Arrival { time_ns, pid, rank });
        match self.open.get_mut(&key) {
            Some((last, before_ns)) if time_ns > last.time_ns => {
                *before_ns = Some(std::mem::replace(last, arrival).time_ns)
            }
            Some((_, before_ns)) => *before_ns = Some(time_ns).max(*before_ns),
            None => {
                self.open.insert(key.clone(), (arrival, None));
                self.order.push_back(key);
            }
        }
        if self.order.len() > OPEN_ROUNDS {
            tally(&mut self.by_pid, self.open.remove(&self.order.pop_front()?)?);
        }
        None
    }

    /// The rank that was last most often, and the number of rounds.
    pub fn latest(&self) -> Option<(Lateness, u64)> {
        let mut by_pid = self.by_pid.clone();
        self.open.values().for_each(|round| tally(&mut by_pid, *round));
        let rounds = by_pid.values().map(|late| late.times_last).sum();
        Some((by_pid.into_values().max_by_key(|late| late.times_last)?, rounds))
    }
}
