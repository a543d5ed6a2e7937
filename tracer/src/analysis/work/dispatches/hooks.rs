//! Where a process's calls meet its dispatches.

use std::sync::OnceLock;

use super::{CLAIM_NS, Cause, Dispatches, OpenCause, UNKNOWN_RUNTIME};
use crate::accelerators::amd::LAUNCHER_DOMAIN;
use crate::analysis::analyzer::Context;
use crate::analysis::process::Process;
use crate::catalog::call::Call;
use crate::catalog::{Api, Kind, Resource, Role, Step};
use crate::model::event::ProbeEvent;
use crate::model::record::Record;

impl Dispatches {
    /// Any call of the launcher may ring a doorbell, and not only a launch.
    pub fn follows(api: &Api) -> bool {
        &*api.domain == LAUNCHER_DOMAIN
            || api.kind == Kind::Report
            || api.resource == Some(Resource::Queue)
    }

    /// The call that a dispatch on this thread would belong to.
    fn open_cause(&mut self, process: &Process, tid: u32) -> Option<&mut OpenCause> {
        let launcher = process.calls_on(tid).find(|call| &*call.api().domain == LAUNCHER_DOMAIN);
        let doorbell =
            || process.innermost_call(tid).filter(|call| call.api().kind == Kind::Doorbell);
        let call = launcher.or_else(doorbell)?;
        Some(self.open.entry(call.open.id).or_insert_with(|| {
            let cause = Cause {
                id: call.open.id,
                tid,
                start_ns: call.start_ns(),
                end_ns: OnceLock::new(),
                stream: call.handle(Role::Stream),
                device: process.device_of(call),
                name: process.names.function_of(call),
            };
            OpenCause { cause: cause.into(), has_rung: false, finished: Vec::new() }
        }))
    }

    pub fn doorbell_entered(&mut self, doorbell: Call, process: &Process) {
        let Some(open) = self.open_cause(process, doorbell.tid()) else { return };
        let cause = open.cause.clone();
        let has_rung = self.store(&doorbell.open.entry, &cause, process.info.attached_late);
        if let Some(open) = self.open.get_mut(&cause.id) {
            open.has_rung |= has_rung;
        }
    }

    pub fn helper_reported(&mut self, api: &Api, event: &ProbeEvent, context: &Context) {
        let Some(step) = api.step else { return };
        match (step, event.words()) {
            (Step::State, &[state, queues]) => {
                self.is_runtime_unknown = state == UNKNOWN_RUNTIME;
                self.has_wrapped |= queues > 0;
            }
            (Step::Dispatch, _) => {
                let nested_in = self.open_cause(context.process, event.tid).map(|open| {
                    open.has_rung = true;
                    open.cause.clone()
                });
                self.submitted(event, nested_in);
            }
            (Step::Copy, &[token, src, dst]) => {
                let mut calls = context.process.calls_on(event.tid);
                if let Some(copy) =
                    calls.find(|call| call.api().kind == Kind::Copy && !call.open.covered)
                {
                    let devices = [src, dst].map(|device| u32::try_from(device as i32).ok());
                    self.copies.began(copy.open.id, token, devices);
                }
            }
            (Step::Done, &[token, start_ns, end_ns]) => {
                // These times are in the event's words, which a merge does not move to its clock.
                let shifted =
                    |ns: u64| ns.saturating_add_signed(context.trace.source.clock.shift_ns);
                let times =
                    (1..=end_ns).contains(&start_ns).then(|| (shifted(start_ns), shifted(end_ns)));
                self.completed(token, times, event.time_ns);
                self.finished_copies.extend(self.copies.completed(token, times));
            }
            (Step::Counter, _) => self.add_counter(event),
            (Step::ThreadTrace, _) => self.add_thread_trace(event),
            (Step::Notice, _) => self.add_notice(event),
            _ => {}
        }
    }

    /// Says whether the call is a launch that its dispatch stands for.
    #[inline]
    pub fn call_ended(&mut self, call: Call, process: &Process) -> bool {
        let id = call.open.id;
        if self.copies.awaits(id) && (call.open.captured || !call.succeeded()) {
            self.copies.forget(id);
        }
        let is_launch = call.api().rings_doorbell && !call.open.captured && !call.open.covered;
        let open = if self.open.is_empty() { None } else { self.open.remove(&id) };
        // Without a store of its own, a launch was left to one of the runtime's threads.
        let Some(open) = open else { return is_launch && process.info.reads_dispatches };
        let _ = open.cause.end_ns.set(call.end_ns());
        self.ready.extend(open.finished);
        // An intercepting tool wraps every queue, so none would have been seen.
        let is_hidden = is_launch && !open.has_rung && call.succeeded();
        let is_explained = self.row.queues > 0 || self.row.failed_reads > 0;
        self.row.hidden += u64::from(is_hidden && !is_explained);
        is_launch && open.has_rung
    }

    pub fn hold_copy(&mut self, call: u64, record: Record) {
        self.finished_copies.extend(self.copies.hold(call, record));
    }

    /// Stops waiting for the rings that should have come by now.
    pub fn settle_at(&mut self, now_ns: u64) {
        self.settle(now_ns.saturating_sub(CLAIM_NS));
    }

    pub fn has_finished_work(&self) -> bool {
        !self.ready.is_empty() || !self.finished_copies.is_empty()
    }

    pub fn take_finished(&mut self, pid: u32) -> impl Iterator<Item = Record> {
        let kernels = self.ready.drain(..).map(move |pending| pending.into_record(pid));
        kernels.chain(self.finished_copies.drain(..))
    }
}
