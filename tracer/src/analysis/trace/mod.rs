//! One live trace or one recording: its slots, its processes, and what it has missed.

mod drivers;

use std::sync::Arc;

use anyhow::{Context, Result};
use drivers::Drivers;
use rustc_hash::FxHashMap;

use super::analyzer::End;
use super::coverage::Gaps;
use super::driver::{Driver, Job, Outside};
use super::process::ExportedSizes;
use super::sink::Sink;
use super::work::Clocks;
use crate::accelerators::CATALOG;
use crate::base::by_slot::BySlot;
use crate::catalog::Api;
use crate::model::event::{Meta, Metadata, ProbeEvent, ProcessId, ProcessInfo, SampleWindow};
use crate::model::summary::PerProcess;
use crate::recording::merge::Source;

const MAX_PROCESSES: usize = 16384;

/// What analyzers may know of the trace that a process belongs to.
#[derive(Default)]
pub struct TraceInfo {
    pub source: Source,
    pub meta: Meta,
    /// The time of the latest sample of the clock.
    pub now_ns: u64,
    pub clocks: Clocks,
}

impl TraceInfo {
    pub fn has_only_slow_calls(&self) -> bool {
        self.meta.slower_than_ns.is_some()
    }
}

/// What a slot stands for: a process, the place of its driver, and that of an API in its table.
#[derive(Clone, Copy)]
struct SlotOwner {
    process: ProcessId,
    driver: usize,
    api: usize,
}

#[derive(Default)]
pub struct Trace {
    pub info: TraceInfo,
    pub drivers: Drivers,
    pub gaps: Gaps,
    slots: BySlot<SlotOwner>,
    /// The ranks of a job have the same rows, which are parsed once.
    rows: FxHashMap<Arc<str>, Arc<Api>>,
    exported_sizes: ExportedSizes,
}

impl Trace {
    #[inline]
    pub fn event(&mut self, event: &ProbeEvent, job: &mut Job, sink: &mut dyn Sink) {
        if let Some(slot) = self.slots.get(event.slot)
            && let Some(driver) = self.drivers.at(slot.driver)
        {
            let exported_sizes = &mut self.exported_sizes;
            driver.event(
                slot.api,
                event,
                &mut Outside { trace: &self.info, exported_sizes, job, sink },
            );
        }
    }

    pub fn metadata(
        &mut self,
        metadata: &Metadata,
        job: &mut Job,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        match metadata {
            // Each chunk of a recording repeats it.
            Metadata::Meta(meta) if self.info.meta.start_ns == 0 => {
                self.info.meta = meta.clone();
                self.info.now_ns = meta.start_ns;
            }
            Metadata::Process(info) => self.describe(info, job),
            Metadata::Api { slot, process, row } => return self.define(*slot, *process, row, job),
            Metadata::Totals(totals) => {
                if let Some(slot) = self.slots.get(totals.slot)
                    && let Some(driver) = self.drivers.at(slot.driver)
                {
                    driver.process.apis[slot.api].totals = totals.clone();
                }
            }
            Metadata::Window(window) => self.count_missed_calls(window),
            Metadata::Gap(gap) => {
                self.gaps.add(gap);
                if let Some(missed) = gap.missed_frees {
                    self.drivers.for_each_in(.., |Driver { process, .. }| {
                        if process.info.pid == missed.pid {
                            process.ledger.may_have_missed_frees(missed.since_ns);
                        }
                    });
                }
            }
            Metadata::Observation(observation) => job.observe(observation, &self.info.source),
            Metadata::Clock(sample) => {
                self.info.now_ns = self.info.now_ns.max(sample.monotonic_ns);
                self.info.clocks.add(*sample);
                self.with_drivers(.., job, sink, |driver, around| {
                    driver.metadata(metadata, around)
                });
            }
            Metadata::Exit { process } => _ = self.slots.remove_if(|slot| slot.process == *process),
            _ => {}
        }
        if let Some(id) = metadata.process() {
            self.with_drivers(id..=id, job, sink, |driver, around| {
                driver.metadata(metadata, around)
            });
        }
        Ok(())
    }

    pub fn flush(&mut self, job: &mut Job, sink: &mut dyn Sink) {
        self.with_drivers(.., job, sink, Driver::flush);
    }

    pub fn finish(&mut self, job: &mut Job, sink: &mut dyn Sink) {
        self.with_drivers(.., job, sink, |driver, around| driver.end_program(End::Stop, around));
    }

    pub fn forget(&mut self, id: ProcessId, job: &mut Job) {
        if let Some(driver) = self.drivers.remove(id) {
            self.slots.remove_if(|slot| slot.process == id);
            job.forget(&driver.process.owner);
        }
    }

    pub fn slot(&self, slot: u32) -> Option<(ProcessId, &Arc<Api>)> {
        let slot = self.slots.get(slot)?;
        Some((slot.process, &self.drivers.get(slot.process)?.process.apis.get(slot.api)?.api))
    }

    pub fn lost_events(&self) -> u64 {
        let tallies = self.drivers.iter().flat_map(|driver| &driver.process.apis);
        tallies.fold(0, |sum, tally| sum.saturating_add(tally.totals.lost_events))
    }

    /// Runs `work` for each of these processes.
    fn with_drivers(
        &mut self,
        ids: impl std::ops::RangeBounds<ProcessId>,
        job: &mut Job,
        sink: &mut dyn Sink,
        work: impl Fn(&mut Driver, &mut Outside),
    ) {
        let exported_sizes = &mut self.exported_sizes;
        let mut around = Outside { trace: &self.info, exported_sizes, job, sink };
        self.drivers.for_each_in(ids, |driver| work(driver, &mut around));
    }

    fn describe(&mut self, info: &Arc<ProcessInfo>, job: &mut Job) {
        let known = self.drivers.count();
        if known >= MAX_PROCESSES && self.drivers.get(info.id).is_none() {
            return self.gaps.count_eviction();
        }
        let source = &self.info.source;
        let driver = self.drivers.get_or_insert_with(info.id, || {
            // Each recording numbers its processes by itself, and the summary needs one numbering.
            let in_merge = (source.origin.recording * MAX_PROCESSES + known) as ProcessId;
            let owner = PerProcess {
                pid: info.pid,
                process: if source.is_merged { in_merge } else { info.id },
                origin: source.is_merged.then(|| source.origin.clone()),
                row: (),
            };
            Driver::new(owner, self.info.now_ns)
        });
        if info.may_be_profiled && !driver.process.info.may_be_profiled {
            job.profiled_processes += 1;
        }
        driver.process.describe(info);
    }

    fn define(&mut self, slot: u32, id: ProcessId, row: &Arc<str>, job: &Job) -> Result<()> {
        let (Some(place), Some(driver)) = (self.drivers.place_of(id), self.drivers.get_mut(id))
        else {
            return Ok(());
        };
        // Each chunk of a recording repeats the definitions that it needs.
        let known = self.slots.get(slot).filter(|known| known.process == id);
        if known.is_some_and(|known| driver.process.apis[known.api].api.row == *row) {
            return Ok(());
        }
        let api = match self.rows.get(row) {
            Some(api) => api.clone(),
            None => {
                let api = CATALOG.parse_row(row, self.info.meta.arch).context(
                    "it describes an API in a way that this version does not know; upgrade npu-trace",
                )?;
                self.rows.entry(row.clone()).or_insert(api.into()).clone()
            }
        };
        self.slots.insert(
            slot,
            SlotOwner { process: id, driver: place, api: driver.add_api(api, &self.info, job) },
        );
        Ok(())
    }

    fn count_missed_calls(&mut self, window: &SampleWindow) {
        let Some(Driver { process, .. }) = self.drivers.get_mut(window.process) else { return };
        for calls in &window.calls {
            if let Some(slot) =
                self.slots.get(calls.slot).filter(|slot| slot.process == window.process)
            {
                process.sampling.add(
                    &process.apis[slot.api].api,
                    calls.missed,
                    window.is_saturated,
                );
            }
        }
    }
}
