//! Takes the stream in, and remembers enough of the past for rates and recent latencies.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::Result;

use crate::analysis::{Analysis, NoRecords};
use crate::model::event::{Consumer, Metadata, ProbeEvent, ProcessId};
use crate::model::summary::{ApiRow, PerProcess, Summary};
use crate::report::merged;

/// How far back the view of recent calls goes.
pub const RECENT_NS: u64 = 10_000_000_000;
/// Rates are over this span, which is long enough to hold several of a budget's windows.
const RATE_NS: u64 = 2_000_000_000;
const MAX_ENDED_PROCESSES: usize = 64;

pub struct TopModel {
    analysis: Analysis<NoRecords>,
    /// Oldest first.
    ended: VecDeque<ProcessId>,
    /// As of the last `refresh`.
    pub summary: Summary,
    /// Oldest first.
    history: VecDeque<PastApis>,
}

/// The API table of an earlier summary.
struct PastApis {
    /// Since the start of the trace.
    elapsed_ns: u64,
    rows: Vec<PerProcess<ApiRow>>,
}

/// What a rate needs of an API's row. Unlike a histogram, it costs nothing to add up.
#[derive(Clone, Copy, Default)]
pub struct CallCounts {
    seen: u64,
    /// With those that sampling is estimated to have missed.
    pub all: u64,
    seen_ns: Option<u64>,
    pub is_estimate: bool,
}

/// The calls of the last moments.
pub struct Rates<'a> {
    pub by_api: BTreeMap<&'a str, CallCounts>,
    pub span_ns: u64,
}

impl CallCounts {
    pub fn of(api: &ApiRow) -> Self {
        Self {
            seen: api.calls,
            all: api.all_calls(),
            seen_ns: api.total_ns,
            is_estimate: api.sampled.is_some(),
        }
    }

    /// The time in all calls. Those that sampling missed are taken to be like those that it saw.
    pub fn total_ns(self) -> Option<u64> {
        self.seen_ns.map(|ns| if self.is_estimate { scaled(ns, self.all, self.seen) } else { ns })
    }

    fn add(&mut self, other: Self) {
        self.seen = self.seen.saturating_add(other.seen);
        self.all = self.all.saturating_add(other.all);
        self.seen_ns = self.seen_ns.into_iter().chain(other.seen_ns).reduce(u64::saturating_add);
        self.is_estimate |= other.is_estimate;
    }

    fn subtract(&mut self, earlier: Self) {
        self.seen = self.seen.saturating_sub(earlier.seen);
        self.all = self.all.saturating_sub(earlier.all);
        self.seen_ns = self.seen_ns.map(|ns| ns.saturating_sub(earlier.seen_ns.unwrap_or(0)));
    }
}

impl Default for TopModel {
    fn default() -> Self {
        Self {
            analysis: Analysis::new(NoRecords),
            ended: VecDeque::new(),
            summary: Summary::default(),
            history: VecDeque::new(),
        }
    }
}

impl Consumer for TopModel {
    fn metadata(&mut self, metadata: &Metadata) -> Result<()> {
        self.analysis.metadata(metadata)?;
        if let Metadata::Exit { process } = *metadata {
            self.retire(process);
        }
        Ok(())
    }

    fn event(&mut self, event: &ProbeEvent) -> Result<()> {
        self.analysis.event(event)
    }
}

impl TopModel {
    /// A view may run for days on a host where processes come and go, so only some of those that
    /// ended are kept. One that made no calls is forgotten first, and otherwise the oldest.
    fn retire(&mut self, process: ProcessId) {
        self.ended.push_back(process);
        if self.ended.len() > MAX_ENDED_PROCESSES {
            let made_no_calls = |id: &ProcessId| self.analysis.summary_of(*id).apis.is_empty();
            let index = self.ended.iter().position(made_no_calls).unwrap_or(0);
            if let Some(forgotten) = self.ended.remove(index) {
                self.analysis.forget(forgotten);
            }
        }
    }

    pub fn has_ended(&self, process: ProcessId) -> bool {
        self.ended.contains(&process)
    }

    /// Brings `summary` up to date.
    pub fn refresh(&mut self) {
        let old = std::mem::replace(&mut self.summary, self.analysis.summary());
        self.history.push_back(PastApis { elapsed_ns: old.meta.duration_ns, rows: old.apis });
        while self.history.get(1).is_some_and(|next| self.age_ns(next) >= RECENT_NS) {
            self.history.pop_front();
        }
        // The calls of a process that has been forgotten must not be subtracted from the others'.
        let known = BTreeSet::from_iter(self.summary.processes.iter().map(|row| row.process));
        for past in &mut self.history {
            past.rows.retain(|row| known.contains(&row.process));
        }
    }

    pub fn finish(mut self) -> Summary {
        self.analysis.finish();
        self.analysis.summary()
    }

    /// The calls of one process or of all, since the start.
    pub fn apis(&self, process: Option<ProcessId>) -> Vec<ApiRow> {
        merged::apis(rows_of(&self.summary.apis, process))
    }

    /// The same for about the last `RECENT_NS`.
    pub fn recent_apis(&self, process: Option<ProcessId>) -> Vec<ApiRow> {
        let Some(past) = self.nearest_past(RECENT_NS) else { return self.apis(process) };
        let earlier = merged::apis_by_name(rows_of(&past.rows, process));
        let recent = self.apis(process).into_iter().map(|api| match earlier.get(&api.name) {
            Some(earlier) => api.since(earlier),
            None => api,
        });
        recent.collect()
    }

    /// The calls of one process or of all in about the last `RATE_NS`.
    pub fn rates(&self, process: Option<ProcessId>) -> Rates<'_> {
        let mut by_api = BTreeMap::<_, CallCounts>::new();
        for api in rows_of(&self.summary.apis, process) {
            by_api.entry(&*api.name).or_default().add(CallCounts::of(api));
        }
        let Some(past) = self.nearest_past(RATE_NS) else {
            return Rates { by_api, span_ns: self.summary.meta.duration_ns };
        };
        for api in rows_of(&past.rows, process) {
            if let Some(counts) = by_api.get_mut(&*api.name) {
                counts.subtract(CallCounts::of(api));
            }
        }
        Rates { by_api, span_ns: self.age_ns(past) }
    }

    fn nearest_past(&self, age_ns: u64) -> Option<&PastApis> {
        self.history.iter().min_by_key(|past| self.age_ns(past).abs_diff(age_ns))
    }

    fn age_ns(&self, past: &PastApis) -> u64 {
        self.summary.meta.duration_ns.saturating_sub(past.elapsed_ns)
    }
}

/// The entries of a table that are about one process, or all of them.
pub fn entries_of<T>(
    table: &[PerProcess<T>],
    process: Option<ProcessId>,
) -> impl Iterator<Item = &PerProcess<T>> + Clone {
    table.iter().filter(move |entry| process.is_none_or(|process| process == entry.process))
}

/// The same without saying whose each row is.
pub fn rows_of<T>(table: &[PerProcess<T>], process: Option<ProcessId>) -> impl Iterator<Item = &T> {
    entries_of(table, process).map(|entry| &entry.row)
}

/// `amount * times / over`, without overflow.
pub fn scaled(amount: u64, times: u64, over: u64) -> u64 {
    (amount as f64 * times as f64 / over.max(1) as f64).round() as u64
}

#[cfg(test)]
mod tests {
    use npu_trace_common::bucket_of;

    use super::super::testing::{Pane, figures, screen_text};
    use super::*;
    use crate::accelerators::CATALOG;
    use crate::base::clock::ClockSample;
    use crate::model::event::{ProcessInfo, Totals};

    const FAST_NS: u64 = 1000;
    const SLOW_NS: u64 = 5_000_000;

    /// Each process makes a thousand slow calls in the first second, and ten fast ones in each of
    /// the next 29.
    fn after_half_a_minute(processes: u32) -> TopModel {
        let mut model = TopModel::default();
        for id in 0..processes {
            let info = ProcessInfo { id, pid: 100 + id, ..ProcessInfo::default() };
            model.metadata(&Metadata::Process(info.into())).unwrap();
            let row = CATALOG.apis[0].row.clone();
            model.metadata(&Metadata::Api { slot: id, process: id, row }).unwrap();
        }
        for second in 1..=30 {
            let fast = 10 * (second - 1);
            for slot in 0..processes {
                let totals = Totals {
                    slot,
                    calls: fast + 1000,
                    total_ns: fast * FAST_NS + 1000 * SLOW_NS,
                    max_ns: SLOW_NS,
                    buckets: vec![
                        (bucket_of(FAST_NS) as u16, fast),
                        (bucket_of(SLOW_NS) as u16, 1000),
                    ],
                    ..Totals::default()
                };
                model.metadata(&Metadata::Totals(totals)).unwrap();
            }
            let now =
                ClockSample { monotonic_ns: second * 1_000_000_000, realtime_ns: 0, ticks: 0 };
            model.metadata(&Metadata::Clock(now)).unwrap();
            model.refresh();
        }
        model
    }

    #[test]
    fn recent_figures_leave_out_older_calls() {
        let model = after_half_a_minute(1);
        let recent = &model.recent_apis(None)[0];
        assert_eq!((recent.calls, recent.total_ns), (100, Some(100 * FAST_NS)));
        assert!(recent.max_ns < Some(1040) && recent.p99_ns >= Some(970));
        assert!(model.apis(None)[0].p50_ns > Some(4_800_000));
        assert_eq!(model.history.len(), 10);
    }

    #[test]
    fn the_panes_add_up_the_processes() {
        let model = after_half_a_minute(2);
        let api = &*CATALOG.apis[0].name;
        assert_eq!(figures(&model, Pane::Apis, "calls")[api], Some(2 * 1290));
        assert_eq!(figures(&model, Pane::Apis, "calls/s")[api], Some(20));
        let rates = figures(&model, Pane::Processes, "calls/s");
        assert_eq!([rates["all"], rates["100"], rates["101"]], [20, 10, 10].map(Some));
        let screen = screen_text(&model, 120, 40);
        assert!(
            screen.lines().any(|line| line.contains(api) && line.contains("2,580")),
            "{screen}"
        );
    }
}
