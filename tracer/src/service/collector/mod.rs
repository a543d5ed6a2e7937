//! Turns the stream into metrics and incidents, and keeps nothing of a process once it has ended.
//!
//! It needs no privilege and no socket: feed it as a [`Consumer`], call
//! [`MetricsCollector::refresh`], and read [`MetricsCollector::snapshot`].

mod amounts;
mod counters;
mod gauges;
mod process;
mod readings;
mod recording;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use amounts::Amounts;
use anyhow::Result;
use process::ProcessMetrics;
use readings::Readings;
use rustc_hash::FxHashMap;

use super::incidents::{Folder, Reason};
use super::labels;
use crate::analysis::Analysis;
use crate::catalog::Kind;
use crate::linux::clock::now_ns;
use crate::model::event::{
    Consumer, Gap, GapKind, Meta, Metadata, ProbeEvent, ProcessId, ProcessInfo, SampleWindow,
    Totals,
};
use crate::report::metrics::{Family, Registry, Snapshot, label};

/// Rounds follow the stream's clock, which comes about once a second with fresh totals. It also
/// comes whenever a process ends, which must not make them more frequent.
const SHORTEST_ROUND_NS: u64 = 850_000_000;

/// The daemon's flags of the same names.
#[derive(Clone)]
pub struct CollectorConfig {
    pub budget: f64,
    pub max_series: usize,
    pub linger: Duration,
    pub kernel_names: bool,
    pub container_logs: PathBuf,
    pub stuck_after: Duration,
}

/// No limit, so that every figure of a made-up stream keeps its own series.
#[cfg(test)]
impl Default for CollectorConfig {
    fn default() -> Self {
        Self {
            budget: 1.0,
            max_series: usize::MAX,
            linger: Duration::MAX,
            kernel_names: true,
            container_logs: PathBuf::new(),
            stuck_after: Duration::MAX,
        }
    }
}

pub struct MetricsCollector {
    /// Without one, no history is kept and no incident is recorded.
    pub folder: Option<Folder>,
    config: CollectorConfig,
    meta: Meta,
    registry: Registry,
    analysis: Analysis<Amounts>,
    processes: FxHashMap<ProcessId, ProcessMetrics>,
    ended_processes: usize,
    /// The stream's clock, now and at the last refresh.
    clock_ns: u64,
    refreshed_ns: u64,
}

impl MetricsCollector {
    pub fn new(config: CollectorConfig, folder: Option<Folder>) -> Self {
        let mut collector = Self {
            folder,
            config: config.clone(),
            meta: Meta::default(),
            registry: Registry::default(),
            analysis: Analysis::new(Amounts::default()),
            processes: FxHashMap::default(),
            ended_processes: 0,
            clock_ns: 0,
            refreshed_ns: 0,
        };
        collector.configure(config);
        collector
    }

    pub fn configure(&mut self, config: CollectorConfig) {
        self.analysis.sink.wants_kernels = config.kernel_names;
        self.registry.max_series = config.max_series;
        self.config = config;
    }

    pub fn host(&self) -> &str {
        &self.meta.host
    }

    pub fn snapshot(&self) -> Snapshot {
        self.registry.snapshot()
    }

    pub fn count_dropped_pushes(&mut self, pushes: u64) {
        self.registry.add_to_host(Family::DroppedPushes, Vec::new(), pushes as f64);
    }

    /// How many processes have ended since the last time that this was asked.
    pub fn take_ended_processes(&mut self) -> usize {
        std::mem::take(&mut self.ended_processes)
    }

    pub fn has_incidents(&self) -> bool {
        self.processes.values().any(|process| process.triggers.is_due())
    }

    /// True about once a second.
    pub fn is_refresh_due(&self) -> bool {
        self.clock_ns.saturating_sub(self.refreshed_ns) >= SHORTEST_ROUND_NS
    }

    /// Ends a round: brings all series up to date, and records the incidents that are due.
    pub fn refresh(&mut self) {
        let Self { config, registry, .. } = self;
        self.refreshed_ns = self.clock_ns;
        let now_ns = now_ns();
        registry.begin_round();
        for process in self.processes.values_mut() {
            // A launcher that was named with -p may have no runtime, and gets no series.
            if process.info.probed_functions == 0 {
                continue;
            }
            let readings = Readings::of(process, &self.analysis);
            process.publish_counters(&readings, registry);
            process.publish_gauges(&readings, now_ns, registry);
            process.look_for_stuck_call(&readings, now_ns, config.stuck_after);
            record_incidents(process, &readings, &self.meta, self.folder.as_mut(), registry);
        }
        registry.add_to_host(Family::Budget, Vec::new(), config.budget);
        registry.add_to_host(Family::UsedSeries, Vec::new(), registry.used() as f64);
        // So that the series is there before the first loss.
        registry.add_to_host(Family::LostEvents, Vec::new(), 0.0);
        registry.end_round(self.processes.values().map(|process| &process.labels), config.linger);
    }

    fn describe(&mut self, info: &Arc<ProcessInfo>) {
        let process =
            self.processes.entry(info.id).or_insert_with(|| ProcessMetrics::new(info, now_ns()));
        process.info = info.clone();
        process.labels = Arc::new(labels::of_process(info, &self.config.container_logs));
    }

    fn add_totals(&mut self, totals: &Totals) {
        if let Some((id, api)) = self.analysis.slot(totals.slot)
            && let Some(process) = self.processes.get_mut(&id)
        {
            let owner = process.labels.clone();
            let counters = process.counters(totals.slot, api);
            counters.publish_totals(totals, self.config.kernel_names, &owner, &mut self.registry);
        }
    }

    fn add_window(&mut self, window: &SampleWindow) {
        for calls in &window.calls {
            if let Some((id, api)) = self.analysis.slot(calls.slot)
                && let Some(process) = self.processes.get_mut(&id)
            {
                process.counters(calls.slot, api).add_window(window, calls);
            }
        }
    }

    fn count_gap(&mut self, gap: &Gap) {
        log::info!("{}", gap.sentence);
        let kind = match gap.kind {
            GapKind::Blind => "blind",
            GapKind::Refused => "refused",
            GapKind::Evicted => "evicted",
            GapKind::DamagedChunk | GapKind::Remark => return,
        };
        self.registry.add_to_host(Family::Gaps, vec![label("kind", kind)], gap.count as f64);
    }

    /// The analysis finishes some work with no event at hand, such as a dispatch that has waited
    /// for its time. That is counted with the latest call of its process.
    fn analyse(&mut self, metadata: &Metadata) -> Result<()> {
        self.analysis.metadata(metadata)?;
        for amount in self.analysis.sink.found.drain(..) {
            let process =
                self.processes.values_mut().find(|process| process.info.pid == amount.pid);
            match process.and_then(|process| process.slots.get_mut(&process.latest_slot)) {
                Some(counters) => counters.add_amount(amount),
                None => log::debug!("work of pid {} came after its end", amount.pid),
            }
        }
        Ok(())
    }

    fn exit(&mut self, id: ProcessId, exit: &Metadata) -> Result<()> {
        // Read first, since the analysis ends the process's open calls with it.
        let readings = self.processes.get(&id).map(|process| Readings::of(process, &self.analysis));
        self.analyse(exit)?;
        self.analysis.forget(id);
        self.ended_processes += 1;
        let Some((mut process, readings)) = self.processes.remove(&id).zip(readings) else {
            return Ok(());
        };
        process.publish_counters(&readings, &mut self.registry);
        if let Some(signal) = process.info.killed_by {
            let cause = format!("the process was killed by signal {signal}");
            process.triggers.raise(Reason::Killed, cause);
        }
        let folder = self.folder.as_mut();
        record_incidents(&mut process, &readings, &self.meta, folder, &mut self.registry);
        Ok(())
    }
}

fn record_incidents(
    process: &mut ProcessMetrics,
    readings: &Readings,
    meta: &Meta,
    folder: Option<&mut Folder>,
    registry: &mut Registry,
) {
    let due = process.triggers.take_due();
    let Some(folder) = folder else { return };
    let pid = process.info.pid;
    for (reason, cause) in due {
        match process.recording(meta, readings, &cause) {
            Ok(bytes) => folder.save(pid, reason, bytes),
            Err(error) => log::warn!("an incident of pid {pid} is not recorded: {error}"),
        }
        registry.add_to_host(Family::Incidents, vec![label("reason", reason.name())], 1.0);
    }
}

impl Consumer for MetricsCollector {
    fn metadata(&mut self, metadata: &Metadata) -> Result<()> {
        match metadata {
            Metadata::Meta(meta) => self.meta = meta.clone(),
            Metadata::Process(info) => self.describe(info),
            Metadata::Totals(totals) => self.add_totals(totals),
            Metadata::Window(window) => self.add_window(window),
            Metadata::Clock(sample) => self.clock_ns = sample.monotonic_ns,
            Metadata::Overhead { process, added_ns } => {
                if let Some(process) = self.processes.get_mut(process) {
                    process.overhead.added_ns = *added_ns;
                }
            }
            Metadata::Exit { process } => return self.exit(*process, metadata),
            // The analysis would only keep its sentence, for a summary that nobody asks for.
            Metadata::Gap(gap) => {
                self.count_gap(gap);
                return Ok(());
            }
            _ => {}
        }
        self.analyse(metadata)
    }

    fn event(&mut self, event: &ProbeEvent) -> Result<()> {
        self.analysis.event(event)?;
        let Some((id, api)) = self.analysis.slot(event.slot) else { return Ok(()) };
        let Some(process) = self.processes.get_mut(&id) else { return Ok(()) };
        if self.folder.is_some()
            && let Some(error) = process.history.note(api, event)
            && api.kind == Kind::Allocate
        {
            process.triggers.raise(Reason::Allocation, format!("{} failed with {error}", api.name));
        }
        process.latest_slot = event.slot;
        let counters = process.counters(event.slot, api);
        self.analysis.sink.found.drain(..).for_each(|amount| counters.add_amount(amount));
        Ok(())
    }
}
