//! Pairs one process's events into calls, applies them to the process, and runs the analyzers.

use std::sync::Arc;

use npu_trace_common::flag;

use super::ANALYZERS;
use super::analyzer::{Analyzer, Context, End, Ended, Outcome, Registration};
use super::latency::ApiTally;
use super::process::{ExportedSizes, Process};
use super::sink::{CallState, Sink};
use super::trace::TraceInfo;
use crate::catalog::call::{Call, CallRecords, OpenCall, Surroundings};
use crate::catalog::{Api, Kind};
use crate::model::event::{Metadata, ProbeEvent, SampleWindow};
use crate::model::record::Activity;
use crate::model::snapshot::Observation;
use crate::model::summary::PerProcess;
use crate::recording::merge::Source;

/// What all processes of all hosts share.
pub struct Job {
    pub analyzers: Vec<Box<dyn Analyzer>>,
    /// Correlation ids count up through all recordings.
    pub last_call_id: u64,
    pub profiled_processes: usize,
    records: CallRecords,
}

impl Job {
    pub fn new() -> Self {
        let analyzers = ANALYZERS.iter().filter_map(|registration| match registration {
            Registration::WholeJob(new) => Some(new()),
            Registration::EachProcess(_) => None,
        });
        Self {
            analyzers: analyzers.collect(),
            last_call_id: 0,
            profiled_processes: 0,
            records: CallRecords::default(),
        }
    }

    pub fn observe(&mut self, observation: &Observation, source: &Source) {
        self.analyzers.iter_mut().for_each(|analyzer| analyzer.observed(observation, source));
    }

    pub fn forget(&mut self, process: &PerProcess<()>) {
        self.analyzers.iter_mut().for_each(|analyzer| analyzer.forget(process));
    }
}

/// All that a driver needs from outside its process.
pub struct Outside<'a> {
    pub trace: &'a TraceInfo,
    pub exported_sizes: &'a mut ExportedSizes,
    pub job: &'a mut Job,
    pub sink: &'a mut dyn Sink,
}

/// A set of analyzers, with a bit for each: first those of the process, then those of the job.
#[derive(Clone, Copy)]
struct Followers(u64);

const _: () = assert!(ANALYZERS.len() < u64::BITS as usize);
const EVERYONE: Followers = Followers((1 << ANALYZERS.len()) - 1);

impl Followers {
    #[inline(always)]
    fn tell(
        self,
        process: &Process,
        own: &mut [Box<dyn Analyzer>],
        around: &mut Outside,
        hook: impl Fn(&mut dyn Analyzer, &mut Context),
    ) {
        let mut context = Context {
            process,
            trace: around.trace,
            profiled_processes: around.job.profiled_processes,
            sink: around.sink,
        };
        let Followers(mut remaining) = self;
        while remaining != 0 {
            let index = remaining.trailing_zeros() as usize;
            let analyzer = match index.checked_sub(own.len()) {
                Some(of_job) => &mut around.job.analyzers[of_job],
                None => &mut own[index],
            };
            hook(analyzer.as_mut(), &mut context);
            remaining &= remaining - 1;
        }
    }
}

#[derive(Clone, Copy)]
struct ApiFollowers {
    entries: Followers,
    ends: Followers,
}

/// Why a call is taken to be over.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// Its exit came, or something that shows that its exit never will.
    Stream,
    Program(End),
}

pub struct Driver {
    pub process: Process,
    pub analyzers: Vec<Box<dyn Analyzer>>,
    /// For each of the process's APIs.
    followers: Vec<ApiFollowers>,
    /// An exec is reported before the old program's last events have been read.
    pending_exec_ns: Option<u64>,
    /// What the call that has just ended did. The vector is used again, to spare an allocation.
    activities: Vec<Activity>,
}

impl Driver {
    pub fn new(owner: PerProcess<()>, start_ns: u64) -> Self {
        let analyzers = ANALYZERS.iter().filter_map(|registration| match registration {
            Registration::EachProcess(new) => Some(new()),
            Registration::WholeJob(_) => None,
        });
        Self {
            process: Process::new(owner, start_ns),
            analyzers: analyzers.collect(),
            followers: Vec::new(),
            pending_exec_ns: None,
            activities: Vec::new(),
        }
    }

    /// Gives its place in the process's table.
    pub fn add_api(&mut self, api: Arc<Api>, trace: &TraceInfo, job: &Job) -> usize {
        self.followers.push(ApiFollowers {
            entries: self.those_that(trace, job, |analyzer| analyzer.follows_entries(&api)),
            ends: self.those_that(trace, job, |analyzer| analyzer.follows(&api)),
        });
        self.process.apis.push(ApiTally::new(api));
        self.process.apis.len() - 1
    }

    fn those_that(
        &self,
        trace: &TraceInfo,
        job: &Job,
        follow: impl Fn(&dyn Analyzer) -> bool,
    ) -> Followers {
        let analyzers = self.analyzers.iter().chain(&job.analyzers).enumerate();
        let following = analyzers.filter(|(_, analyzer)| {
            analyzer.reads_slow_calls_only() == trace.has_only_slow_calls()
                && follow(analyzer.as_ref())
        });
        Followers(following.map(|(index, _)| 1 << index).sum())
    }

    #[inline]
    fn tell(
        &mut self,
        followers: Followers,
        around: &mut Outside,
        hook: impl Fn(&mut dyn Analyzer, &mut Context),
    ) {
        followers.tell(&self.process, &mut self.analyzers, around, hook);
    }

    pub fn event(&mut self, api: usize, event: &ProbeEvent, around: &mut Outside) {
        if let Some(time_ns) = self.pending_exec_ns.take_if(|exec_ns| event.time_ns > *exec_ns) {
            self.end_program(End::Exec { time_ns }, around);
        }
        if self.process.apis[api].api.kind == Kind::Report {
            let row = self.process.apis[api].api.clone();
            return self.tell(self.followers[api].ends, around, |analyzer, context| {
                analyzer.message(&row, event, context)
            });
        }
        while let Some(open) = self.process.open.take_finished(event) {
            if !open.is_ended_by(event) {
                self.end_without_exit(&open, Cause::Stream, around);
                continue;
            }
            let call = Call { open: &open, exit: Some(event) };
            if let Some(result) = call.failure() {
                self.process.apis[api].count_error(result);
            }
            self.end(call, self.followers[api].ends, Cause::Stream, around);
            return self.process.open.recycle(open);
        }
        if !event.is_exit {
            self.begin(api, event, around);
        }
    }

    fn begin(&mut self, api: usize, entry: &ProbeEvent, around: &mut Outside) {
        let followers = self.followers[api];
        around.job.last_call_id += 1;
        self.process.enter(api, entry, around.job.last_call_id, around.trace);
        if around.sink.wants_entries()
            && let Some(call) = self.process.innermost_call(entry.tid)
        {
            let surroundings = Surroundings {
                pid: self.process.info.pid,
                device: self.process.device_of(call),
                stacks: None,
            };
            around.sink.entered(around.job.records.of(call, surroundings, true).clone());
        }
        if followers.entries.0 != 0
            && let Some(call) = self.process.innermost_call(entry.tid)
        {
            followers.entries.tell(
                &self.process,
                &mut self.analyzers,
                around,
                |analyzer, context| analyzer.entered(call, context),
            );
        }
        // The helper reports a dispatch from inside its doorbell, which must still be open then.
        if entry.flags & flag::NO_RETURN != 0
            && !self.process.info.has_helper
            && let Some(open) =
                self.process.open.take_innermost_if(entry.tid, |open| open.is_only_counted())
        {
            self.end(Call { open: &open, exit: None }, followers.ends, Cause::Stream, around);
            self.process.open.recycle(open);
        }
    }

    /// There is no event here whose slot would give the followers, so they are asked again.
    fn end_without_exit(&mut self, open: &OpenCall, cause: Cause, around: &mut Outside) {
        let followers =
            self.those_that(around.trace, around.job, |analyzer| analyzer.follows(&open.api));
        self.end(Call { open, exit: None }, followers, cause, around);
    }

    fn end(&mut self, call: Call, followers: Followers, cause: Cause, around: &mut Outside) {
        let was_running = cause != Cause::Stream && call.open.awaits_return();
        if around.sink.wants_calls() {
            let state = CallState {
                is_running: was_running && cause == Cause::Program(End::Stop),
                enqueues_work: call.api().kind.enqueues_work() && !call.open.captured,
            };
            let with_arguments = around.sink.wants_arguments();
            let surroundings = Surroundings {
                pid: self.process.info.pid,
                device: if with_arguments { self.process.device_of(call) } else { None },
                stacks: self.process.stacks(call.stacks()),
            };
            let record = around.job.records.of(call, surroundings, with_arguments);
            around.sink.call(record, state);
        }
        if self.is_ignored_work(call, around.sink) {
            return;
        }
        let outcome = Outcome::of(call);
        // Without the faster calls, all that the process knows would be wrong.
        if !around.trace.has_only_slow_calls() {
            self.process.apply(call, outcome, around.exported_sizes, &mut self.activities);
            if outcome == Outcome::Failed && call.exit.is_none() && !was_running {
                self.process.missed_result_of(call);
            }
        }
        let Self { process, analyzers, activities, .. } = self;
        let ended = Ended { call, outcome, activities };
        followers
            .tell(process, analyzers, around, |analyzer, context| analyzer.ended(&ended, context));
        activities.clear();
    }

    /// Dispatches and a profiler's records are matched with all work in order. Where either may
    /// come, leaving some work out would change what is said of the rest.
    fn is_ignored_work(&self, call: Call, sink: &dyn Sink) -> bool {
        let info = &self.process.info;
        sink.ignores_work_of(call.api().kind)
            && !(info.reads_dispatches || info.has_helper)
            && !(info.may_be_profiled && sink.wants_device_times())
    }

    pub fn metadata(&mut self, metadata: &Metadata, around: &mut Outside) {
        match metadata {
            Metadata::Exec { time_ns, .. } => self.pending_exec_ns = Some(*time_ns),
            Metadata::Window(window) => self.close_window(window, around),
            Metadata::Exit { .. } => return self.exit(around),
            _ => self.process.learn(metadata),
        }
        if self.process.end_ns.is_none() {
            self.tell(EVERYONE, around, |analyzer, context| analyzer.metadata(metadata, context));
        }
    }

    fn close_window(&mut self, window: &SampleWindow, around: &mut Outside) {
        let is_cut = |open: &OpenCall| {
            open.entry.time_ns <= window.end_ns
                && window.calls.iter().any(|calls| calls.slot == open.entry.slot)
        };
        for open in self.process.open.take_if(is_cut).iter().rev() {
            self.process.sampling.cut(open, window.end_ns);
            self.end_without_exit(open, Cause::Stream, around);
        }
    }

    fn exit(&mut self, around: &mut Outside) {
        self.end_program(End::Stop, around);
        if self.process.info.may_be_profiled && self.process.end_ns.is_none() {
            around.job.profiled_processes = around.job.profiled_processes.saturating_sub(1);
        }
        self.process.end_ns = Some(around.trace.now_ns);
        // Most probed functions are never called, and a long trace sees many processes end. The
        // slots are gone, so nothing refers to a place in these tables any more.
        self.process.apis.retain(|tally| tally.totals.calls > 0);
        self.process.apis.shrink_to_fit();
        self.followers.truncate(self.process.apis.len());
        self.followers.shrink_to_fit();
    }

    pub fn flush(&mut self, around: &mut Outside) {
        self.tell(EVERYONE, around, |analyzer, context| analyzer.flush(context));
    }

    pub fn end_program(&mut self, end: End, around: &mut Outside) {
        if let Some(time_ns) = self.pending_exec_ns.take() {
            self.end_program(End::Exec { time_ns }, around);
        }
        let open_calls = self.process.open.take_all();
        for open in &open_calls {
            self.end_without_exit(open, Cause::Program(end), around);
        }
        self.process.end_program(end, open_calls);
        self.tell(EVERYONE, around, |analyzer, context| analyzer.program_ended(end, context));
    }
}

impl Outcome {
    fn of(call: Call) -> Self {
        let kind = call.api().kind;
        // A ledger cannot go by what is likely, but a count of work can.
        let is_likely_work =
            call.has_returned_unseen() && !matches!(kind, Kind::Allocate | Kind::Free);
        let is_in_progress = kind == Kind::Collective && call.is_benign();
        if call.open.covered {
            Self::Covered
        } else if !(call.succeeded() || is_likely_work || is_in_progress) {
            Self::Failed
        } else if call.open.captured {
            Self::Captured
        } else {
            Self::Done
        }
    }
}
