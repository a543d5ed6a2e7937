//! The target's own profiler: what it does, and the device times in the records that it reads.

mod clock;
mod harvested;
mod join;

use std::sync::Arc;

pub use clock::Clocks;
use harvested::Harvested;
use join::{ApiMoment, ByShape, HeldCalls, ThreadVotes};
pub use join::{Class, Held, shape};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::text::demangle;
use crate::catalog::call::Call;
use crate::catalog::profiler::Profiler;
use crate::catalog::{Kind, Role, Step};
use crate::model::record::{Activity, Direction, Record};
use crate::model::summary::ProfilerRow;

/// Records are joined when their burst has ended, or when this many wait.
const MAX_WAITING: usize = 1 << 18;
/// A profiler that never pauses is joined this often.
const MAX_WAITING_SECONDS: u32 = 10;

/// Takes a finished record, and how many executions it adds to the totals.
pub type Finished<'a> = &'a mut dyn FnMut(&Record, u64);

#[derive(Default)]
pub struct Profiling {
    profiler: Option<&'static Profiler>,
    pub row: ProfilerRow,
    held: HeldCalls,
    /// Calls that ended before this were given out without waiting for their records.
    given_up_ns: u64,
    waiting: Vec<Harvested>,
    waiting_at_last_tick: usize,
    seconds_waited: u32,
    /// From this burst and the one before, since a call's record may come a burst earlier.
    moments: [FxHashMap<u64, ApiMoment>; 2],
    threads: ThreadVotes,
    /// When recording was last switched off, while it has not been switched on again.
    disabled_ns: Option<u64>,
}

impl Profiling {
    pub fn is_active(&self) -> bool {
        self.profiler.is_some()
    }

    /// Learns from a successful call.
    pub fn observe(&mut self, call: Call, client: Option<&Arc<str>>) {
        let api = call.api();
        let Some(profiler) = api.profiler else { return };
        self.profiler = Some(profiler);
        let row = &mut self.row;
        row.name = profiler.name;
        if row.client.is_none() {
            row.client = client.cloned();
        }
        match api.step {
            _ if api.kind == Kind::Records => {
                row.records += u64::from(call.exit.is_some());
                // Records of the kinds that we do not read are only counted.
                self.waiting.extend(Harvested::of(call, profiler));
            }
            Some(Step::Subscribe) => row.subscribed = true,
            Some(Step::Unsubscribe) => row.subscribed = false,
            Some(Step::Dropped) => {
                if let Some(dropped) = call.number(Role::Dropped) {
                    row.dropped = Some(row.dropped.unwrap_or(0).saturating_add(dropped));
                }
            }
            Some(Step::Enable) => {
                self.disabled_ns = None;
                let kind = call.value(Role::Kind).to_string();
                if !row.activities.contains(&kind) && row.activities.len() < 256 {
                    row.activities.push(kind);
                }
            }
            Some(Step::Disable) => self.disabled_ns = Some(call.start_ns()),
            _ => {}
        }
    }

    pub fn hold(&mut self, work: Held, limit: usize, finished: Finished) {
        self.held.push_back(work);
        self.release_down_to(limit, finished);
    }

    pub fn release_down_to(&mut self, limit: usize, finished: Finished) {
        while self.held.len() > limit {
            let Some(oldest) = self.held.pop_front() else { break };
            self.given_up_ns = oldest.end_ns;
            if let Some(record) = oldest.record {
                finished(&record, 1);
            }
        }
    }

    /// Whether joining cannot wait for the burst to end.
    pub fn is_pressed(&self, limit: usize) -> bool {
        self.waiting.len() >= MAX_WAITING
            || (self.waiting.len() >= limit / 2 && self.held.len() >= limit)
    }

    /// Called once a second.
    pub fn is_due(&mut self) -> bool {
        let before = std::mem::replace(&mut self.waiting_at_last_tick, self.waiting.len());
        self.seconds_waited += u32::from(before > 0);
        before > 0 && (before == self.waiting.len() || self.seconds_waited >= MAX_WAITING_SECONDS)
    }

    pub fn join_waiting(&mut self, pid: u32, clocks: &Clocks, wants_raw: bool, finished: Finished) {
        let Some(profiler) = self.profiler.filter(|_| !self.waiting.is_empty()) else { return };
        self.waiting_at_last_tick = 0;
        self.seconds_waited = 0;
        let mut records = std::mem::take(&mut self.waiting);
        self.moments = [FxHashMap::default(), std::mem::take(&mut self.moments[0])];
        records.retain_mut(|record| {
            let clock = record.convert_times(clocks);
            let is_believed = !record.may_be_custom || record.is_plausible();
            self.row.clock =
                clock.filter(|_| is_believed).map(|clock| clock.name()).or(self.row.clock);
            self.row.implausible += u64::from(!is_believed);
            is_believed
        });
        for record in &records {
            if record.layout.kind == "api" {
                self.moments[0].extend(record.number("correlation_id").zip(ApiMoment::of(record)));
            }
            if wants_raw {
                let activity = Activity::Profiler(record.to_record(profiler));
                finished(&Record { activity, pid, tid: Some(record.tid), correlation_id: None }, 0);
            }
        }
        records.retain(|record| profiler.has_device_times(record.layout.kind));
        records.sort_by_key(|record| record.start_ns);

        let mut names = FxHashMap::default();
        let mut demangled = |name| {
            Arc::clone(names.entry(name).or_insert_with_key(|name: &Arc<str>| demangle(name)))
        };
        let works: Vec<_> =
            records.iter().map(|record| record.to_activity(&mut demangled)).collect();
        let causes = self.find_causes(&records, &works);
        for ((record, work), cause) in records.iter().zip(works).zip(causes) {
            *if cause.is_some() { &mut self.row.joined } else { &mut self.row.unjoined } += 1;
            if let Some(work) = work {
                let (record, executions) = self.combine(pid, record, work, cause);
                finished(&record, executions);
            }
        }
    }

    /// For each record, its held call and how sure that is.
    fn find_causes(
        &mut self,
        records: &[Harvested],
        works: &[Option<Activity>],
    ) -> Vec<Option<(usize, &'static str)>> {
        let described = |(record, work): (&Harvested, &Option<Activity>)| {
            let id = record.number("correlation_id").unwrap_or(0);
            let moment = self.moments.iter().find_map(|moments| moments.get(&id)).copied();
            (moment, work.as_ref().map_or((Class::Graph, 0), |work| (Class::of(work), shape(work))))
        };
        let described: Vec<_> = records.iter().zip(works).map(described).collect();
        for &(moment, (class, _)) in &described {
            if let Some(moment) = moment {
                self.threads.vote(&self.held, moment, class);
            }
        }
        let mut causes = Vec::with_capacity(records.len());
        // A joined call is set aside while the others choose, so that each of a batch gets its own.
        let mut taken = Vec::new();
        for &(moment, (class, shape)) in &described {
            let found =
                moment.and_then(|at| join::by_time(&self.held, &self.threads, at, class, shape));
            taken.extend(found.and_then(|index| Some((index, self.held[index].record.take()?))));
            causes.push(found.map(|index| (index, "exact")));
        }
        let joined: FxHashSet<_> = taken.iter().map(|(index, _)| *index).collect();
        for (index, record) in taken {
            self.held[index].record = Some(record);
        }
        let last_ns = self.disabled_ns.unwrap_or(u64::MAX);
        let mut by_shape = ByShape::new(&self.held, |index, call| {
            call.start_ns < last_ns && !joined.contains(&index)
        });
        for (position, &(moment, (class, shape))) in described.iter().enumerate().rev() {
            let record = &records[position];
            if moment.is_none() && record.number("graph_id").unwrap_or(0) == 0 {
                let before_ns = record.start_ns.unwrap_or(record.read_ns);
                let found = by_shape.take(&self.held, class, shape, before_ns);
                causes[position] = found.map(|index| (index, "inferred"));
            }
        }
        causes
    }

    /// One record of the execution from both sides, and whether it is still to be counted.
    fn combine(
        &mut self,
        pid: u32,
        harvested: &Harvested,
        work: Activity,
        cause: Option<(usize, &'static str)>,
    ) -> (Record, u64) {
        let call = cause.map(|(index, _)| &mut self.held[index]);
        let (tid, correlation_id) = call.as_ref().map(|call| (call.tid, call.id)).unzip();
        let host_times = call.as_ref().map(|call| (call.start_ns, call.end_ns)).unzip();
        let ours = call.and_then(|call| Some((call.class, call.record.take()?)));
        let mut record = match ours {
            Some((class, mut record)) => {
                complete(&mut record.activity, work, class);
                *record
            }
            None => Record { activity: work, pid, tid, correlation_id },
        };
        if let Some(execution) = record.activity.execution_mut() {
            (execution.start_ns, execution.end_ns) = host_times;
            execution.device_start_ns = harvested.start_ns;
            execution.device_end_ns = harvested.end_ns;
            execution.device = execution.device.or(harvested.number("device").map(|id| id as u32));
            execution.profiler_correlation_id = harvested.number("correlation_id");
            execution.join = cause.map(|(_, join)| join);
        }
        let was_counted = cause.is_none() && harvested.start_ns.unwrap_or(1) <= self.given_up_ns;
        (record, u64::from(!was_counted))
    }
}

/// Fills in what only the profiler knows.
fn complete(ours: &mut Activity, theirs: Activity, class: Class) {
    match (ours, theirs) {
        (Activity::Kernel(ours), Activity::Kernel(theirs))
            if class == Class::Kernel && ours.name.starts_with("0x") =>
        {
            ours.name = theirs.name
        }
        (Activity::Copy(ours), Activity::Copy(theirs)) => {
            ours.bytes = ours.bytes.or(theirs.bytes);
            if ours.direction == Direction::Unknown {
                ours.direction = theirs.direction;
            }
        }
        _ => {}
    }
}
