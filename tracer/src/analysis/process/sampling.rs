//! What a budget left out of a process's figures.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog::call::OpenCall;
use crate::catalog::{Api, Kind};
use crate::model::summary::{ApiRow, Sampled};

struct SampledApi {
    kind: Kind,
    /// Its `estimated_calls` are only those that were missed.
    row: Sampled,
    /// The part of those that comes from saturated windows.
    doubtful_calls: u64,
}

#[derive(Default)]
pub struct Sampling {
    apis: BTreeMap<Arc<str>, SampledApi>,
}

impl Sampling {
    pub fn add(&mut self, api: &Api, missed: u64, is_saturated: bool) {
        let new = || SampledApi { kind: api.kind, row: Sampled::default(), doubtful_calls: 0 };
        let SampledApi { row, doubtful_calls, .. } =
            self.apis.entry(api.name.clone()).or_insert_with(new);
        row.estimated_calls = row.estimated_calls.saturating_add(missed);
        if is_saturated {
            *doubtful_calls = doubtful_calls.saturating_add(missed);
        }
        row.may_be_far_more = *doubtful_calls > row.estimated_calls / 2;
    }

    /// The call's return will not be seen, so all that is known is that it lasted until then.
    pub fn cut(&mut self, open: &OpenCall, end_ns: u64) {
        if let Some(SampledApi { row, .. }) =
            self.apis.get_mut(&open.api.name).filter(|_| open.awaits_return())
        {
            row.cut_calls += 1;
            let at_least_ns = end_ns.saturating_sub(open.entry.time_ns);
            row.longest_cut_ns = row.longest_cut_ns.max(Some(at_least_ns));
        }
    }

    pub fn cut_calls(&self, api: &Api) -> u64 {
        self.apis.get(&api.name).map_or(0, |sampled| sampled.row.cut_calls)
    }

    /// Whether an API of such a kind was sampled.
    pub fn touches(&self, is_meant: impl Fn(Kind) -> bool) -> bool {
        self.apis.values().any(|sampled| is_meant(sampled.kind))
    }

    pub fn annotate(&self, row: &mut ApiRow) {
        row.sampled = self.apis.get(&row.name).map(|sampled| Sampled {
            estimated_calls: sampled.row.estimated_calls.saturating_add(row.calls),
            ..sampled.row
        });
    }

    pub fn count(&self) -> u64 {
        self.apis.len() as u64
    }

    pub fn note(&self, pid: u32) -> Option<String> {
        let mut names = Vec::from_iter(self.apis.keys().take(3).map(|name| name.to_string()));
        names.extend((self.apis.len() > 3).then(|| format!("{} more", self.apis.len() - 3)));
        (!names.is_empty()).then(|| {
            let doubt = self.apis.iter().find(|(_, sampled)| sampled.row.may_be_far_more).map(|(name, _)| {
                format!(" {name} is called faster than probes can follow, so its true count may be many times higher.")
            });
            format!(
                "To keep the budget, pid {pid} had {} sampled. Counts marked ~ are estimates; all other figures cover only the calls that were seen.{}",
                names.join(", "),
                doubt.unwrap_or_default()
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::accelerators::CATALOG;
    use crate::analysis::{Analysis, NoRecords};
    use crate::catalog::Kind;
    use crate::model::event::*;

    #[test]
    fn a_call_that_its_window_cuts_off_has_a_lower_bound_and_is_not_in_flight() {
        let row = CATALOG.apis.iter().find(|api| api.kind == Kind::Sync).unwrap().row.clone();
        let mut analysis = Analysis::new(NoRecords);
        analysis.metadata(&Metadata::Process(ProcessInfo::default().into())).unwrap();
        analysis.metadata(&Metadata::Api { slot: 0, process: 0, row }).unwrap();
        analysis.metadata(&Metadata::Totals(Totals { calls: 1, ..Totals::default() })).unwrap();
        analysis.event(&ProbeEvent { time_ns: 100, ..ProbeEvent::default() }).unwrap();
        assert_eq!(analysis.summary().in_flight.len(), 1);

        let calls = vec![SampledCalls { slot: 0, seen: 1, missed: 9 }];
        analysis
            .metadata(&Metadata::Window(SampleWindow {
                process: 0,
                end_ns: 350,
                calls,
                is_saturated: false,
            }))
            .unwrap();
        analysis.finish();
        let summary = analysis.summary();
        let sampled = summary.apis[0].row.sampled.unwrap();
        assert_eq!((sampled.estimated_calls, sampled.cut_calls), (10, 1));
        assert_eq!(sampled.longest_cut_ns, Some(250));
        assert!(!sampled.may_be_far_more);
        assert!(summary.in_flight.is_empty() && !summary.coverage.complete);
    }

    #[test]
    fn an_estimate_that_comes_mostly_from_saturated_windows_is_doubted() {
        let mut sampling = super::Sampling::default();
        let api = &CATALOG.apis[0];
        let mut is_doubted_after = |missed, is_saturated| {
            sampling.add(api, missed, is_saturated);
            sampling.note(1).unwrap().contains("many times higher")
        };
        assert!(!is_doubted_after(100, false) && !is_doubted_after(90, true));
        assert!(is_doubted_after(20, true));
    }
}
