//! Wraps queues, and rewrites their dispatches.
//!
//! A queue's running dispatches form a list, and only the oldest has a completion handler: the
//! runtime's thread takes time in proportion to the number of handlers whenever it wakes.

use core::sync::atomic::Ordering::Relaxed;

use crate::guard::Guard;
use crate::packet::{Batch, Packet};
use crate::runtime::{ERROR, Runtime, SUCCESS, Status};
use crate::state::{Link, STATE, Slot, State};
use crate::{WRAPPED_QUEUES, measure, report};

/// `hsa_queue_t`.
#[repr(C)]
pub struct Queue {
    kind_and_features: u64,
    base: u64,
    doorbell: u64,
    size: u32,
    id: u64,
}

const COOPERATIVE: u32 = 2;

type Writer = extern "C" fn(*const Packet, u64);
pub type Interceptor = extern "C" fn(*const Packet, u64, u64, usize, Writer);

#[derive(Clone, Copy)]
pub struct Wrapped {
    /// The queue's address, and zero once it is destroyed.
    handle: usize,
    agent: u64,
    doorbell: u64,
    id: u64,
    device: i32,
    guard: Guard,
    oldest: Link,
    newest: Link,
    /// A handler waits for the oldest. Until it has run, this place cannot go to another queue.
    is_watched: bool,
}

impl Wrapped {
    pub fn clear(&mut self) {
        (self.handle, self.oldest, self.is_watched) = (0, 0, false);
    }
}

#[allow(clippy::too_many_arguments, reason = "it stands for hsa_queue_create")]
pub extern "C" fn create(
    agent: u64,
    size: u32,
    kind: u32,
    callback: usize,
    data: usize,
    private_bytes: u32,
    group_bytes: u32,
    output: *mut *const Queue,
) -> Status {
    let Some(runtime) = Runtime::saved() else { return ERROR };
    let device = runtime.device_of(agent);
    // The cooperative queue is the runtime's own, and shared.
    if device >= 0 && kind != COOPERATIVE && !output.is_null() && Runtime::get().is_some() {
        let intercept = runtime.create_intercept;
        if intercept(agent, size, kind, callback, data, private_bytes, group_bytes, output)
            == SUCCESS
        {
            // SAFETY: the call has put the address of a new queue there.
            let queue = unsafe { &**output };
            if wrap(runtime, queue, agent, device).is_some() {
                WRAPPED_QUEUES.fetch_add(1, Relaxed);
                crate::report_state();
                return SUCCESS;
            }
            destroy(queue);
        }
    }
    (runtime.create_queue)(agent, size, kind, callback, data, private_bytes, group_bytes, output)
}

fn wrap(runtime: &Runtime, queue: &Queue, agent: u64, device: i32) -> Option<()> {
    let position = STATE.with(|state| {
        let is_free = |(_, it): &(usize, &mut Wrapped)| it.handle == 0 && !it.is_watched;
        let (position, place) = state.queues.iter_mut().enumerate().find(is_free)?;
        *place = Wrapped {
            handle: &raw const *queue as usize,
            agent,
            doorbell: queue.doorbell,
            id: queue.id,
            device,
            guard: Guard::new(runtime, queue.size)?,
            oldest: 0,
            newest: 0,
            is_watched: false,
        };
        Some(position)
    })?;
    let is_ready = (runtime.profile_queue)(queue, 1) == SUCCESS
        && (runtime.add_interceptor)(queue, intercept, position) == SUCCESS;
    is_ready.then(|| _ = measure::open_queue(runtime, position, agent, device))
}

pub extern "C" fn destroy(queue: *const Queue) -> Status {
    let Some(runtime) = Runtime::saved() else { return ERROR };
    if !crate::is_owner() {
        return (runtime.destroy_queue)(queue);
    }
    let find = |state: &mut State| {
        let position = state.queues.iter().position(|it| it.handle == queue as usize)?;
        // Its signals stay taken until the handler has seen the one that it waits for.
        state.report_finished(runtime);
        let wrapped = state.queues.get_mut(position).filter(|it| it.handle != 0)?;
        // No new queue can have this address, and none gets the place yet.
        wrapped.handle = usize::MAX;
        Some((position, wrapped.guard.signal))
    };
    measure::hand_over(runtime);
    let found = if queue.is_null() { None } else { STATE.with(find) };
    let status = (runtime.destroy_queue)(queue);
    if let Some((position, guard_signal)) = found {
        measure::close_queue(runtime, position);
        STATE.with(|state| state.queues.get_mut(position).map(|it| it.handle = 0));
        if guard_signal != 0 {
            (runtime.destroy_signal)(guard_signal);
        }
    }
    status
}

/// The runtime runs this for one queue at a time, usually inside the store to its doorbell.
extern "C" fn intercept(
    packets: *const Packet,
    count: u64,
    first: u64,
    position: usize,
    write: Writer,
) {
    let is_traced = report::is_traced();
    let Some(runtime) = Runtime::get().filter(|it| is_traced || it.needs_guard) else {
        return write(packets, count);
    };
    for offset in 0..count {
        // SAFETY: the runtime passes `count` packets.
        let packet = unsafe { packets.add(offset as usize).read_unaligned() };
        // Before ROCm 6.0 the writer may be called only once for a packet.
        let (mut batch, index) = (Batch::EMPTY, first.wrapping_add(offset));
        if !is_traced || !packet.is_dispatch() {
            batch.push(packet);
        } else if measure::surround(runtime, position, index, &packet, &mut batch).is_none() {
            let signal = time(runtime, position, index, &packet);
            batch.push(signal.map_or(packet, |signal| packet.with(0, signal)));
            if signal.is_some() && packet.signal != 0 {
                batch.push(packet.completion());
            }
        }
        let count = |state: &mut State| {
            let guard = &mut state.queues.get_mut(position)?.guard;
            Some((guard.count(batch.length), *guard))
        };
        if let Some((is_due, guard)) = runtime.needs_guard.then(|| STATE.with(count)).flatten() {
            if is_due {
                batch.push(Packet::barrier(0, guard.signal));
            }
            guard.wait_for_room(runtime);
        }
        write(batch.packets.as_ptr(), batch.length);
    }
}

/// Reports a dispatch, and gives the slot with the signal that it should have.
pub fn announce(
    state: &mut State,
    runtime: &Runtime,
    position: usize,
    index: u64,
    packet: &Packet,
) -> Option<(Link, Slot)> {
    let queue = *state.queues.get(position)?;
    let taken = state.take(runtime, queue.agent, 0);
    let token = taken.map_or(0, |(_, slot)| slot.token);
    report::npu_trace_hsa_dispatch(token, queue.doorbell, index, queue.id, queue.device, packet);
    taken
}

/// Gives the signal that a dispatch should have. Without one it has no times.
fn time(runtime: &Runtime, position: usize, index: u64, packet: &Packet) -> Option<u64> {
    let (signal, to_watch) = STATE.with(|state| {
        let (link, slot) = announce(state, runtime, position, index, packet)?;
        let queue = *state.queues.get(position)?;
        if let Some(newest) = state.slot(queue.newest).filter(|_| queue.oldest != 0) {
            newest.next = link;
        }
        let queue = state.queues.get_mut(position)?;
        (queue.oldest, queue.newest) = (if queue.oldest == 0 { link } else { queue.oldest }, link);
        Some((slot.signal, start_watching(state, position)))
    })?;
    watch(runtime, position, to_watch);
    Some(signal)
}

/// Gives the signal that needs a handler now.
fn start_watching(state: &mut State, position: usize) -> Option<u64> {
    let oldest = state.queues.get(position).filter(|queue| !queue.is_watched)?.oldest;
    let signal = state.slot(oldest)?.signal;
    state.queues.get_mut(position)?.is_watched = true;
    Some(signal)
}

/// If this fails, the queue's next dispatch tries again.
fn watch(runtime: &Runtime, position: usize, signal: Option<u64>) {
    if signal.is_some_and(|signal| !runtime.watch(signal, on_finished, position)) {
        STATE.with(|state| state.queues.get_mut(position).map(|queue| queue.is_watched = false));
    }
}

extern "C" fn on_finished(_value: i64, position: usize) -> bool {
    if let Some(runtime) = Runtime::get() {
        let to_watch = STATE.with(|state| {
            state.queues.get_mut(position)?.is_watched = false;
            collect(state, runtime, position);
            start_watching(state, position)
        });
        watch(runtime, position, to_watch);
    }
    false
}

/// Reports the finished dispatches at the head of a queue's list, and frees their signals.
fn collect(state: &mut State, runtime: &Runtime, position: usize) -> Option<()> {
    loop {
        let oldest = state.queues.get(position)?.oldest;
        let slot = state.slot(oldest).filter(|slot| slot.has_finished(runtime))?;
        slot.report(runtime);
        let next = slot.next;
        state.queues.get_mut(position)?.oldest = next;
        state.give_back(oldest);
    }
}
