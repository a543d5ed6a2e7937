//! A call returns, or has come so far that nothing can change what it will return.

use aya_ebpf::helpers::bpf_ktime_get_ns;
use npu_trace_common::exits::{EXITS_PER_SITE, Exit, Operand, flag_state};
use npu_trace_common::slot_table::scramble;
use npu_trace_common::{failure, flag, role, special, tag};

use crate::registers::{Registers, read_integer};
use crate::shared::Shared;
use crate::thread::{Thread, ThreadState};
use crate::{call_stack, capture, hold, maps, ring, stacks, totals};

/// The calls that one return can end: those that jumped to one another, and their caller.
const CALLS_PER_RETURN: usize = 3;

/// What an exit's recipe gave. It lives in the thread's state, where the verifier forgets how.
#[repr(C)]
pub struct Returning {
    sp: u64,
    /// The same as `sp`, unless the caller returns too.
    caller_sp: u64,
    result: u64,
    not_for: u16,
}

/// A return that found no entry on its thread.
#[repr(C)]
pub struct StrayReturn {
    /// Made of the process and the stack pointer.
    key: Shared,
    time_ns: Shared,
}

#[inline(always)]
pub fn leave(state: &mut ThreadState, registers: Registers, first: u16) {
    let Some(exit) = maps::EXITS.get(first.into()) else { return };
    // Most sites have one exit, and many traps are branches that go the other way.
    if exit.next == 0 && !is_taken(exit, registers) {
        return;
    }
    let thread = &mut state.thread;
    registers.copy_into(&mut thread.event.words);
    let is_simple = exit.next == 0 && exit.caller == 0;
    if is_simple {
        let Some(sp) = evaluate(thread, &exit.sp) else { return };
        let Some(result) = evaluate(thread, &exit.result) else { return };
        thread.returning = Returning { sp, caller_sp: sp, result, not_for: exit.not_for };
    } else if !choose(thread, registers, first.into()) {
        return;
    }
    call_stack::drop_frames_below(state, state.thread.returning.sp);
    if !has_returning_call(state) || has_returned_elsewhere(state) {
        return note_stray_return(&state.thread);
    }
    for _ in 0..CALLS_PER_RETURN {
        let Some(top) = state.calls.top() else { break };
        // Such a call has an exit of its own further on.
        if top.role & state.thread.returning.not_for != 0 {
            break;
        }
        finish(state);
        if !has_returning_call(state) {
            break;
        }
    }
}

#[inline(always)]
fn is_taken(exit: &Exit, registers: Registers) -> bool {
    exit.when >> flag_state(registers.flags()) & 1 == 1
}

/// The registers must have been copied into the event's words.
#[inline(always)]
fn evaluate(thread: &Thread, operand: &Operand) -> Option<u64> {
    let mut value = thread.word(operand.register.into());
    if operand.is_in_memory != 0 {
        value = read_integer(value.wrapping_add_signed(operand.offset.into()), 8)?;
    }
    let unused_bits = 64u32.wrapping_sub(8 * u32::from(operand.bytes));
    Some(value.wrapping_add_signed(operand.add) & u64::MAX.wrapping_shr(unused_bits))
}

/// Follows the first of a site's exits that applies.
#[inline(never)]
fn choose(thread: &mut Thread, registers: Registers, mut index: u32) -> bool {
    for _ in 0..EXITS_PER_SITE {
        let Some(exit) = maps::EXITS.get(index).filter(|_| index != 0) else { break };
        if is_taken(exit, registers) && follow(thread, exit, registers.ip()) {
            return true;
        }
        index = exit.next.into();
    }
    false
}

#[inline(never)]
fn follow(thread: &mut Thread, exit: &Exit, ip: u64) -> bool {
    let Some(sp) = evaluate(thread, &exit.sp) else { return false };
    thread.returning = Returning { sp, caller_sp: sp, result: 0, not_for: exit.not_for };
    if exit.caller != 0 {
        if read_integer(sp, 8) != Some(ip.wrapping_add_signed(exit.caller)) {
            return false;
        }
        thread.returning.caller_sp = evaluate(thread, &exit.caller_sp).unwrap_or(sp);
    }
    let Some(result) = evaluate(thread, &exit.result) else { return false };
    thread.returning.result = result;
    true
}

#[inline(always)]
fn has_returning_call(state: &mut ThreadState) -> bool {
    let ThreadState { thread, calls, .. } = state;
    // Nothing else ever ends a call that is only counted.
    if calls.top().is_some_and(|top| top.role & role::TIMED == 0) {
        calls.depth -= 1;
    }
    let Returning { sp, caller_sp, .. } = thread.returning;
    calls.top().is_some_and(|top| top.sp == sp || top.sp == caller_sp)
}

/// A coroutine can enter on one thread and return on another. Returns without an entry are noted,
/// so that the frame left behind is not paired with a later call at the same stack address.
/// Gives the key of this return, and where it would be noted.
#[inline(always)]
fn stray_return(thread: &Thread) -> Option<(u64, &'static StrayReturn)> {
    // Forked processes have the same stack addresses.
    let key = thread.returning.caller_sp ^ thread.me.process << 40;
    Some((key, maps::STRAY_RETURNS.get((scramble(key) >> 54) as u32)?))
}

#[inline(always)]
fn has_returned_elsewhere(state: &mut ThreadState) -> bool {
    let Some((top, (key, stray))) = state.calls.top().zip(stray_return(&state.thread)) else {
        return false;
    };
    let has_returned = stray.key.load() == key && stray.time_ns.load() > top.start_ns;
    state.calls.depth -= u64::from(has_returned);
    has_returned
}

#[inline(always)]
fn note_stray_return(thread: &Thread) {
    if let Some((key, stray)) = stray_return(thread) {
        // SAFETY: the helper takes no arguments.
        stray.time_ns.store(unsafe { bpf_ktime_get_ns() });
        stray.key.store(key);
    }
}

/// Ends the call on top: counts it, reads its outputs and sends its exit.
#[inline(always)]
fn finish(state: &mut ThreadState) {
    let ThreadState { thread, calls, .. } = state;
    let result = thread.returning.result;
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_ns() };
    thread.event.header.depth = calls.depth.wrapping_sub(1) as u8;
    let Some(frame) = calls.pop() else { return };
    let Some(counts) = maps::COUNTS.get(frame.slot) else { return };
    if frame.role & role::INNER_LAYER != 0 || frame.start_ns < counts.enabled_ns.load() {
        return;
    }
    let Some(plan) = maps::PLANS.get(frame.plan.into()) else { return };
    if plan.special == special::HOLD_AFTER {
        hold::stop_for_tracer();
    }
    let event = &mut thread.event;
    totals::count_cold_caches(frame.slot, now - core::mem::replace(&mut event.header.time_ns, now));
    event.header.slot = frame.slot;
    event.header.tag = tag::EXIT;
    event.header.flags = 0;
    event.header.blobs = 0;
    event.first = frame.start_ns;
    event.words[0] = result;
    let succeeded = match plan.failure {
        failure::NONZERO => result as i32 == 0,
        failure::NULL => result != 0,
        _ => true,
    };
    let benign = plan.failure == failure::NONZERO && result as i32 == plan.benign;
    totals::count_return(frame.slot, now - frame.start_ns, !succeeded && !benign);
    if succeeded && plan.output_bytes[0] != 0 {
        capture::outputs(thread, plan, frame);
        if plan.special != special::NONE && thread.event.header.flags & flag::OUTPUT[0] != 0 {
            capture::follow_output(thread, plan, frame.kept[1]);
        }
    }
    stacks::at_exit(thread, frame, now - frame.start_ns);
    // The flags are 0, 1, or 2 and more for none, one or both outputs.
    ring::send_exit(thread, 1 + u32::from(thread.event.header.flags).min(2));
}
