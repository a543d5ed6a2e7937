//! Finding the call that caused a device's record.
//!
//! A profiler's correlation id appears in no argument. But its record of the API call has the same
//! id, and a time that lies inside our call. Without those records, order and shape must do.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::harvested::Harvested;
use crate::base::digest::digest;
use crate::model::record::{Activity, Record};

/// How far a converted time may lie outside its call.
const SLACK_NS: u64 = 20_000;
/// How many calls of other threads may end between a moment and the end of the call around it.
const NEIGHBOURS: usize = 256;

/// Work that was asked for, kept because its device times may still come.
pub struct Held {
    pub id: u64,
    pub tid: u32,
    pub start_ns: u64,
    pub end_ns: u64,
    pub class: Class,
    pub shape: u64,
    /// `None` once it has been given out, and for a graph, which is no work of its own.
    pub record: Option<Box<Record>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    Kernel,
    /// It keeps its own name, whatever its kernels are called.
    Operator,
    Copy,
    Memset,
    Collective,
    Graph,
}

impl Class {
    pub fn of(activity: &Activity) -> Self {
        match activity {
            Activity::Copy(_) => Self::Copy,
            Activity::Memset(_) => Self::Memset,
            Activity::Collective(_) => Self::Collective,
            _ => Self::Kernel,
        }
    }

    fn general(self) -> Self {
        if self == Self::Operator { Self::Kernel } else { self }
    }

    fn can_cause(self, work: Self) -> bool {
        self == Self::Graph || self.general() == work
    }
}

/// What a call and its record have in common.
pub fn shape(activity: &Activity) -> u64 {
    match activity {
        Activity::Kernel(kernel) if kernel.block.is_some() => {
            digest(kernel.grid.iter().chain(&kernel.block).flatten().flat_map(|n| n.to_le_bytes()))
        }
        Activity::Copy(copy) => copy.bytes.unwrap_or(0),
        Activity::Memset(memset) => memset.bytes.unwrap_or(0),
        Activity::Collective(collective) => collective.count.unwrap_or(0),
        _ => 0,
    }
}

/// The profiler's own record of a call.
#[derive(Clone, Copy)]
pub struct ApiMoment {
    pub middle_ns: u64,
    /// Usually not the kernel's thread id, but a part of `pthread_self()`.
    pub thread: u64,
}

impl ApiMoment {
    pub fn of(record: &Harvested) -> Option<Self> {
        let middle_ns = record.start_ns?.midpoint(record.end_ns?);
        Some(Self { middle_ns, thread: record.number("thread_id")? })
    }
}

/// In the order in which the calls ended.
pub type HeldCalls = VecDeque<Held>;

/// The calls around a moment that could have caused this class of work, each with its distance.
fn around(held: &HeldCalls, moment: ApiMoment, work: Class) -> impl Iterator<Item = (u64, usize)> {
    let time = moment.middle_ns;
    let first = held.partition_point(|call| call.end_ns.saturating_add(SLACK_NS) < time);
    let first = first.saturating_sub(8);
    let near = held.range(first..).take(NEIGHBOURS).zip(first..);
    near.filter_map(move |(call, index)| {
        let distance = call.start_ns.saturating_sub(time).max(time.saturating_sub(call.end_ns));
        (distance <= SLACK_NS && call.class.can_cause(work)).then_some((distance, index))
    })
}

/// Which of our threads each of the profiler's thread ids is, by how often they coincide.
#[derive(Default)]
pub struct ThreadVotes(FxHashMap<(u64, u32), u64>);

impl ThreadVotes {
    pub fn vote(&mut self, held: &HeldCalls, moment: ApiMoment, work: Class) {
        if self.0.len() > 65536 {
            self.0.clear();
        }
        let inside: Vec<_> =
            around(held, moment, work).filter(|&(distance, _)| distance == 0).collect();
        for &(_, index) in &inside {
            let weight = if inside.len() == 1 { 64 } else { 1 };
            *self.0.entry((moment.thread, held[index].tid)).or_default() += weight;
        }
    }

    fn support(&self, thread: u64, tid: u32) -> u64 {
        if thread == u64::from(tid) {
            u64::MAX
        } else {
            self.0.get(&(thread, tid)).copied().unwrap_or(0)
        }
    }
}

/// The call that holds the moment, preferring the right thread, then work not yet joined, then
/// the right shape.
pub fn by_time(
    held: &HeldCalls,
    threads: &ThreadVotes,
    moment: ApiMoment,
    work: Class,
    shape: u64,
) -> Option<usize> {
    let candidates = around(held, moment, work).filter(|&(distance, index)| {
        // Outside a call, only work that looks the same is believed to be its own.
        let call = &held[index];
        distance == 0
            || call.class == Class::Graph
            || (call.shape == shape && call.record.is_some())
    });
    let best = candidates.min_by_key(|&(distance, index)| {
        let call = &held[index];
        let support = std::cmp::Reverse(threads.support(moment.thread, call.tid));
        (distance, support, call.record.is_none(), call.shape != shape)
    });
    best.map(|(_, index)| index)
}

/// The calls not yet joined, by class and shape.
pub struct ByShape(FxHashMap<(Class, u64), Vec<usize>>);

impl ByShape {
    pub fn new(held: &HeldCalls, is_eligible: impl Fn(usize, &Held) -> bool) -> Self {
        let mut calls = FxHashMap::<_, Vec<_>>::default();
        for (index, call) in held.iter().enumerate() {
            if call.record.is_some() && is_eligible(index, call) {
                calls.entry((call.class.general(), call.shape)).or_default().push(index);
            }
        }
        Self(calls)
    }

    /// Records must be offered newest first. Going backwards leaves over the launches from before
    /// the profiler started, which look the same and have no record.
    pub fn take(
        &mut self,
        held: &HeldCalls,
        work: Class,
        shape: u64,
        before_ns: u64,
    ) -> Option<usize> {
        let calls = self.0.get_mut(&(work, shape))?;
        std::iter::from_fn(|| calls.pop())
            .find(|&index| held[index].start_ns <= before_ns.saturating_add(SLACK_NS))
    }
}
