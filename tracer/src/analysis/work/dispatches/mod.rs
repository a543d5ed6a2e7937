//! AMD's kernel dispatches: decoded at a doorbell or reported by the helper, and tied to calls.

mod copies;
mod hooks;
mod measurements;
mod queue;
mod report;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use copies::TimedCopies;
use measurements::Measurements;
use npu_trace_common::doorbell;
use queue::Queue;
use rustc_hash::FxHashMap;

use crate::accelerators::amd::aql::Packet;
use crate::base::bounded::Bounded;
use crate::base::text::demangle;
use crate::model::event::ProbeEvent;
use crate::model::gpu_kernel::GpuKernel;
use crate::model::record::{Activity, Dispatch, Handle, Kernel, Record};
use crate::model::summary::DispatchRow;

/// How long a packet that another ring announced waits for a ring of its own.
const CLAIM_NS: u64 = 500_000_000;
/// Of one call. Further dispatches are given out without the call's end.
const MAX_AWAITING_END: usize = 1 << 16;
/// Dispatches beyond this many are given out without their device times.
const MAX_RUNNING: usize = 1 << 18;
/// The helper's state when it has left the runtime alone.
const UNKNOWN_RUNTIME: u64 = 2;

/// The call that rang a doorbell.
struct Cause {
    id: u64,
    tid: u32,
    start_ns: u64,
    end_ns: OnceLock<Option<u64>>,
    stream: Option<Handle>,
    device: Option<u32>,
    /// What a launch calls its kernel.
    name: Option<Arc<str>>,
}

struct OpenCause {
    cause: Arc<Cause>,
    /// One of its stores was to a queue that we can see into.
    has_rung: bool,
    finished: Vec<Pending>,
}

/// A dispatch that has not been given out yet.
struct Pending {
    kernel: Kernel,
    cause: Option<Arc<Cause>>,
    /// The doorbell and index of a reported dispatch whose own ring has not been seen.
    awaits_ring: Option<(u64, u64)>,
}

#[derive(Default)]
pub struct Dispatches {
    row: DispatchRow,
    stores: u64,
    extended: u64,
    is_runtime_unknown: bool,
    has_wrapped: bool,
    kernels: Bounded<u64, GpuKernel>,
    /// By doorbell.
    queues: Bounded<u64, Queue, 1024>,
    /// Queues whose creation was seen, so that all their packets belong to the trace.
    new_queues: Bounded<u64, ()>,
    open: FxHashMap<u64, OpenCause>,
    /// By the helper's token, until it reports their end.
    running: Bounded<u64, Pending, MAX_RUNNING>,
    pub copies: TimedCopies,
    measurements: Measurements,
    ready: Vec<Pending>,
    finished_copies: Vec<Record>,
}

impl Dispatches {
    pub fn name_kernel(&mut self, address: u64, kernel: Option<&GpuKernel>) {
        match kernel {
            Some(kernel) => self
                .kernels
                .insert(address, GpuKernel { name: demangle(&kernel.name), ..kernel.clone() }),
            None => self.kernels.remove(&address),
        };
    }

    pub fn created(&mut self, queue: u64) {
        if self.new_queues.len() < 4096 {
            self.new_queues.insert(queue, ());
        }
    }

    fn kernel(&self, packet: Packet, queue: u64, queue_index: u64) -> Kernel {
        let address = packet.kernel_object();
        let known = self.kernels.get(&address);
        let registers = known.and_then(|kernel| kernel.registers);
        let dispatch = Dispatch {
            queue,
            queue_index,
            kernel_object: Some(Handle(address)),
            scratch_bytes: packet.scratch_bytes(),
            arch_vgprs: registers.map(|used| used.arch_vgprs),
            agprs: registers.map(|used| used.agprs),
            sgprs: registers.map(|used| used.sgprs),
            wave_size: registers.map(|used| used.wave_size),
            target: known.and_then(|kernel| kernel.target.clone()),
            ..Default::default()
        };
        let mut kernel = Kernel {
            name: known.map(|kernel| kernel.name.clone()).unwrap_or_default(),
            shared_bytes: Some(packet.shared_bytes()),
            dispatch: Some(dispatch.into()),
            ..Default::default()
        };
        kernel.set_work_items(packet.work_items(), packet.workgroup());
        kernel
    }

    /// Takes a queue out of the table, or makes it if the doorbell has gone to a new one.
    fn take_queue(&mut self, doorbell: u64, id: u64, first: u64) -> Queue {
        match self.queues.remove(&doorbell) {
            Some(queue) if queue.id == id => return queue,
            Some(mut old) => {
                old.take_unclaimed(u64::MAX).into_iter().for_each(|pending| self.finish(pending))
            }
            None => {}
        }
        self.row.queues += 1;
        Queue::new(id, first)
    }

    /// A store to a signal. Says whether its dispatches, if any, are counted here.
    fn store(&mut self, event: &ProbeEvent, cause: &Arc<Cause>, is_late: bool) -> bool {
        self.stores += 1;
        let [signal, rung, ..] = event.words;
        match event.words().get(doorbell::OUTCOME).copied() {
            Some(doorbell::READ) => return self.decode(event, cause, is_late),
            Some(doorbell::OTHER_SIGNAL) => {}
            _ => self.row.failed_reads += 1,
        }
        self.ring_wrapped(signal, rung, cause, event.time_ns)
    }

    /// The runtime takes every packet that is written, so a report may come before its ring.
    /// Says whether the signal is the doorbell of a queue that the helper has wrapped.
    fn ring_wrapped(&mut self, signal: u64, rung: u64, cause: &Arc<Cause>, now_ns: u64) -> bool {
        let Some(queue) = self.queues.get_mut(&signal).filter(|queue| queue.is_wrapped) else {
            return false;
        };
        let announced = queue.remember_ring(rung, cause);
        for (_, token) in queue.borrowed.range(announced.clone()) {
            if let Some(pending) = self.running.get_mut(token) {
                pending.cause.get_or_insert_with(|| cause.clone());
            }
        }
        for (_, (since_ns, pending)) in queue.unclaimed.range_mut(announced) {
            *since_ns = now_ns;
            pending.cause.get_or_insert_with(|| cause.clone());
        }
        if let Some(pending) =
            queue.borrowed.remove(&rung).and_then(|token| self.running.get_mut(&token))
        {
            pending.cause = Some(cause.clone());
            pending.awaits_ring = None;
        }
        if let Some((_, pending)) = queue.unclaimed.remove(&rung) {
            self.finish(Pending { cause: Some(cause.clone()), ..pending });
        }
        true
    }

    fn decode(&mut self, event: &ProbeEvent, cause: &Arc<Cause>, is_late: bool) -> bool {
        let [signal, rung, ..] = event.words;
        let id = event.words[doorbell::QUEUE_ID];
        // What an older queue holds at its first ring may have been announced before the trace.
        let is_new = self.new_queues.remove(&event.words[doorbell::QUEUE]).is_some();
        let first = if is_new {
            0
        } else if is_late {
            rung
        } else {
            event.words[doorbell::FIRST]
        };
        let mut queue = self.take_queue(signal, id, first);
        let mut was_read = false;
        let mut is_counted = true;
        self.row.gaps = self.row.gaps.saturating_add(queue.advance_to(rung));
        if let Some((_, mut pending)) = queue.unclaimed.remove(&rung) {
            pending.cause = Some(cause.clone());
            self.finish(pending);
        }
        for (index, packet) in Packet::announced(event) {
            was_read |= index == rung;
            // The device took this ring's own packet on another thread's ring, and left its body.
            let was_dispatch = packet.is_invalid()
                && index == rung
                && self.kernels.contains_key(&packet.kernel_object());
            if (packet.is_invalid() && !was_dispatch) || !queue.unseen.remove(&index) {
                continue;
            }
            self.row.gaps = self.row.gaps.saturating_sub(1);
            if packet.is_extended_dispatch() {
                self.extended += 1;
                is_counted = false;
            } else if packet.is_dispatch() || was_dispatch {
                self.row.decoded += 1;
                let kernel = self.kernel(packet, id, index);
                let pending = Pending { kernel, cause: Some(cause.clone()), awaits_ring: None };
                if index == rung || queue.unclaimed.len() >= queue::MAX_ENTRIES {
                    self.finish(pending);
                } else {
                    queue.unclaimed.insert(index, (event.time_ns, pending));
                }
            }
        }
        self.row.failed_reads += u64::from(!was_read);
        self.queues.insert(signal, queue);
        was_read && is_counted
    }

    /// The helper has put a dispatch on the hardware's queue. `nested_in` is the call around that.
    fn submitted(&mut self, event: &ProbeEvent, nested_in: Option<Arc<Cause>>) {
        let (&[token, signal, index, id, device, _], Some(packet)) =
            (event.words(), Packet::reported(event))
        else {
            self.row.failed_reads += 1;
            return;
        };
        let mut kernel = self.kernel(packet, id, index);
        kernel.execution.device = u32::try_from(device as i32).ok();
        let mut queue = self.take_queue(signal, id, index);
        let (cause, is_own) = queue.ring_of(index, nested_in.is_some()).unzip();
        let awaits_ring = (is_own != Some(true) && self.stores > 0).then_some((signal, index));
        if awaits_ring.is_some() {
            queue.borrow(index, token);
        }
        queue.is_wrapped = true;
        self.has_wrapped = true;
        self.queues.insert(signal, queue);
        self.row.from_helper += 1;
        let pending = Pending { kernel, cause: cause.or(nested_in), awaits_ring };
        if token == 0 || self.running.len() >= MAX_RUNNING {
            self.finish(pending);
        } else if let Some(stale) = self.running.insert(token, pending) {
            self.finish(stale);
        }
    }

    fn completed(&mut self, token: u64, times: Option<(u64, u64)>, now_ns: u64) {
        if let Some(mut pending) = self.running.remove(&token) {
            let execution = &mut pending.kernel.execution;
            (execution.device_start_ns, execution.device_end_ns) = times.unzip();
            self.row.timed += u64::from(times.is_some());
            if let Some((signal, index)) = pending.awaits_ring
                && let Some(queue) = self.queues.get_mut(&signal)
                && queue.borrowed.get(&index) == Some(&token)
                && queue.unclaimed.len() < queue::MAX_ENTRIES
                && !queue.unclaimed.contains_key(&index)
            {
                queue.borrowed.remove(&index);
                // One without any cause waits for a ring however long that takes.
                let since_ns = if pending.cause.is_some() { now_ns } else { u64::MAX };
                queue.unclaimed.insert(index, (since_ns, pending));
                return;
            }
            self.finish(pending);
        }
    }

    /// Nothing is left to wait for but the end of its call.
    fn finish(&mut self, pending: Pending) {
        let open = pending.cause.as_ref().and_then(|cause| self.open.get_mut(&cause.id));
        match open.filter(|open| open.finished.len() < MAX_AWAITING_END) {
            Some(open) => open.finished.push(pending),
            None => self.ready.push(pending),
        }
    }

    fn settle(&mut self, before_ns: u64) {
        let mut due = Vec::new();
        self.queues.retain(|_, queue| {
            due.extend(queue.take_unclaimed(before_ns));
            true
        });
        due.into_iter().for_each(|pending| self.finish(pending));
    }

    /// The program has ended, and its addresses mean nothing any more.
    pub fn close(&mut self) {
        let mut tokens = Vec::from_iter(self.running.keys().copied());
        tokens.sort_unstable();
        tokens.into_iter().for_each(|token| self.completed(token, None, 0));
        self.settle(u64::MAX);
        self.queues.clear();
        self.new_queues.clear();
        self.finished_copies.extend(self.copies.take_all());
    }

    pub fn evictions(&self) -> u64 {
        self.kernels.evictions
            + self.queues.evictions
            + self.copies.evictions()
            + self.measurements.evictions()
    }
}

impl Pending {
    fn into_record(self, pid: u32) -> Record {
        let Self { mut kernel, cause, .. } = self;
        if let Some(cause) = &cause {
            let execution = &mut kernel.execution;
            execution.stream = cause.stream;
            execution.device = execution.device.or(cause.device);
            execution.start_ns = Some(cause.start_ns);
            execution.end_ns = cause.end_ns.get().copied().flatten();
        }
        if kernel.name.is_empty() {
            let address = || Some(kernel.dispatch.as_ref()?.kernel_object?.to_string().into());
            let launched = cause.as_ref().and_then(|cause| cause.name.clone());
            kernel.name = launched.or_else(address).unwrap_or_default();
        }
        let (tid, correlation_id) = cause.map(|cause| (cause.tid, cause.id)).unzip();
        Record { activity: Activity::Kernel(kernel), pid, tid, correlation_id }
    }
}
