//! Work for the device: kernels, copies, fills and collectives, each counted and given out once.
//!
//! A call only asks for work. More about it may come later from two sides: the `dispatches` that an
//! AMD runtime makes of it, and the records that the job's own `profiler` reads. So work is held
//! back for as long as either may still add to it.

mod counters;
mod dispatches;
mod profiler;
mod totals;

pub use counters::merge_counter;
use dispatches::Dispatches;
pub use profiler::Clocks;
use profiler::{Class, Held, Profiling, shape};
use totals::WorkTotals;

use super::analyzer::{Analyzer, Context, End, Ended, Outcome};
use super::process::Process;
use super::sink::Sink;
use super::tables::Tables;
use crate::catalog::call::Call;
use crate::catalog::{Api, Kind, Resource, Role};
use crate::model::event::{Metadata, ProbeEvent};
use crate::model::record::{Activity, Record};

/// Work held back for a profiler's records, in all processes together, and at least in each.
const MAX_HELD: usize = 1 << 18;
const MIN_HELD_EACH: usize = 1 << 15;

#[derive(Default)]
pub struct Work {
    totals: WorkTotals,
    dispatches: Dispatches,
    profiling: Profiling,
}

impl Analyzer for Work {
    fn follows(&self, api: &Api) -> bool {
        api.kind.enqueues_work()
            || matches!(api.kind, Kind::Profiler | Kind::Records)
            || Dispatches::follows(api)
    }

    fn follows_entries(&self, api: &Api) -> bool {
        api.kind == Kind::Doorbell
    }

    fn entered(&mut self, doorbell: Call, context: &mut Context) {
        self.dispatches.doorbell_entered(doorbell, context.process);
        self.give_out_dispatched(context);
    }

    fn message(&mut self, api: &Api, event: &ProbeEvent, context: &mut Context) {
        self.dispatches.helper_reported(api, event, context);
        self.give_out_dispatched(context);
    }

    fn ended(&mut self, &Ended { call, outcome, activities }: &Ended, context: &mut Context) {
        let is_counted_at_doorbell = self.dispatches.call_ended(call, context.process);
        self.give_out_dispatched(context);
        if outcome != Outcome::Done || is_counted_at_doorbell {
            return;
        }
        match call.api().kind {
            Kind::Profiler | Kind::Records => {
                self.profiling.observe(call, context.process.names.caller(call));
                if self.profiling.is_pressed(hold_limit(context)) {
                    self.join_profiler_records(context);
                }
            }
            Kind::Create if call.api().resource == Some(Resource::Queue) => {
                call.number(Role::Handle)
                    .into_iter()
                    .for_each(|queue| self.dispatches.created(queue));
            }
            // A replay is no work of its own, but the profiler's records of its kernels belong to it.
            Kind::Replay if awaits_profiler(context) => self.hold_for_profiler(call, None, context),
            kind if kind.enqueues_work() => {
                activities.iter().for_each(|work| self.enqueue(call, work, context))
            }
            _ => {}
        }
    }

    fn metadata(&mut self, metadata: &Metadata, context: &mut Context) {
        match metadata {
            Metadata::GpuKernel { address, kernel, .. } => {
                self.dispatches.name_kernel(*address, kernel.as_deref())
            }
            Metadata::Clock(now) => {
                self.dispatches.settle_at(now.monotonic_ns);
                self.give_out_dispatched(context);
                if self.profiling.is_due() {
                    self.join_profiler_records(context);
                }
            }
            _ => {}
        }
    }

    fn flush(&mut self, context: &mut Context) {
        self.dispatches.settle_at(u64::MAX);
        self.give_out_dispatched(context);
        self.join_profiler_records(context);
        self.profiling.release_down_to(0, &mut finisher(&mut self.totals, context.sink));
    }

    fn program_ended(&mut self, end: End, context: &mut Context) {
        self.dispatches.close();
        self.flush(context);
        if let End::Exec { .. } = end {
            self.profiling.row.subscribed = false;
        }
    }

    fn evictions(&self) -> u64 {
        self.totals.evictions() + self.dispatches.evictions()
    }

    fn report(&self, process: &Process, tables: &mut Tables) {
        tables.add(|summary| &mut summary.copies, self.totals.copies());
        tables.add(|summary| &mut summary.kernels, self.totals.kernels());
        tables.finding("small_copies", self.totals.small_copies_finding());
        let profiler = self.profiling.is_active().then(|| self.profiling.row.clone());
        tables.add(|summary| &mut summary.profilers, profiler);
        let dispatches = self.dispatches.report(&process.info, tables.coverage);
        tables.add(|summary| &mut summary.dispatches, dispatches);
        if self.totals.has_device_times {
            tables.note_device_times();
        }
    }
}

impl Work {
    fn enqueue(&mut self, call: Call, work: &Activity, context: &mut Context) {
        let is_timed_by_helper = self.dispatches.copies.awaits(call.open.id);
        if !(is_timed_by_helper || awaits_profiler(context) || context.sink.wants_work()) {
            return self.totals.add(work, 1);
        }
        let process = context.process;
        // Records are large, so each is made in the place where it stays.
        let new_record = || call.caused(process.info.pid, work.clone());
        if is_timed_by_helper {
            let mut record = new_record();
            describe_execution(&mut record, call, process);
            self.dispatches.hold_copy(call.open.id, record);
            self.give_out_dispatched(context);
        } else if awaits_profiler(context) {
            let mut record = Box::write(Box::new_uninit(), new_record());
            describe_execution(&mut record, call, process);
            self.hold_for_profiler(call, Some(record), context);
        } else {
            let mut record = new_record();
            describe_execution(&mut record, call, process);
            finisher(&mut self.totals, context.sink)(&record, 1);
        }
    }

    fn hold_for_profiler(
        &mut self,
        call: Call,
        record: Option<Box<Record>>,
        context: &mut Context,
    ) {
        let class = match &record {
            _ if call.api().kind == Kind::Operator => Class::Operator,
            Some(record) => Class::of(&record.activity),
            None => Class::Graph,
        };
        let held = Held {
            id: call.open.id,
            tid: call.tid(),
            start_ns: call.start_ns(),
            end_ns: call.end_ns().unwrap_or(0),
            class,
            shape: record.as_ref().map_or(0, |record| shape(&record.activity)),
            record,
        };
        self.profiling.hold(
            held,
            hold_limit(context),
            &mut finisher(&mut self.totals, context.sink),
        );
    }

    fn join_profiler_records(&mut self, context: &mut Context) {
        let wants_raw = context.sink.wants_calls();
        let finished = &mut finisher(&mut self.totals, context.sink);
        self.profiling.join_waiting(
            context.process.info.pid,
            &context.trace.clocks,
            wants_raw,
            finished,
        );
    }

    #[inline(always)]
    fn give_out_dispatched(&mut self, context: &mut Context) {
        if self.dispatches.has_finished_work() {
            self.give_out_finished(context);
        }
    }

    fn give_out_finished(&mut self, context: &mut Context) {
        let mut finish = finisher(&mut self.totals, context.sink);
        self.dispatches
            .take_finished(context.process.info.pid)
            .for_each(|record| finish(&record, 1));
    }
}

fn describe_execution(record: &mut Record, call: Call, process: &Process) {
    if let Some(execution) = record.activity.execution_mut() {
        execution.device = process.device_of(call);
        execution.stream = call.handle(Role::Stream);
        execution.start_ns = Some(call.start_ns());
        execution.end_ns = call.end_ns();
    }
}

fn awaits_profiler(context: &Context) -> bool {
    context.process.info.may_be_profiled && context.sink.wants_device_times()
}

fn hold_limit(context: &Context) -> usize {
    (MAX_HELD / context.profiled_processes.max(1)).max(MIN_HELD_EACH)
}

/// Takes a finished record, and how many executions it adds to the totals.
fn finisher(totals: &mut WorkTotals, sink: &mut dyn Sink) -> impl FnMut(&Record, u64) {
    |record, executions| {
        totals.add(&record.activity, executions);
        sink.record(record);
    }
}
