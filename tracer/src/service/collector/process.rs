//! What the collector keeps of one running process.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::counters::ApiCounters;
use super::gauges::Overhead;
use super::readings::{Readings, RunningCall};
use crate::base::units;
use crate::catalog::Api;
use crate::model::event::ProcessInfo;
use crate::report::metrics::{Family, Labels, Registry};
use crate::service::incidents::{History, Reason, Triggers};
use crate::service::labels;

pub struct ProcessMetrics {
    pub info: Arc<ProcessInfo>,
    pub labels: Arc<Labels>,
    /// The slots that have been called, or sampled.
    pub slots: FxHashMap<u32, ApiCounters>,
    /// The slot of the latest event.
    pub latest_slot: u32,
    pub overhead: Overhead,
    pub history: History,
    pub triggers: Triggers,
    /// For each pool.
    published_unknown_frees: BTreeMap<Labels, u64>,
    /// When the last call that was reported as stuck began. One call is one incident.
    stuck_since_ns: Option<u64>,
}

impl ProcessMetrics {
    pub fn new(info: &Arc<ProcessInfo>, now_ns: u64) -> Self {
        Self {
            info: info.clone(),
            labels: Arc::default(),
            slots: FxHashMap::default(),
            latest_slot: 0,
            overhead: Overhead::since(now_ns),
            history: History::default(),
            triggers: Triggers::default(),
            published_unknown_frees: BTreeMap::new(),
            stuck_since_ns: None,
        }
    }

    pub fn counters(&mut self, slot: u32, api: &Arc<Api>) -> &mut ApiCounters {
        self.slots.entry(slot).or_insert_with(|| ApiCounters::new(api))
    }

    pub fn publish_counters(&mut self, readings: &Readings, registry: &mut Registry) {
        for (slot, counters) in &mut self.slots {
            counters.publish_amounts(&self.labels, registry);
            if let Some(&cut_calls) = readings.cut_calls.get(slot) {
                counters.publish_cut_calls(cut_calls, &self.labels, registry);
            }
        }
        self.publish_unknown_frees(readings, registry);
    }

    /// A job that replaces blocks from before the trace makes the live memory rise with no leak.
    /// This counter lets an alert tell the two apart.
    fn publish_unknown_frees(&mut self, readings: &Readings, registry: &mut Registry) {
        for pool in readings.memory.iter().filter(|pool| pool.unknown_frees > 0) {
            let subject = labels::of_pool(pool);
            let before = self.published_unknown_frees.insert(subject.clone(), pool.unknown_frees);
            let added = pool.unknown_frees.saturating_sub(before.unwrap_or(0));
            registry.add(Family::UnknownFrees, &self.labels, subject, added as f64);
        }
    }

    /// A call whose exit may have been lost is left out, since it may have ended long ago.
    pub fn oldest_call<'a>(&self, readings: &'a Readings) -> Option<&'a RunningCall> {
        let lost_nothing = |call: &&RunningCall| {
            self.slots.get(&call.slot).is_none_or(|slot| slot.totals.lost_events == 0)
        };
        readings.running.iter().filter(lost_nothing).min_by_key(|call| call.start_ns)
    }

    pub fn look_for_stuck_call(&mut self, readings: &Readings, now_ns: u64, limit: Duration) {
        let Some(call) = self.oldest_call(readings) else { return };
        let age_ns = now_ns.saturating_sub(call.start_ns);
        if Duration::from_nanos(age_ns) < limit || self.stuck_since_ns == Some(call.start_ns) {
            return;
        }
        let age = units::duration(age_ns);
        let cause = format!("thread {} had been in {} for {age}", call.tid, call.name);
        if self.triggers.raise(Reason::Stuck, cause) {
            self.stuck_since_ns = Some(call.start_ns);
        }
    }
}
