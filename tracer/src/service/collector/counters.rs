//! The counters of one API in one process, with what sampling missed added to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::amounts::{Amount, Subject};
use crate::catalog::{Api, Kind};
use crate::model::event::{ProcessId, SampleWindow, SampledCalls, Totals};
use crate::model::latency::{Latency, kernel_buckets};
use crate::report::metrics::{Family, Label, Labels, Registry, label};

/// Between two rounds, further kernel names of one API are counted as `other`.
const MAX_SUBJECTS: usize = 1024;
/// The weight that earlier calls keep in the sampled ratio after each round.
const DECAY: f64 = 0.8;

#[derive(Default)]
struct Pending {
    unpublished: f64,
    /// Since the last window closed, or since the last round if the API is traced in full.
    in_window: f64,
}

/// Calls, of which the older count for less.
#[derive(Clone, Copy, Default)]
pub struct RecentCalls {
    pub seen: f64,
    pub missed: f64,
}

impl RecentCalls {
    pub fn share_seen(self) -> f64 {
        if self.missed < 1.0 { 1.0 } else { self.seen / (self.seen + self.missed) }
    }
}

/// Several windows of one slot, taken together.
struct WindowSum {
    last_end_ns: u64,
    calls: SampledCalls,
}

pub struct ApiCounters {
    pub api: Arc<Api>,
    pub totals: Totals,
    pub recent: RecentCalls,
    /// The label `api`, once the first totals have been published under it.
    pub label: Option<Label>,
    /// The sum of the saturated windows is kept apart from that of the others.
    windows_by_saturation: BTreeMap<bool, WindowSum>,
    unpublished_missed: u64,
    published_cut_calls: u64,
    pending: BTreeMap<Subject, Pending>,
}

impl ApiCounters {
    pub fn new(api: &Arc<Api>) -> Self {
        Self {
            api: api.clone(),
            totals: Totals::default(),
            recent: RecentCalls::default(),
            label: None,
            windows_by_saturation: BTreeMap::new(),
            unpublished_missed: 0,
            published_cut_calls: 0,
            pending: BTreeMap::new(),
        }
    }

    pub fn was_sampled(&self) -> bool {
        !self.windows_by_saturation.is_empty()
    }

    /// At most two windows, which together say what all the real ones said.
    pub fn summed_windows(&self, process: ProcessId) -> impl Iterator<Item = SampleWindow> {
        self.windows_by_saturation.iter().map(move |(&is_saturated, sum)| SampleWindow {
            process,
            end_ns: sum.last_end_ns,
            calls: vec![sum.calls],
            is_saturated,
        })
    }

    pub fn add_amount(&mut self, Amount { mut subject, value, .. }: Amount) {
        if self.pending.len() >= MAX_SUBJECTS && !self.pending.contains_key(&subject) {
            subject.label_value = "other".into();
        }
        let pending = self.pending.entry(subject).or_default();
        pending.unpublished += value as f64;
        pending.in_window += value as f64;
    }

    /// The calls that were missed are taken to be like those in the window.
    pub fn add_window(&mut self, window: &SampleWindow, calls: &SampledCalls) {
        let sum = self.windows_by_saturation.entry(window.is_saturated).or_insert(WindowSum {
            last_end_ns: window.end_ns,
            calls: SampledCalls { slot: calls.slot, seen: 0, missed: 0 },
        });
        sum.last_end_ns = window.end_ns;
        sum.calls.seen += calls.seen;
        sum.calls.missed += calls.missed;
        self.unpublished_missed += calls.missed;
        let missed_per_seen = calls.missed as f64 / calls.seen.max(1) as f64;
        for pending in self.pending.values_mut() {
            pending.unpublished += std::mem::take(&mut pending.in_window) * missed_per_seen;
        }
    }

    /// Ends a round: adds the amounts and the missed calls since the last one.
    pub fn publish_amounts(&mut self, owner: &Arc<Labels>, registry: &mut Registry) {
        self.recent.seen *= DECAY;
        self.recent.missed *= DECAY;
        if let Some(api) = &self.label
            && self.unpublished_missed > 0
        {
            let missed = std::mem::take(&mut self.unpublished_missed) as f64;
            registry.add(Family::Calls, owner, vec![api.clone()], missed);
            self.recent.missed += missed;
        }
        for (subject, pending) in &mut self.pending {
            let added = std::mem::take(&mut pending.unpublished).round();
            let labels = vec![label(subject.label_name, &subject.label_value)];
            registry.add(subject.family, owner, labels, added);
        }
        // What was seen in a window that is still open is needed to scale it when it closes.
        let was_sampled = self.was_sampled();
        self.pending.retain(|_, pending| was_sampled && pending.in_window > 0.0);
    }

    /// `cut_calls` counts from the start of the process.
    pub fn publish_cut_calls(
        &mut self,
        cut_calls: u64,
        owner: &Arc<Labels>,
        registry: &mut Registry,
    ) {
        if let Some(api) = &self.label {
            let before = std::mem::replace(&mut self.published_cut_calls, cut_calls);
            let added = cut_calls.saturating_sub(before) as f64;
            registry.add(Family::CutCalls, owner, vec![api.clone()], added);
        }
    }

    /// Adds what the kernel's totals have grown by.
    pub fn publish_totals(
        &mut self,
        now: &Totals,
        with_kernel_names: bool,
        owner: &Arc<Labels>,
        registry: &mut Registry,
    ) {
        let api = self.label.insert(api_label(&self.api, with_kernel_names));
        let before = std::mem::replace(&mut self.totals, now.clone());
        let growth = |now: u64, before: u64| now.saturating_sub(before) as f64;

        let calls = growth(now.calls, before.calls);
        self.recent.seen += calls;
        registry.add(Family::Calls, owner, vec![api.clone()], calls);
        registry.add(Family::Errors, owner, vec![api.clone()], growth(now.errors, before.errors));
        let lost_events = growth(now.lost_events, before.lost_events);
        registry.add_to_host(Family::LostEvents, Vec::new(), lost_events);

        let mut durations = Latency::of_kernel(&now.buckets);
        durations.subtract(kernel_buckets(&before.buckets));
        let seconds = growth(now.total_ns, before.total_ns) / 1e9;
        registry.observe(owner, vec![api.clone()], &durations, seconds);
    }
}

/// An operator's function is named for its kernel, and there are thousands. So they share a label,
/// unless the names of kernels were asked for.
fn api_label(api: &Api, with_kernel_names: bool) -> Label {
    if matches!(api.kind, Kind::Operator | Kind::Prepare) && !with_kernel_names {
        label("api", format!("{}:{}", api.domain, api.kind.name()))
    } else {
        label("api", &api.name)
    }
}
