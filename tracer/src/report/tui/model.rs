//! Takes the stream in, and remembers enough of the past for rates and recent latencies.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;

use crate::analysis::{Analysis, NoRecords, merge_rows};
use crate::model::event::{Consumer, Metadata, ProbeEvent, ProcessId};
use crate::model::summary::{ApiRow, Bucket, PerProcess, Summary};
use crate::report::merged;

pub const RECENT_NS: u64 = 10_000_000_000;
/// Long enough to hold several of a budget's windows.
pub const RATE_NS: u64 = 2_000_000_000;
const ENDED_PROCESSES: usize = 64;

pub struct TopModel {
    analysis: Analysis<NoRecords>,
    ended: VecDeque<ProcessId>,
    pub summary: Summary,
    /// The API tables of earlier summaries, by time since the start.
    history: VecDeque<(u64, Vec<PerProcess<ApiRow>>)>,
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
    /// A view may run for days, on a host where processes come and go.
    fn retire(&mut self, process: ProcessId) {
        self.ended.push_back(process);
        if self.ended.len() > ENDED_PROCESSES {
            let is_idle = |id: &ProcessId| self.analysis.summary_of(*id).apis.is_empty();
            let least_missed = self.ended.iter().position(is_idle).unwrap_or(0);
            self.ended.remove(least_missed).into_iter().for_each(|id| self.analysis.forget(id));
        }
    }

    pub fn has_ended(&self, process: ProcessId) -> bool {
        self.ended.contains(&process)
    }

    pub fn refresh(&mut self) {
        let old = std::mem::replace(&mut self.summary, self.analysis.summary());
        self.history.push_back((old.meta.duration_ns, old.apis));
        let now_ns = self.summary.meta.duration_ns;
        while self.history.get(1).is_some_and(|(ns, _)| now_ns.saturating_sub(*ns) >= RECENT_NS) {
            self.history.pop_front();
        }
    }

    pub fn finish(mut self) -> Summary {
        self.analysis.finish();
        self.analysis.summary()
    }

    /// The calls of one process or of all, since the start.
    pub fn apis(&self, process: Option<ProcessId>) -> Vec<ApiRow> {
        merged::apis(rows_of(&self.summary.apis, process).map(|it| &it.row))
    }

    /// The same for about the last `span_ns`, with the time that they really cover.
    pub fn recent_apis(&self, process: Option<ProcessId>, span_ns: u64) -> (Vec<ApiRow>, u64) {
        let now_ns = self.summary.meta.duration_ns;
        let nearest =
            self.history.iter().min_by_key(|(ns, _)| now_ns.saturating_sub(*ns).abs_diff(span_ns));
        let Some((then_ns, then)) = nearest else { return (self.apis(process), now_ns) };
        let is_kept =
            |of: &&PerProcess<_>| self.summary.processes.iter().any(|it| it.process == of.process);
        let then = merged::apis(rows_of(then, process).filter(is_kept).map(|it| &it.row));
        let then: BTreeMap<_, _> = then.iter().map(|api| (&api.name, api)).collect();
        let apis = self.apis(process).into_iter().map(|api| match then.get(&api.name) {
            Some(earlier) => since(api, earlier),
            None => api,
        });
        (apis.collect(), now_ns.saturating_sub(*then_ns))
    }
}

pub fn rows_of<T>(
    rows: &[PerProcess<T>],
    process: Option<ProcessId>,
) -> impl Iterator<Item = &PerProcess<T>> + Clone {
    rows.iter().filter(move |of| process.is_none_or(|process| process == of.process))
}

fn since(mut api: ApiRow, earlier: &ApiRow) -> ApiRow {
    let mut buckets = BTreeMap::new();
    for bucket in &api.histogram {
        buckets.entry(bucket.low_ns).or_insert(Bucket { count: 0, ..*bucket }).count +=
            bucket.count;
    }
    for old in &earlier.histogram {
        buckets.entry(old.low_ns).and_modify(|it| it.count = it.count.saturating_sub(old.count));
    }
    api.histogram = buckets.into_values().filter(|bucket| bucket.count > 0).collect();
    if let Some(sampled) = &mut api.sampled {
        sampled.estimated_calls = sampled.estimated_calls.saturating_sub(earlier.all_calls());
    }
    api.calls = api.calls.saturating_sub(earlier.calls);
    api.errors = api.errors.saturating_sub(earlier.errors);
    api.total_ns = api.total_ns.map(|ns| ns.saturating_sub(earlier.total_ns.unwrap_or(0)));
    api.max_ns = api.histogram.last().zip(api.max_ns).map(|(last, ns)| ns.min(last.high_ns));
    // For the percentiles.
    merge_rows(&[&api])
}

#[cfg(test)]
mod tests {
    use npu_trace_common::bucket_of;

    use super::*;
    use crate::accelerators::CATALOG;
    use crate::base::clock::ClockSample;
    use crate::model::event::ProcessInfo;
    use crate::model::event::Totals;

    #[test]
    fn recent_figures_leave_out_older_calls() {
        let mut watch = TopModel::default();
        watch.metadata(&Metadata::Process(ProcessInfo::default().into())).unwrap();
        watch
            .metadata(&Metadata::Api { slot: 0, process: 0, row: CATALOG.apis[0].row.clone() })
            .unwrap();
        let (fast_ns, slow_ns) = (1000, 5_000_000);
        // A thousand slow calls in the first second, and then ten fast ones in each.
        for second in 1..=30 {
            let fast = 10 * (second - 1);
            let buckets =
                vec![(bucket_of(fast_ns) as u16, fast), (bucket_of(slow_ns) as u16, 1000)];
            let total_ns = fast * fast_ns + 1000 * slow_ns;
            let totals = Totals {
                calls: fast + 1000,
                total_ns,
                max_ns: slow_ns,
                buckets,
                ..Totals::default()
            };
            watch.metadata(&Metadata::Totals(totals)).unwrap();
            let monotonic_ns = second * 1_000_000_000;
            watch
                .metadata(&Metadata::Clock(ClockSample { monotonic_ns, realtime_ns: 0, ticks: 0 }))
                .unwrap();
            watch.refresh();
        }
        let (recent, span_ns) = watch.recent_apis(None, RECENT_NS);
        assert_eq!((recent[0].calls, recent[0].total_ns, span_ns), (100, Some(100_000), RECENT_NS));
        assert!(recent[0].max_ns < Some(1040) && recent[0].p99_ns >= Some(970));
        assert!(watch.apis(None)[0].p50_ns > Some(4_800_000));
        assert_eq!(watch.history.len(), 10);
    }
}
