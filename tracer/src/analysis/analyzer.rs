//! The contract between the stream and an analysis.

use super::process::Process;
use super::sink::Sink;
use super::tables::Tables;
use super::trace::TraceInfo;
use crate::catalog::Api;
use crate::catalog::call::Call;
use crate::model::event::{Metadata, ProbeEvent};
use crate::model::record::Activity;
use crate::model::snapshot::Observation;
use crate::model::summary::{PerProcess, Summary};
use crate::recording::merge::Source;

/// One analysis: it reads the stream, and adds rows and findings to the summary.
///
/// To add one, make a folder with a type that implements this and `Default`, and name it in
/// [`ANALYZERS`](super::ANALYZERS). With `each_process` there is an instance for each process,
/// which sees only that process. With `whole_job` there is one instance, which sees every process
/// of every host.
///
/// **What it is given.** Entries and exits have been paired into calls, and each call has been
/// applied to the [`Process`], which knows devices, names, communicators and live memory. An
/// analyzer reads them there, and never keeps a second copy of them. Live traces, recordings
/// and merged recordings look alike, and all times are on one clock.
///
/// **Order.** A thread's calls come in the order in which they ended, so an inner call comes before
/// the one around it. Calls of different threads and hosts may be a little out of order. For one
/// item, analyzers run in the order of the list, those of the process before those of the job.
///
/// **Errors.** No hook can fail or stop the stream. The input may be forged, so any argument may be
/// missing and any number may be huge: never panic, and saturate sums.
///
/// **Limits.** Hooks run for every call of a job that may go on for weeks. They make no system
/// call, and keep what they learn in [`Bounded`](crate::base::bounded::Bounded) tables.
#[allow(unused_variables, reason = "the names document the hooks")]
pub trait Analyzer: Send {
    /// Whether [`Self::ended`] and [`Self::message`] should be called for this
    /// API. It is asked once, so calls of other APIs cost the analyzer nothing.
    fn follows(&self, api: &Api) -> bool {
        false
    }

    /// A trace made with `--slower-than` lacks most calls, and sums over it would be wrong. It goes
    /// only to the analyzers that say yes here, and they get no other trace.
    fn reads_slow_calls_only(&self) -> bool {
        false
    }

    /// Most analyzers need only the ends of calls, so entries are asked for by themselves.
    fn follows_entries(&self, api: &Api) -> bool {
        false
    }

    fn entered(&mut self, call: Call, context: &mut Context) {}

    /// Comes once for each call that was entered, even if its exit was never seen.
    fn ended(&mut self, ended: &Ended, context: &mut Context) {}

    /// An event that is no call, and has no exit: a report of the HSA helper.
    fn message(&mut self, api: &Api, event: &ProbeEvent, context: &mut Context) {}

    /// Metadata that names the process, and the clock's sample of each second.
    fn metadata(&mut self, metadata: &Metadata, context: &mut Context) {}

    /// What a sampler or a reading saw. Only the analyzers of the whole job get it.
    fn observed(&mut self, observation: &Observation, source: &Source) {}

    /// Gives the sink any records that were held back for something that might still come.
    fn flush(&mut self, context: &mut Context) {}

    /// Comes after the last call of a program. Its handles and addresses mean nothing from now on.
    /// There is no default, because state that outlives an exec gives wrong figures.
    fn program_ended(&mut self, end: End, context: &mut Context);

    /// A trace without end has dropped a process from the summary, and nothing of it should stay.
    fn forget(&mut self, process: &PerProcess<()>) {}

    /// How many items its full tables have turned away. There is no default, because coverage
    /// would otherwise be called complete when it is not.
    fn evictions(&self) -> u64;

    /// Adds what it knows of one process. A live view asks again and again, so this changes nothing.
    fn report(&self, process: &Process, tables: &mut Tables) {}

    /// Adds what it knows of the whole job, after every process has been reported.
    fn conclude(&self, summary: &mut Summary) {}
}

/// What a hook may look at, and where its records go.
pub struct Context<'a> {
    pub process: &'a Process,
    pub trace: &'a TraceInfo,
    /// How many processes of the job have a profiler's library mapped.
    pub profiled_processes: usize,
    pub sink: &'a mut dyn Sink,
}

pub struct Ended<'a> {
    pub call: Call<'a>,
    pub outcome: Outcome,
    /// What a call that is [`Outcome::Done`] did: an allocation or a free, a kernel, a fill, a
    /// collective, or copies. Work has no device, stream or times yet.
    pub activities: &'a [Activity],
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Outcome {
    /// It succeeded, and took effect.
    Done,
    /// It succeeded on a stream that was being captured into a graph, so nothing ran.
    Captured,
    /// It lies inside a call that stands for it, as a driver's call does inside a runtime's.
    Covered,
    /// It failed, or its result was not seen.
    Failed,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum End {
    /// The process became another program at this time.
    Exec { time_ns: u64 },
    /// The process or the trace is over. Figures such as live memory stay as they stood.
    Stop,
}

/// One line of the list of analyzers.
pub enum Registration {
    EachProcess(fn() -> Box<dyn Analyzer>),
    WholeJob(fn() -> Box<dyn Analyzer>),
}

pub const fn each_process<A: Analyzer + Default + 'static>() -> Registration {
    Registration::EachProcess(|| Box::new(A::default()))
}

pub const fn whole_job<A: Analyzer + Default + 'static>() -> Registration {
    Registration::WholeJob(|| Box::new(A::default()))
}
