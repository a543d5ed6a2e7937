//! Takes the stream in, and keeps nothing of a process once it has ended.

mod counters;
mod gauges;
mod recorder;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use counters::{Amounts, Counted};
use rustc_hash::FxHashMap;

use super::http::Published;
use super::incidents::{Folder, History};
use super::labels;
use crate::analysis::Analysis;
use crate::linux::clock::now_ns;
use crate::model::event::{Consumer, GapKind, Meta, Metadata, ProbeEvent, ProcessId, ProcessInfo};
use crate::report::metrics::{Family, Labels, label};

/// The settings that matter here.
#[derive(Clone)]
pub struct CollectorConfig {
    pub budget: f64,
    pub max_series: usize,
    pub linger: Duration,
    pub kernel_names: bool,
    pub container_logs: PathBuf,
    pub stuck_after: Duration,
}

struct ProcessMetrics {
    info: Arc<ProcessInfo>,
    labels: Arc<Labels>,
    /// The slots that have been called, or sampled.
    slots: FxHashMap<u32, Counted>,
    history: History,
    incidents: recorder::Incidents,
    overhead: gauges::Overhead,
}

pub struct MetricsCollector {
    pub settings: CollectorConfig,
    pub folder: Option<Folder>,
    pub meta: Meta,
    published: Arc<Published>,
    analysis: Analysis<Amounts>,
    processes: FxHashMap<ProcessId, ProcessMetrics>,
    has_forgotten: bool,
}

impl MetricsCollector {
    pub fn new(
        settings: CollectorConfig,
        folder: Option<Folder>,
        published: Arc<Published>,
    ) -> Self {
        let (analysis, processes) = (Analysis::new(Amounts::default()), FxHashMap::default());
        let mut collector = Self {
            settings,
            folder,
            meta: Meta::default(),
            published,
            analysis,
            processes,
            has_forgotten: false,
        };
        collector.refresh();
        collector
    }

    /// Adds to one of the host's own counters.
    pub fn count(&self, family: Family, about: Labels, amount: u64) {
        self.published.registry.lock().unwrap().add(family, &Arc::default(), about, amount as f64);
    }

    pub fn has_incidents(&self) -> bool {
        self.processes.values().any(|it| it.incidents.is_due())
    }

    /// Brings the gauges up to date, and records the incidents that are due. Says whether any
    /// process has ended since the last time.
    pub fn refresh(&mut self) -> bool {
        self.analysis.sink.wants_kernels = self.settings.kernel_names;
        let (published, mut due) = (self.published.clone(), Vec::new());
        let mut registry = published.registry.lock().unwrap();
        registry.max_series = self.settings.max_series;
        registry.begin_round();
        // A launcher that was named with -p may have no runtime.
        for (&id, watched) in
            self.processes.iter_mut().filter(|(_, it)| it.info.probed_functions > 0)
        {
            let summary = self.analysis.summary_of(id);
            watched
                .slots
                .values_mut()
                .for_each(|it| it.publish_amounts(&watched.labels, &mut registry));
            watched.publish_gauges(&summary, &mut registry);
            watched.look_for_stuck_calls(&summary, self.settings.stuck_after);
            due.extend(watched.incidents.is_due().then_some(id));
        }
        let used = registry.used() as f64;
        for (family, value) in [
            (Family::Budget, self.settings.budget),
            (Family::UsedSeries, used),
            (Family::LostEvents, 0.0),
        ] {
            registry.add(family, &Arc::default(), Vec::new(), value);
        }
        registry.end_round(self.processes.values().map(|it| &it.labels), self.settings.linger);
        drop(registry);
        due.into_iter().for_each(|id| self.record_incidents(id));
        std::mem::take(&mut self.has_forgotten)
    }

    fn describe(&mut self, info: &Arc<ProcessInfo>) {
        let labels = Arc::new(labels::of_process(info, &self.settings.container_logs));
        let watched = self.processes.entry(info.id).or_insert_with(|| ProcessMetrics {
            info: info.clone(),
            labels: labels.clone(),
            slots: FxHashMap::default(),
            history: History::default(),
            incidents: Default::default(),
            overhead: gauges::Overhead::since(now_ns()),
        });
        (watched.info, watched.labels) = (info.clone(), labels);
    }

    fn counted(&mut self, slot: u32) -> Option<(&mut Counted, &Arc<Labels>)> {
        let (process, api) = self.analysis.slot(slot)?;
        let watched = self.processes.get_mut(&process)?;
        Some((watched.slots.entry(slot).or_insert_with(|| Counted::new(api)), &watched.labels))
    }

    fn exit(&mut self, id: ProcessId) {
        if let Some(watched) = self.processes.get_mut(&id) {
            let mut registry = self.published.registry.lock().unwrap();
            watched
                .slots
                .values_mut()
                .for_each(|it| it.publish_amounts(&watched.labels, &mut registry));
            drop(registry);
            watched.note_end();
        }
        self.record_incidents(id);
        self.processes.remove(&id);
        self.analysis.forget(id);
        self.has_forgotten = true;
    }
}

impl Consumer for MetricsCollector {
    fn metadata(&mut self, metadata: &Metadata) -> Result<()> {
        let (published, kernel_names) = (self.published.clone(), self.settings.kernel_names);
        let registry = || published.registry.lock().unwrap();
        match metadata {
            Metadata::Meta(meta) => self.meta = meta.clone(),
            Metadata::Process(info) => {
                self.describe(info);
                // Metrics have no device times, so no work need wait for a profiler's.
                let info = ProcessInfo { may_be_profiled: false, ..ProcessInfo::clone(info) };
                return self.analysis.metadata(&Metadata::Process(info.into()));
            }
            Metadata::Totals(totals) => {
                if let Some((counted, labels)) = self.counted(totals.slot) {
                    counted.publish_totals(totals, kernel_names, labels, &mut registry());
                }
            }
            Metadata::Window(window) => {
                for calls in &window.calls {
                    if let Some((counted, _)) = self.counted(calls.slot) {
                        counted.scale(calls);
                    }
                }
            }
            Metadata::Exit { process } => self.exit(*process),
            Metadata::Gap(gap) => {
                log::info!("{}", gap.sentence);
                let kind = match gap.kind {
                    GapKind::Blind => "blind",
                    GapKind::Refused => "refused",
                    GapKind::Evicted => "evicted",
                    _ => return Ok(()),
                };
                self.count(Family::Gaps, vec![label("kind", kind)], gap.count);
                return Ok(());
            }
            _ => {}
        }
        self.analysis.metadata(metadata)
    }

    fn event(&mut self, event: &ProbeEvent) -> Result<()> {
        self.analysis.event(event)?;
        let Some((process, api)) = self.analysis.slot(event.slot) else { return Ok(()) };
        let Some(watched) = self.processes.get_mut(&process) else { return Ok(()) };
        let counted = watched.slots.entry(event.slot).or_insert_with(|| Counted::new(api));
        if self.folder.is_some()
            && let Some(error) = watched.history.note(api, event)
        {
            watched
                .incidents
                .raise(recorder::ALLOCATION, format!("{} failed with {error}", api.name));
        }
        counted.take_amounts(&mut self.analysis.sink);
        Ok(())
    }
}
