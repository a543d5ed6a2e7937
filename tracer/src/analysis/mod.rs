//! Takes the stream of a live trace or a recording, and gives records and a summary.

mod allocations;
mod arrivals;
mod callers;
mod collectives;
mod counters;
mod devices;
mod dispatches;
mod findings;
mod graphs;
pub mod hangs;
mod heaps;
mod latency;
mod ledger;
mod markers;
mod process;
mod profiler;
mod sampling;
mod slowdown;
mod summarize;
mod work;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
pub use counters::merge_counter;
pub use latency::merge_rows;
use process::Process;
use profiler::Clocks;
use rustc_hash::FxHashMap;

use crate::accelerators::CATALOG;
use crate::base::bounded::Bounded;
use crate::base::by_slot::BySlot;
use crate::catalog::Api;
use crate::model::event::{Consumer, Gap, GapKind, Meta, Metadata, ProbeEvent, ProcessId};
use crate::model::record::Record;
use crate::model::summary::{Coverage, MemoryRow};

const MAX_NOTES: usize = 100;
const MAX_PROCESSES: usize = 16384;
/// Work held back for a profiler's records, in all processes together, and at least in each.
const MAX_HELD: usize = 1 << 18;
const MIN_HELD_EACH: usize = 1 << 15;

/// Takes records as they are completed.
pub trait Sink {
    fn record(&mut self, record: Record);

    /// Records of calls, and a profiler's raw records, are costly and only made when wanted.
    fn wants_calls(&self) -> bool {
        true
    }

    /// Without this, copies, fills, kernels and collectives may be only counted.
    fn wants_work(&self) -> bool {
        true
    }

    /// Whether work should be held back until a profiler's records give its device times.
    fn wants_device_times(&self) -> bool {
        true
    }

    fn wants_entries(&self) -> bool {
        false
    }

    fn entered(&mut self, _call: Record) {}

    /// Gives each pool of a process as it stands after a call that may have changed one.
    fn memory_changed(
        &mut self,
        _pid: u32,
        _time_ns: u64,
        _pools: &mut dyn Iterator<Item = MemoryRow>,
    ) {
    }

    /// An error here stops the reading.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}

/// For when only the summary is wanted.
pub struct NoRecords;

impl Sink for NoRecords {
    fn record(&mut self, _record: Record) {}

    fn wants_calls(&self) -> bool {
        false
    }

    fn wants_work(&self) -> bool {
        false
    }
}

/// What the processes of a trace have in common.
#[derive(Default)]
pub struct Shared {
    last_id: u64,
    clocks: Clocks,
    /// The size behind each shareable handle, which its importer is not told.
    exported_bytes: Bounded<u64, u64>,
    hold_limit: usize,
    arrivals: arrivals::Arrivals,
    has_only_slow_calls: bool,
    /// The call being ended is still running, rather than lost.
    is_ending: bool,
}

struct Slot {
    process: ProcessId,
    tally: usize,
}

pub struct Analysis<S> {
    pub sink: S,
    meta: Meta,
    last_ns: u64,
    slots: BySlot<Slot>,
    processes: BTreeMap<ProcessId, Process>,
    rows: FxHashMap<Arc<str>, Arc<Api>>,
    shared: Shared,
    coverage: Coverage,
    notes_left_out: u64,
}

impl<S: Sink> Analysis<S> {
    pub fn new(sink: S) -> Self {
        Self {
            sink,
            meta: Meta::default(),
            last_ns: 0,
            slots: BySlot::default(),
            processes: BTreeMap::new(),
            rows: FxHashMap::default(),
            shared: Shared::default(),
            coverage: Coverage::default(),
            notes_left_out: 0,
        }
    }

    /// Starts afresh, with correlation ids that go on from these.
    pub fn for_next_recording(self) -> Self {
        let mut next = Self::new(self.sink);
        next.shared.last_id = self.shared.last_id;
        next
    }

    pub fn calls_seen(&self) -> u64 {
        self.shared.last_id
    }

    pub fn lost_events(&self) -> u64 {
        let tallies = self.processes.values().flat_map(|process| &process.apis);
        tallies.fold(0, |sum, tally| sum.saturating_add(tally.totals.lost_events))
    }

    pub fn slot(&self, slot: u32) -> Option<(ProcessId, &Arc<Api>)> {
        let slot = self.slots.get(slot)?;
        Some((slot.process, &self.processes.get(&slot.process)?.apis[slot.tally].api))
    }

    /// Drops an ended process from the summary, for a trace that goes on without end.
    pub fn forget(&mut self, id: ProcessId) {
        self.processes.remove(&id);
    }

    pub fn flush(&mut self) {
        for process in self.processes.values_mut() {
            process.flush(&self.shared, &mut self.sink);
        }
    }

    /// The stream has ended, in good order or not.
    pub fn finish(&mut self) {
        for process in self.processes.values_mut() {
            process.close(&mut self.shared, &mut self.sink);
        }
    }

    fn define(&mut self, slot: u32, id: ProcessId, row: &Arc<str>) -> Result<()> {
        let Some(process) = self.processes.get_mut(&id) else { return Ok(()) };
        // Each chunk of a recording repeats the definitions that it needs.
        let known = self.slots.get(slot).filter(|known| known.process == id);
        if known.is_some_and(|known| process.apis[known.tally].api.row == *row) {
            return Ok(());
        }
        let api = match self.rows.get(row) {
            Some(api) => api.clone(),
            None => {
                let api = CATALOG.parse_row(row, self.meta.arch).context(
                    "it describes an API in a way that this version does not know; upgrade npu-trace",
                )?;
                self.rows.entry(row.clone()).or_insert(api.into()).clone()
            }
        };
        self.slots.insert(slot, Slot { process: id, tally: process.tally_of(api) });
        Ok(())
    }

    fn exit(&mut self, id: ProcessId) {
        self.slots.remove_if(|slot| slot.process == id);
        if let Some(process) = self.processes.get_mut(&id) {
            process.close(&mut self.shared, &mut self.sink);
            process.apis.retain(|tally| tally.totals.calls > 0);
            process.apis.shrink_to_fit();
            process.end_ns = Some(self.last_ns);
        }
    }

    fn note(&mut self, gap: &Gap) {
        let coverage = &mut self.coverage;
        let counter = match gap.kind {
            GapKind::Blind => &mut coverage.blind_intervals,
            GapKind::Refused => &mut coverage.refused_sites,
            GapKind::Evicted => &mut coverage.evictions,
            GapKind::DamagedChunk => &mut coverage.damaged_chunks,
            GapKind::Remark => &mut 0,
        };
        *counter = counter.saturating_add(gap.count);
        if coverage.notes.len() >= MAX_NOTES {
            self.notes_left_out += 1;
        } else if !coverage.notes.contains(&gap.sentence) {
            coverage.notes.push(gap.sentence.clone());
        }
    }
}

impl<S: Sink> Consumer for Analysis<S> {
    fn metadata(&mut self, metadata: &Metadata) -> Result<()> {
        match metadata {
            Metadata::Meta(meta) if self.meta.start_ns == 0 => {
                self.shared.has_only_slow_calls = meta.slower_than_ns.is_some();
                (self.meta, self.last_ns) = (meta.clone(), meta.start_ns);
            }
            Metadata::Process(info) => {
                if self.processes.len() < MAX_PROCESSES || self.processes.contains_key(&info.id) {
                    let process = self.processes.entry(info.id).or_default();
                    if process.start_ns == 0 {
                        process.start_ns = self.last_ns;
                    }
                    process.describe(info);
                } else {
                    self.coverage.evictions = self.coverage.evictions.saturating_add(1);
                }
                if info.may_be_profiled {
                    let holders = self.processes.values().filter(|it| it.info.may_be_profiled);
                    self.shared.hold_limit = (MAX_HELD / holders.count().max(1)).max(MIN_HELD_EACH);
                }
            }
            Metadata::Api { slot, process, row } => self.define(*slot, *process, row)?,
            Metadata::Totals(totals) => {
                if let Some(slot) = self.slots.get(totals.slot)
                    && let Some(process) = self.processes.get_mut(&slot.process)
                {
                    process.apis[slot.tally].totals = totals.clone();
                }
            }
            Metadata::Symbol { process, address, name } => {
                if let Some(process) = self.processes.get_mut(process) {
                    process.names.offer_symbol(*address, name);
                }
            }
            Metadata::Caller { process, address, library } => {
                if let Some(process) = self.processes.get_mut(process) {
                    process.names.name_caller(*address, library);
                }
            }
            Metadata::GpuKernel { process, address, kernel } => {
                if let Some(process) = self.processes.get_mut(process) {
                    process.dispatches.name_kernel(*address, kernel.as_deref());
                }
            }
            Metadata::Stacks { process, id, stacks } => {
                if let Some(process) = self.processes.get_mut(process) {
                    process.callers.define(*id, stacks);
                }
            }
            Metadata::Exec { process, time_ns } => {
                if let Some(process) = self.processes.get_mut(process) {
                    process.exec_ns = Some(*time_ns);
                }
            }
            Metadata::Exit { process } => self.exit(*process),
            Metadata::Gap(gap) => self.note(gap),
            Metadata::Window(window) => {
                if let Some(process) = self.processes.get_mut(&window.process) {
                    for calls in &window.calls {
                        let slot = self.slots.get(calls.slot);
                        if let Some(slot) = slot.filter(|slot| slot.process == window.process) {
                            let api = &process.apis[slot.tally].api;
                            process.sampling.add(api, calls.missed, window.is_saturated);
                        }
                    }
                    process.close_window(window, &mut self.shared, &mut self.sink);
                }
            }
            Metadata::Overhead { process, added_ns } => {
                if let Some(process) = self.processes.get_mut(process) {
                    process.added_ns = Some(*added_ns);
                }
            }
            Metadata::Clock(sample) => {
                self.last_ns = self.last_ns.max(sample.monotonic_ns);
                self.shared.clocks.add(*sample);
                for process in self.processes.values_mut() {
                    process.settle_dispatches(sample.monotonic_ns, &mut self.sink);
                    if process.profiling.is_due() {
                        process.join_profiler_records(&self.shared, &mut self.sink);
                    }
                }
            }
            Metadata::Meta(_) | Metadata::Observation(_) | Metadata::End => {}
        }
        self.sink.check()
    }

    fn event(&mut self, event: &ProbeEvent) -> Result<()> {
        if let Some(slot) = self.slots.get(event.slot)
            && let Some(process) = self.processes.get_mut(&slot.process)
        {
            process.event(slot.tally, event, &mut self.shared, &mut self.sink);
        }
        self.sink.check()
    }
}
