//! Where a process's calls meet its dispatches.

use std::sync::OnceLock;

use super::{CLAIM_NS, Cause, OpenCause, UNKNOWN_RUNTIME};
use crate::analysis::Sink;
use crate::analysis::process::Process;
use crate::catalog::call::Call;
use crate::catalog::{Kind, Role};
use crate::model::event::ProbeEvent;
use crate::model::record::Record;

/// The domain whose calls are what a program sees of a dispatch.
const LAUNCHER: &str = "hip";

impl Process {
    /// The call that a dispatch on this thread would belong to.
    fn open_cause(&mut self, tid: u32) -> Option<&mut OpenCause> {
        let calls = &*self.open.on_thread(tid);
        let launcher = calls.iter().find(|open| &*open.api.domain == LAUNCHER);
        let open = launcher.or(calls.last().filter(|open| open.api.kind == Kind::Doorbell))?;
        let call = Call { open, exit: None };
        Some(self.dispatches.open.entry(open.id).or_insert_with(|| {
            let cause = Cause {
                id: open.id,
                tid,
                start_ns: call.start_ns(),
                end_ns: OnceLock::new(),
                stream: call.handle(Role::Stream),
                device: self.devices.of(call).map(|device| device.index),
                name: call.number(Role::Function).and_then(|it| self.names.function(it)),
            };
            OpenCause { cause: cause.into(), has_rung: false, finished: Vec::new() }
        }))
    }

    /// The entry of a store to a signal, which is the innermost open call.
    pub fn take_store(&mut self, entry: &ProbeEvent, sink: &mut dyn Sink) {
        let Some(cause) = self.open_cause(entry.tid).map(|it| it.cause.clone()) else { return };
        let has_rung = self.dispatches.store(entry, &cause, self.info.attached_late);
        if let Some(open) = self.dispatches.open.get_mut(&cause.id) {
            open.has_rung |= has_rung;
        }
        self.give_out(None, sink);
    }

    pub fn take_report(&mut self, tally: usize, event: &ProbeEvent, sink: &mut dyn Sink) {
        let (api, mut copy) = (self.apis[tally].api.clone(), None);
        match (api.subject.as_str(), event.words()) {
            ("state", &[state, queues]) => {
                self.dispatches.is_runtime_unknown = state == UNKNOWN_RUNTIME;
                self.dispatches.has_wrapped |= queues > 0;
            }
            ("dispatch", _) => {
                let nested_in = self.open_cause(event.tid).map(|open| {
                    open.has_rung = true;
                    open.cause.clone()
                });
                self.dispatches.submitted(event, nested_in);
            }
            ("copy", &[token, src, dst]) => {
                let calls = self.open.on_thread(event.tid);
                if let Some(open) = calls.iter().find(|it| it.api.kind == Kind::Copy && !it.covered)
                {
                    let ends = [src, dst].map(|device| u32::try_from(device as i32).ok());
                    self.dispatches.copies.began(open.id, token, ends);
                }
            }
            ("done", &[token, start_ns, end_ns]) => {
                let times = (1..=end_ns).contains(&start_ns).then_some((start_ns, end_ns));
                self.dispatches.completed(token, times, event.time_ns);
                copy = self.dispatches.copies.completed(token, times);
            }
            ("counter", _) => _ = self.dispatches.add_counter(event),
            ("thread_trace", _) => _ = self.dispatches.add_thread_trace(event),
            ("notice", _) => _ = self.dispatches.add_notice(event),
            _ => {}
        }
        self.give_out(copy, sink);
    }

    /// Any call has ended. Says whether it is a launch that its dispatch stands for.
    pub fn end_cause(&mut self, call: Call, sink: &mut dyn Sink) -> bool {
        let (dispatches, id) = (&mut self.dispatches, call.open.id);
        if dispatches.copies.awaits(id) && (call.open.captured || !call.succeeded()) {
            dispatches.copies.forget(id);
        }
        let is_launch = call.api().rings_doorbell && !call.open.captured && !call.open.covered;
        let open = (!dispatches.open.is_empty()).then(|| dispatches.open.remove(&id)).flatten();
        // Without a store of its own, a launch was left to one of the runtime's threads.
        let Some(open) = open else { return is_launch && self.info.reads_dispatches };
        let _ = open.cause.end_ns.set(call.end_ns());
        dispatches.ready.extend(open.finished);
        // An intercepting tool wraps every queue, so none would have been seen.
        let is_hidden = is_launch && !open.has_rung && call.succeeded();
        let is_explained = dispatches.row.queues > 0 || dispatches.row.failed_reads > 0;
        dispatches.row.hidden += u64::from(is_hidden && !is_explained);
        self.give_out(None, sink);
        is_launch && open.has_rung
    }

    pub fn hold_copy(&mut self, call: u64, record: Option<Record>, sink: &mut dyn Sink) {
        let copy = self.dispatches.copies.hold(call, record);
        self.give_out(copy, sink);
    }

    pub fn settle_dispatches(&mut self, now_ns: u64, sink: &mut dyn Sink) {
        self.dispatches.settle(now_ns.saturating_sub(CLAIM_NS));
        self.give_out(None, sink);
    }

    pub fn close_dispatches(&mut self, sink: &mut dyn Sink) {
        self.dispatches.close();
        let copies = self.dispatches.copies.take_all();
        self.give_out(copies, sink);
    }

    fn give_out(&mut self, copies: impl IntoIterator<Item = Record>, sink: &mut dyn Sink) {
        let kernels = self.dispatches.ready.drain(..).map(|it| it.into_record(self.info.pid));
        for mut record in kernels.chain(copies) {
            self.work.add(&mut record.activity, 1);
            sink.record(record);
        }
    }
}
