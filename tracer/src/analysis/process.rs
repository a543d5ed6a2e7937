//! Everything that is known of one process, and how each call changes it.

use std::sync::Arc;

use npu_trace_common::flag;

use super::allocations::Allocations;
use super::callers::Callers;
use super::collectives::Collectives;
use super::devices::Devices;
use super::dispatches::Dispatches;
use super::graphs::{Graphs, Resources};
use super::heaps::Heaps;
use super::latency::ApiTally;
use super::ledger::{Block, BlockKey, Ledger};
use super::markers::Markers;
use super::profiler::{Class, Held, Profiling, shape};
use super::sampling::Sampling;
use super::slowdown::ThreadShares;
use super::work::{self, Names, WorkTotals};
use super::{Shared, Sink};
use crate::accelerators::is_out_of_memory;
use crate::base::bounded::Bounded;
use crate::catalog::call::{Call, OpenCall};
use crate::catalog::pairing::OpenCalls;
use crate::catalog::{Api, Kind, Role};
use crate::model::event::{ProbeEvent, ProcessInfo, SampleWindow};
use crate::model::record::{Activity, Direction, Handle, Memory, MemoryKind, Record};
use crate::model::summary::InFlightRow;

#[derive(Default)]
pub struct Process {
    pub info: Arc<ProcessInfo>,
    pub apis: Vec<ApiTally>,
    pub open: OpenCalls,
    pub devices: Devices,
    pub ledger: Ledger,
    pub allocations: Allocations,
    pub callers: Callers,
    /// When it was met, and when it ended.
    pub start_ns: u64,
    pub end_ns: Option<u64>,
    pub graphs: Graphs,
    pub resources: Resources,
    pub collectives: Collectives,
    pub heaps: Heaps,
    pub names: Names,
    pub work: WorkTotals,
    pub profiling: Profiling,
    pub dispatches: Dispatches,
    pub sampling: Sampling,
    pub threads: ThreadShares,
    /// What the probes have cost its threads.
    pub added_ns: Option<u64>,
    /// The calls that were open when the process or the trace ended.
    pub in_flight: Vec<InFlightRow>,
    /// An allocation or a free ended in a way that was not seen.
    pub missed_memory_result: bool,
    pub exec_ns: Option<u64>,
    /// The first phase of each operator that has not run yet, by executor.
    prepared: Bounded<u64, u64>,
    markers: Markers,
}

impl Process {
    pub fn describe(&mut self, info: &Arc<ProcessInfo>) {
        self.info = info.clone();
        self.devices.from_outside = info.inferred_device;
        self.collectives.process_rank = info.rank;
    }

    pub fn event(
        &mut self,
        tally: usize,
        event: &ProbeEvent,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        if self.exec_ns.take_if(|exec_ns| event.time_ns > *exec_ns).is_some() {
            self.begin_new_program(shared, sink);
        }
        if self.apis[tally].api.kind == Kind::Report {
            return self.take_report(tally, event, sink);
        }
        while let Some(open) = self.open.take_finished(event) {
            let call = Call { open: &open, exit: open.is_ended_by(event).then_some(event) };
            if let Some(error) = call.error() {
                self.apis[tally].count_error(error);
            }
            self.end(call, shared, sink);
            if call.exit.is_some() {
                return self.open.recycle(open);
            }
        }
        if !event.is_exit {
            self.begin(tally, event, shared, sink);
        }
    }

    pub fn close_window(
        &mut self,
        window: &SampleWindow,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        let is_cut = |open: &OpenCall| {
            open.entry.time_ns <= window.end_ns
                && window.calls.iter().any(|it| it.slot == open.entry.slot)
        };
        for open in self.open.take_if(is_cut).iter().rev() {
            self.sampling.cut(open, window.end_ns);
            self.end(Call { open, exit: None }, shared, sink);
        }
    }

    fn begin(
        &mut self,
        tally: usize,
        entry: &ProbeEvent,
        shared: &mut Shared,
        sink: &mut dyn Sink,
    ) {
        shared.last_id += 1;
        self.threads.count(entry);
        // The helper reports a dispatch from inside its doorbell, which must still be open then.
        let may_be_over = entry.flags & flag::NO_RETURN != 0 && !self.info.has_helper;
        let open = self.open.begin(&self.apis[tally].api, entry, shared.last_id);
        // Taken at the entry: the operator frees its executor, which another thread may then get.
        if open.api.kind == Kind::Operator {
            let executor = Call { open, exit: None }.number(Role::Executor);
            open.prepared_by = executor.and_then(|executor| self.prepared.remove(&executor));
        }
        open.captured = self.graphs.captures(Call { open, exit: None });
        open.covered |= self.info.traces_launcher && entry.flags & flag::FROM_ABOVE != 0;
        let call = Call { open, exit: None };
        if open.api.kind == Kind::Free
            && !shared.has_only_slow_calls
            && !open.covered
            && !open.captured
            && let Some(key) = block_key(call)
        {
            self.ledger.begin_free(open.id, key);
        }
        if sink.wants_entries() {
            let mut record = call.to_record();
            record.device = self.devices.of(call).map(|device| device.index);
            sink.entered(call.caused(self.info.pid, Activity::Call(record)));
        }
        if open.api.kind == Kind::Doorbell {
            self.take_store(entry, sink);
        }
        let is_over = |open: &mut Box<OpenCall>| open.is_only_counted();
        if let Some(open) =
            may_be_over.then(|| self.open.take_innermost_if(entry.tid, is_over)).flatten()
        {
            self.end(Call { open: &open, exit: None }, shared, sink);
            self.open.recycle(open);
        }
    }

    fn end(&mut self, call: Call, shared: &mut Shared, sink: &mut dyn Sink) {
        let (open, kind) = (call.open, call.api().kind);
        if sink.wants_calls() {
            let mut record = call.to_record();
            record.device = self.devices.of(call).map(|device| device.index);
            record.stacks = self.callers.stacks(call.stacks()).cloned();
            sink.record(call.caused(self.info.pid, Activity::Call(record)));
        }
        // Without the faster calls, every other figure would be wrong.
        if shared.has_only_slow_calls {
            return self.callers.keep_if_among_slowest(call);
        }
        if self.end_cause(call, sink) || open.covered {
            return self.pass_name_out(call);
        }
        if kind == Kind::Sync && call.exit.is_some() {
            self.callers.count_wait(call, 0);
        }
        if kind == Kind::Allocate && call.error().is_some_and(|error| is_out_of_memory(&error)) {
            self.allocations.note_out_of_memory(call, work::extent(call));
        }
        if kind == Kind::EndCapture {
            self.graphs.end_capture(call);
        }
        // A ledger cannot go by what is likely, but a count of work can.
        let is_likely_work =
            call.has_returned_unseen() && !matches!(kind, Kind::Allocate | Kind::Free);
        if call.succeeded() || is_likely_work || (kind == Kind::Collective && call.is_benign()) {
            match (open.captured, kind) {
                (true, Kind::Launch | Kind::Operator) => self.graphs.count_captured_launch(call),
                (true, _) => None,
                (false, _) => self.apply(call, shared, sink),
            };
        } else if matches!(kind, Kind::Allocate | Kind::Free) {
            self.missed_memory_result |= call.exit.is_none() && !shared.is_ending;
            self.ledger.undo_free(open.id);
        }
    }

    /// A runtime's launch may have a handle whose name only the driver's launch under it knows.
    fn pass_name_out(&mut self, call: Call) {
        if let Some(name) = call.number(Role::Function).and_then(|it| self.names.function(it)) {
            for outer in self.open.on_thread(call.tid()) {
                outer.inner_name = Some(name.clone());
            }
        }
    }

    /// Applies a successful call.
    fn apply(&mut self, call: Call, shared: &mut Shared, sink: &mut dyn Sink) -> Option<()> {
        let api = call.api();
        match api.kind {
            Kind::Call | Kind::Sync | Kind::Doorbell | Kind::Code | Kind::Report => {}
            Kind::Allocate | Kind::Free => {
                let memory = self.change_memory(call, shared)?;
                sink.memory_changed(self.info.pid, memory.time_ns, &mut self.ledger.rows(true));
                sink.record(call.caused(self.info.pid, Activity::Memory(memory)));
            }
            Kind::Map => {
                let (address, bytes) = (call.number(Role::Address)?, call.number(Role::Bytes)?);
                self.ledger.map(address, bytes, call.number(Role::Handle)?);
            }
            Kind::Unmap => {
                self.ledger
                    .unmap(call.number(Role::Address)?, call.number(Role::Bytes).unwrap_or(0));
                sink.memory_changed(self.info.pid, call.start_ns(), &mut self.ledger.rows(true));
            }
            Kind::Export => {
                let bytes = self.ledger.block(block_key(call)?)?.bytes?;
                shared.exported_bytes.insert(call.number(Role::Shareable)?, bytes);
            }
            Kind::Copy if api.has(Role::Sizes) => {
                let mut copies = Vec::new();
                work::copies(call, &self.ledger, |copy| copies.push(copy));
                for copy in copies {
                    self.enqueue(call, &mut Some(Activity::Copy(copy)), shared, sink);
                }
            }
            Kind::Copy => {
                let mut only = None;
                work::copies(call, &self.ledger, |copy| only = Some(Activity::Copy(copy)));
                if let Some(Activity::Copy(copy)) = only.as_ref().filter(|_| api.waits()) {
                    let to_host = copy.bytes.filter(|_| copy.direction == Direction::DeviceToHost);
                    self.callers.count_wait(call, to_host.unwrap_or(0));
                }
                self.enqueue(call, &mut only, shared, sink);
            }
            Kind::Memset => {
                self.enqueue(call, &mut Some(Activity::Memset(work::memset(call))), shared, sink)
            }
            Kind::Launch | Kind::Operator => {
                let kernel = work::kernel(call, self.kernel_name(call));
                self.enqueue(call, &mut Some(Activity::Kernel(kernel)), shared, sink);
            }
            Kind::Collective => {
                let collective = self.collectives.count(call);
                shared.arrivals.observe(&collective, self.info.pid, call.start_ns());
                self.enqueue(call, &mut Some(Activity::Collective(collective)), shared, sink);
            }
            Kind::Replay => {
                self.graphs.observe(call);
                self.enqueue(call, &mut None, shared, sink);
            }
            Kind::Name => self.names.observe(call)?,
            Kind::Prepare => _ = self.prepared.insert(call.number(Role::Executor)?, call.open.id),
            Kind::SetDevice
            | Kind::CreateContext
            | Kind::SetContext
            | Kind::PushContext
            | Kind::PopContext => self.devices.observe(call)?,
            Kind::Create | Kind::Destroy | Kind::EndCapture => {
                self.resources.observe(call);
                match (api.kind, api.subject.as_str()) {
                    (Kind::Create, "stream") => self.devices.stream_created(call)?,
                    (Kind::Destroy, "stream") => {
                        self.devices.stream_destroyed(call.number(Role::Stream)?)
                    }
                    (Kind::Create, "queue") => self.dispatches.created(call.number(Role::Handle)?),
                    (_, "graph") => self.graphs.observe(call)?,
                    _ => {}
                }
            }
            Kind::BeginCapture | Kind::RecordEvent | Kind::WaitEvent => {
                self.graphs.observe(call)?
            }
            Kind::Join | Kind::Query | Kind::Leave => self.collectives.observe(call)?,
            Kind::Mark | Kind::RangeStart | Kind::RangeEnd => {
                sink.record(self.markers.observe(call, self.info.pid)?)
            }
            Kind::Heap => self.heaps.observe(call, self.info.rank)?,
            Kind::Profiler | Kind::Records => {
                self.profiling.observe(call, self.names.caller(call));
                if self.profiling.is_pressed(shared.hold_limit) {
                    self.join_profiler_records(shared, sink);
                }
            }
        }
        None
    }

    fn change_memory(&mut self, call: Call, shared: &Shared) -> Option<Memory> {
        let (api, key) = (call.api(), block_key(call));
        // Freeing null is a way to start the runtime, and an empty allocation may give null.
        if key == Some(BlockKey::Address(0)) {
            return None;
        }
        let location = call.enumerated(Role::Location);
        let on_host = location.and_then(|(names, value)| names.on_device(value)) == Some(false);
        let kind = if on_host { MemoryKind::Host } else { api.memory.unwrap_or_default() };
        let device =
            self.devices.of(call).filter(|_| !matches!(kind, MemoryKind::Host | MemoryKind::Pool));
        let mut block = Block { kind, device, bytes: None, origin: Default::default() };
        let (operation, time_ns) = if api.kind == Kind::Allocate {
            let exported = || shared.exported_bytes.get(&call.number(Role::Shareable)?).copied();
            block.bytes = work::extent(call).or_else(exported);
            let (library, stacks) = (self.names.caller(call), self.callers.stacks(call.stacks()));
            block.origin = self.allocations.origin(call, kind, library, stacks);
            if let Some(old) = self.ledger.allocate(key, block) {
                self.allocations.change(old, false, call.start_ns());
            }
            ("allocate", call.end_ns()?)
        } else {
            block = self.ledger.end_free(call.open.id, block);
            ("free", call.start_ns())
        };
        if self.ledger.evictions() == 0 {
            self.allocations.change(block, api.kind == Kind::Allocate, time_ns);
        }
        Some(Memory {
            operation,
            kind: block.kind,
            address: call.number(Role::Address).or(call.number(Role::Handle)).map(Handle),
            bytes: block.bytes,
            device: block.device.map(|device| device.index),
            stream: call.handle(Role::Stream),
            time_ns,
        })
    }

    fn kernel_name(&mut self, call: Call) -> Arc<str> {
        if call.api().kind == Kind::Operator {
            return call.api().name.clone();
        }
        let name = call.number(Role::Function).and_then(|function| self.names.function(function));
        name.or_else(|| call.open.inner_name.clone()).unwrap_or_else(|| self.names.unnamed(call))
    }

    /// Gives out work that was put on a stream, or holds it while a profiler's times may come.
    fn enqueue(
        &mut self,
        call: Call,
        work: &mut Option<Activity>,
        shared: &Shared,
        sink: &mut dyn Sink,
    ) {
        let may_get_times =
            self.info.may_be_profiled || self.dispatches.copies.awaits(call.open.id);
        if !may_get_times && !sink.wants_work() {
            return work.iter_mut().for_each(|activity| self.work.add(activity, 1));
        }
        let record = work.take().map(|mut activity| {
            if let Some(execution) = activity.execution_mut() {
                execution.device = self.devices.of(call).map(|device| device.index);
                execution.stream = call.handle(Role::Stream);
                (execution.start_ns, execution.end_ns) = (Some(call.start_ns()), call.end_ns());
            }
            call.caused(self.info.pid, activity)
        });
        if record.is_some() && self.dispatches.copies.awaits(call.open.id) {
            return self.hold_copy(call.open.id, record, sink);
        }
        let mut finished = finisher(&mut self.work, sink);
        if !self.info.may_be_profiled {
            return record.map_or((), |record| finished(record, 1));
        }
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
            record: record.map(Box::new),
        };
        self.profiling.hold(held, shared.hold_limit, &mut finished);
    }

    pub fn join_profiler_records(&mut self, shared: &Shared, sink: &mut dyn Sink) {
        let wants_raw = sink.wants_calls();
        let finished = &mut finisher(&mut self.work, sink);
        self.profiling.join_waiting(self.info.pid, &shared.clocks, wants_raw, finished);
    }

    /// Gives out all the work that was held back.
    pub fn flush(&mut self, shared: &Shared, sink: &mut dyn Sink) {
        self.settle_dispatches(u64::MAX, sink);
        self.join_profiler_records(shared, sink);
        self.profiling.release_down_to(0, &mut finisher(&mut self.work, sink));
    }

    /// The process, or the trace, has ended.
    pub fn close(&mut self, shared: &mut Shared, sink: &mut dyn Sink) {
        if self.exec_ns.take().is_some() {
            self.begin_new_program(shared, sink);
        }
        let open = self.end_open_calls(shared, sink);
        self.in_flight.extend(open.iter().rev().filter_map(in_flight));
        self.ledger.forget_blocks();
        self.names = Names::default();
    }

    fn end_open_calls(&mut self, shared: &mut Shared, sink: &mut dyn Sink) -> Vec<OpenCall> {
        let open = self.open.take_all();
        for open in &open {
            shared.is_ending = open.awaits_return();
            self.end(Call { open, exit: None }, shared, sink);
        }
        shared.is_ending = false;
        self.markers.take_open().into_iter().for_each(|record| sink.record(record));
        self.close_dispatches(sink);
        self.flush(shared, sink);
        open
    }

    fn begin_new_program(&mut self, shared: &mut Shared, sink: &mut dyn Sink) {
        self.end_open_calls(shared, sink);
        self.ledger.free_everything();
        self.allocations.free_everything();
        self.devices = Devices::default();
        self.devices.from_outside = self.info.inferred_device;
    }

    pub fn tally_of(&mut self, api: Arc<Api>) -> usize {
        self.apis.push(ApiTally::new(api));
        self.apis.len() - 1
    }

    pub fn evictions(&self) -> u64 {
        [
            self.devices.evictions(),
            self.ledger.evictions(),
            self.allocations.evictions(),
            self.callers.evictions(),
            self.graphs.evictions(),
            self.resources.evictions(),
            self.collectives.evictions(),
            self.heaps.evictions(),
            self.names.evictions(),
            self.work.evictions(),
            self.prepared.evictions,
            self.dispatches.evictions(),
            self.markers.evictions(),
        ]
        .iter()
        .sum()
    }
}

pub fn in_flight(open: &OpenCall) -> Option<InFlightRow> {
    let (tid, start_ns) = (open.entry.tid, open.entry.time_ns);
    open.awaits_return().then(|| InFlightRow { tid, name: open.api.name.clone(), start_ns })
}

fn finisher(totals: &mut WorkTotals, sink: &mut dyn Sink) -> impl FnMut(Record, u64) {
    |mut record, executions| {
        totals.add(&mut record.activity, executions);
        sink.record(record);
    }
}

fn block_key(call: Call) -> Option<BlockKey> {
    let api = call.api();
    if api.has(Role::Key) {
        call.number(Role::Key).map(BlockKey::Named)
    } else if api.has(Role::Handle) {
        call.number(Role::Handle).map(BlockKey::Handle)
    } else if api.memory == Some(MemoryKind::Reserved) {
        call.number(Role::Address).map(BlockKey::Reservation)
    } else {
        call.number(Role::Address).map(BlockKey::Address)
    }
}
