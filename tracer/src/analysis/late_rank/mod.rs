//! Which rank comes last to the collectives, on one host or on many.
//!
//! A *round* is one collective as all ranks of a communicator make it. Only ranks that were seen
//! from the start of their communicator can be compared, since rounds are told apart by counting.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::analyzer::{Analyzer, Context, End, Ended};
use super::process::is_point_to_point;
use crate::base::bounded::Bounded;
use crate::base::units;
use crate::catalog::{Api, Kind};
use crate::model::event::ProcessId;
use crate::model::record::Activity;
use crate::model::summary::{FindingRow, PerProcess, Summary};

/// How far one rank may run ahead of another and still be compared with it.
const OPEN_ROUNDS: usize = 4096;
const MIN_ROUNDS: u64 = 20;
const MIN_PERCENT_LAST: u64 = 70;
const MIN_MEAN_LAG_NS: u64 = 1_000_000;

/// The calls of one name on one communicator.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Series {
    communicator: u64,
    name: Arc<str>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct RoundKey {
    series: Series,
    number: u64,
}

/// How many rounds of a series one rank has come to.
struct Progress {
    rounds: u64,
    /// The process that plays the rank, unless it has ended.
    player: Option<ProcessId>,
    last_player: ProcessId,
}

#[derive(Clone, Copy)]
struct Arrival {
    time_ns: u64,
    process: ProcessId,
    rank: u32,
    boot: usize,
}

#[derive(Clone, Copy)]
struct Round {
    last: Arrival,
    last_but_one: Option<Arrival>,
}

#[derive(Default, Clone)]
struct Lateness {
    rank: u32,
    times_last: u64,
    /// After the rank before it.
    lag_ns: u64,
    /// The rank before it was on another host at times, so the skew of two clocks is in the lag.
    spans_clocks: bool,
}

#[derive(Default)]
pub struct LateRank {
    /// By series and rank.
    progress: Bounded<(Series, u32), Progress>,
    open: FxHashMap<RoundKey, Round>,
    oldest_first: VecDeque<RoundKey>,
    /// Of the rounds that are no longer open.
    lateness: FxHashMap<ProcessId, Lateness>,
}

impl Analyzer for LateRank {
    fn follows(&self, api: &Api) -> bool {
        api.kind == Kind::Collective && !is_point_to_point(api)
    }

    fn ended(&mut self, ended: &Ended, context: &mut Context) {
        let [Activity::Collective(collective)] = ended.activities else { return };
        let Some((id, rank)) = collective.communicator_id.zip(collective.rank) else { return };
        let series = Series { communicator: id.0, name: collective.name.clone() };
        let process = context.process.owner.process;
        let new = || Progress { rounds: 0, player: None, last_player: process };
        let Some(progress) = self.progress.get_or_insert_with((series.clone(), rank), new) else {
            return;
        };
        // Two recordings may hold the same process, whose calls must not count as further rounds.
        if *progress.player.get_or_insert(process) != process {
            return;
        }
        progress.last_player = process;
        progress.rounds += 1;
        let key = RoundKey { series, number: progress.rounds };
        let boot = context.trace.source.clock.boot;
        self.arrive(key, Arrival { time_ns: ended.call.start_ns(), process, rank, boot });
    }

    fn program_ended(&mut self, _end: End, context: &mut Context) {
        let process = context.process.owner.process;
        for progress in self.progress.values_mut() {
            progress.player.take_if(|player| *player == process);
        }
    }

    fn forget(&mut self, owner: &PerProcess<()>) {
        self.progress.retain(|_, progress| progress.last_player != owner.process);
        self.open.retain(|_, round| round.last.process != owner.process);
        self.lateness.remove(&owner.process);
    }

    fn evictions(&self) -> u64 {
        self.progress.evictions
    }

    fn conclude(&self, summary: &mut Summary) {
        let mut lateness = self.lateness.clone();
        self.open.values().for_each(|round| round.add_to(&mut lateness));
        let rounds = lateness.values().map(|late| late.times_last).sum();
        if let Some((&process, late)) = lateness.iter().max_by_key(|(_, late)| late.times_last)
            && let Some(text) = late.finding(rounds)
            && let Some(owner) = summary.processes.iter().find(|of| of.process == process)
        {
            summary.findings.push(owner.with(FindingRow { kind: "late_rank", text }));
        }
    }
}

impl LateRank {
    fn arrive(&mut self, key: RoundKey, arrival: Arrival) {
        match self.open.get_mut(&key) {
            Some(round) if arrival.time_ns > round.last.time_ns => {
                round.last_but_one = Some(std::mem::replace(&mut round.last, arrival));
            }
            Some(round) => {
                if round.last_but_one.is_none_or(|other| arrival.time_ns > other.time_ns) {
                    round.last_but_one = Some(arrival);
                }
            }
            None => {
                self.open.insert(key.clone(), Round { last: arrival, last_but_one: None });
                self.oldest_first.push_back(key);
            }
        }
        if self.oldest_first.len() > OPEN_ROUNDS
            && let Some(oldest) = self.oldest_first.pop_front()
            && let Some(round) = self.open.remove(&oldest)
        {
            round.add_to(&mut self.lateness);
        }
    }
}

impl Round {
    fn add_to(self, lateness: &mut FxHashMap<ProcessId, Lateness>) {
        let Some(before) = self.last_but_one else { return };
        let late = lateness.entry(self.last.process).or_default();
        late.rank = self.last.rank;
        late.times_last += 1;
        late.lag_ns = late.lag_ns.saturating_add(self.last.time_ns - before.time_ns);
        late.spans_clocks |= self.last.boot != before.boot;
    }
}

impl Lateness {
    fn finding(&self, rounds: u64) -> Option<String> {
        let mean_ns = self.lag_ns / self.times_last;
        let is_clear = rounds >= MIN_ROUNDS
            && 100 * self.times_last >= MIN_PERCENT_LAST * rounds
            && mean_ns >= MIN_MEAN_LAG_NS;
        is_clear.then(|| {
            format!(
                "Rank {} arrives last at {} of {} collectives, by {} on average{}",
                self.rank,
                units::count(self.times_last),
                units::count(rounds),
                units::duration(mean_ns),
                if self.spans_clocks { ", if the hosts' clocks agree" } else { "" }
            )
        })
    }
}
