//! The counters of one API in one process, with what sampling missed added to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use npu_trace_common::bucket_bounds;

use crate::analysis::Sink;
use crate::catalog::{Api, Kind};
use crate::model::event::{SampledCalls, Totals};
use crate::model::record::{Activity, Record};
use crate::report::metrics::{BOUNDS, Family, Labels, Registry, bucket_of, label};

/// Kernel names of one API between two publications.
const MAX_SUBJECTS: usize = 1024;
/// What is left of the past after each second.
const DECAY: f64 = 0.8;

/// A counter, with the name and value of its label.
type Subject = (Family, &'static str, Arc<str>);

/// What the latest call did.
#[derive(Default)]
pub struct Amounts {
    pub wants_kernels: bool,
    latest: Vec<(Subject, u64)>,
}

impl Sink for Amounts {
    fn record(&mut self, record: Record) {
        self.latest.push(match record.activity {
            Activity::Copy(it) => (
                (Family::CopyBytes, "direction", it.direction.name().into()),
                it.bytes.unwrap_or(0),
            ),
            Activity::Collective(it) => ((Family::Collectives, "api", it.name), 1),
            Activity::Kernel(it) if self.wants_kernels => {
                ((Family::Launches, "kernel", it.name), 1)
            }
            _ => return,
        });
    }

    fn wants_calls(&self) -> bool {
        false
    }
}

#[derive(Default)]
struct Amount {
    unpublished: f64,
    /// Since the last window closed, or the last publication if the API is traced in full.
    recent: f64,
}

pub struct Counted {
    pub api: Arc<Api>,
    pub totals: Totals,
    pub missed: u64,
    pub was_sampled: bool,
    pub cut_calls: u64,
    /// Calls lately seen, and missed.
    pub recent: [f64; 2],
    unpublished_missed: u64,
    amounts: BTreeMap<Subject, Amount>,
    name: Labels,
}

impl Counted {
    pub fn new(api: &Arc<Api>) -> Self {
        Self {
            api: api.clone(),
            totals: Totals::default(),
            missed: 0,
            was_sampled: false,
            cut_calls: 0,
            recent: [0.0; 2],
            unpublished_missed: 0,
            amounts: BTreeMap::new(),
            name: Labels::new(),
        }
    }

    /// Empty until the first totals have come.
    pub fn name(&self) -> &Labels {
        &self.name
    }

    pub fn take_amounts(&mut self, amounts: &mut Amounts) {
        for (mut subject, value) in amounts.latest.drain(..) {
            if self.amounts.len() >= MAX_SUBJECTS && !self.amounts.contains_key(&subject) {
                subject.2 = "other".into();
            }
            let amount = self.amounts.entry(subject).or_default();
            amount.unpublished += value as f64;
            amount.recent += value as f64;
        }
    }

    /// The calls that were missed are taken to be like those in the window.
    pub fn scale(&mut self, calls: &SampledCalls) {
        self.was_sampled = true;
        self.missed += calls.missed;
        self.unpublished_missed += calls.missed;
        let factor = calls.missed as f64 / calls.seen.max(1) as f64;
        for amount in self.amounts.values_mut() {
            amount.unpublished += std::mem::take(&mut amount.recent) * factor;
        }
    }

    pub fn publish_amounts(&mut self, owner: &Arc<Labels>, registry: &mut Registry) {
        self.recent = self.recent.map(|calls| calls * DECAY);
        if !self.name.is_empty() && self.unpublished_missed > 0 {
            let missed = std::mem::take(&mut self.unpublished_missed) as f64;
            registry.add(Family::Calls, owner, self.name.clone(), missed);
            self.recent[1] += missed;
        }
        for ((family, name, value), amount) in &mut self.amounts {
            let added = std::mem::take(&mut amount.unpublished).round();
            registry.add(*family, owner, vec![label(name, value)], added);
        }
        self.amounts.retain(|_, amount| self.was_sampled && amount.recent > 0.0);
    }

    pub fn publish_totals(
        &mut self,
        now: &Totals,
        kernel_names: bool,
        owner: &Arc<Labels>,
        registry: &mut Registry,
    ) {
        // An operator's function is named for its kernel, and there are thousands.
        self.name = vec![match self.api.kind {
            Kind::Operator | Kind::Prepare if !kernel_names => {
                label("api", format!("{}:{}", self.api.domain, self.api.kind.name()))
            }
            _ => label("api", &self.api.name),
        }];
        let before = std::mem::replace(&mut self.totals, now.clone());
        let growth = |of: fn(&Totals) -> u64| of(now).saturating_sub(of(&before)) as f64;
        self.recent[0] += growth(|it| it.calls);
        registry.add(Family::Calls, owner, self.name.clone(), growth(|it| it.calls));
        registry.add(Family::Errors, owner, self.name.clone(), growth(|it| it.errors));
        registry.add(Family::LostEvents, &Arc::default(), vec![], growth(|it| it.lost_events));
        let (mut counts, earlier) = (coarse(now), coarse(&before));
        counts.iter_mut().zip(earlier).for_each(|(count, old)| *count = count.saturating_sub(old));
        registry.observe(owner, self.name.clone(), &counts, growth(|it| it.total_ns) / 1e9);
    }
}

fn coarse(totals: &Totals) -> [u64; BOUNDS + 1] {
    let mut counts = [0; _];
    for &(bucket, count) in &totals.buckets {
        counts[bucket_of(bucket_bounds(bucket.into()).0)] += count;
    }
    counts
}
