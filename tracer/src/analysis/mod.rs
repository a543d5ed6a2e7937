//! Takes the stream of a live trace or of recordings, and gives records and a summary.
//!
//! [`Analysis`] keeps a `Trace` for each recording, and that a `Driver` for each process. The
//! driver pairs events into calls, applies them to the [`process`], and runs the [`analyzer`]s.
//! Each other folder here is one analyzer.

mod analyzer;
mod collectives;
mod coverage;
mod driver;
mod graphs;
pub mod hangs;
mod heaps;
mod late_rank;
mod latency;
mod markers;
mod memory;
mod process;
mod resources;
mod sink;
mod slow_calls;
mod summarize;
mod tables;
mod trace;
mod waits;
mod work;

use std::sync::Arc;

use analyzer::{Registration, each_process, whole_job};
use anyhow::Result;
use driver::Job;
pub use latency::merge_rows;
use process::Process;
pub use sink::{CallState, NoRecords, Sink};
use trace::Trace;
pub use work::merge_counter;

use crate::catalog::Api;
use crate::catalog::call::OpenCall;
use crate::model::event::{Consumer, Metadata, ProbeEvent, ProcessId};
use crate::model::summary::{CollectiveRow, MemoryRow, Summary};
use crate::recording::merge::{CommonClock, MergedConsumer, Source};

/// Every analysis, in the order in which they run.
const ANALYZERS: &[Registration] = &[
    each_process::<waits::Waits>(),
    each_process::<slow_calls::SlowCalls>(),
    each_process::<memory::LiveMemory>(),
    each_process::<heaps::Heaps>(),
    each_process::<resources::Resources>(),
    each_process::<graphs::Graphs>(),
    each_process::<collectives::Collectives>(),
    each_process::<markers::Markers>(),
    each_process::<work::Work>(),
    whole_job::<late_rank::LateRank>(),
    whole_job::<hangs::Hangs>(),
];

pub struct Analysis<S> {
    pub sink: S,
    job: Job,
    /// By their place on the command line. A live trace is the only one.
    traces: Vec<Trace>,
    /// The one that the stream is coming from. Slots and process ids are those of this one.
    current: usize,
    clock: CommonClock,
}

impl<S: Sink> Analysis<S> {
    pub fn new(sink: S) -> Self {
        Self::on_clock(sink, CommonClock::default())
    }

    /// For recordings that are merged on `clock`.
    pub fn on_clock(sink: S, clock: CommonClock) -> Self {
        Self { sink, job: Job::new(), traces: vec![Trace::default()], current: 0, clock }
    }

    pub fn summary(&self) -> Summary {
        summarize::all(&self.traces, &self.job, &self.clock)
    }

    /// Only the tables of one process.
    pub fn summary_of(&self, id: ProcessId) -> Summary {
        summarize::one_process(self.trace(), id, &self.job)
    }

    pub fn calls_seen(&self) -> u64 {
        self.job.last_call_id
    }

    pub fn lost_events(&self) -> u64 {
        self.trace().lost_events()
    }

    pub fn slot(&self, slot: u32) -> Option<(ProcessId, &Arc<Api>)> {
        self.trace().slot(slot)
    }

    /// The calls that are running, or were when the process ended.
    pub fn open_calls(&self, id: ProcessId) -> impl Iterator<Item = &OpenCall> {
        self.process(id).into_iter().flat_map(Process::running_calls)
    }

    /// The summary's `memory` table for one process, without the cost of the rest.
    pub fn memory_of(&self, id: ProcessId) -> Vec<MemoryRow> {
        let coverage = self.trace().gaps.coverage();
        self.process(id).map(|process| memory::rows(process, coverage)).unwrap_or_default()
    }

    /// The same for `collectives`.
    pub fn collectives_of(&self, id: ProcessId) -> Vec<CollectiveRow> {
        self.process(id).map(collectives::rows).unwrap_or_default()
    }

    /// How many calls of a sampled API were open when their window closed.
    pub fn cut_calls(&self, slot: u32) -> u64 {
        let cut =
            |(id, api): (ProcessId, &Arc<Api>)| Some(self.process(id)?.sampling.cut_calls(api));
        self.slot(slot).and_then(cut).unwrap_or(0)
    }

    /// Drops an ended process from the summary, for a trace that goes on without end.
    pub fn forget(&mut self, id: ProcessId) {
        self.traces[self.current].forget(id, &mut self.job);
    }

    /// Gives out the records that were held back for device times.
    pub fn flush(&mut self) {
        self.traces[self.current].flush(&mut self.job, &mut self.sink);
    }

    /// The stream has ended, in good order or not.
    pub fn finish(&mut self) {
        self.traces[self.current].finish(&mut self.job, &mut self.sink);
    }

    fn trace(&self) -> &Trace {
        &self.traces[self.current]
    }

    fn process(&self, id: ProcessId) -> Option<&Process> {
        self.trace().drivers.get(id).map(|driver| &driver.process)
    }
}

impl<S: Sink> Consumer for Analysis<S> {
    fn metadata(&mut self, metadata: &Metadata) -> Result<()> {
        self.sink.metadata(metadata);
        self.traces[self.current].metadata(metadata, &mut self.job, &mut self.sink)?;
        self.sink.check()
    }

    #[inline]
    fn event(&mut self, event: &ProbeEvent) -> Result<()> {
        self.traces[self.current].event(event, &mut self.job, &mut self.sink);
        self.sink.check()
    }
}

impl<S: Sink> MergedConsumer for Analysis<S> {
    fn switch_to(&mut self, source: &Source) {
        self.current = source.origin.recording;
        self.traces.resize_with(self.traces.len().max(self.current + 1), Trace::default);
        self.traces[self.current].info.source.clone_from(source);
        self.sink.switch_to(source);
    }

    fn source_ended(&mut self) -> Result<()> {
        self.finish();
        self.sink.source_ended();
        self.sink.check()
    }
}
