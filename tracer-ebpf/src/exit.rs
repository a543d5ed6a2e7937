//! A call returns, or has come so far that nothing can change what it will return.

use aya_ebpf::helpers::bpf_ktime_get_ns;
use npu_trace_common::exits::{EXITS_PER_SITE, Exit, Operand, flag_state};
use npu_trace_common::places::scramble;
use npu_trace_common::{failure, flag, role, special, tag};

use crate::registers::{Registers, read_integer};
use crate::thread::{self, Thread};
use crate::{capture, hold, maps, ring, stacks, totals};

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

#[inline(always)]
pub fn leave(thread: &mut Thread, registers: Registers, first: u16) -> Option<()> {
    let exit = maps::element(&maps::EXITS, first.into())?;
    // Most sites have one exit, and many hits are branches that go the other way.
    if exit.next == 0 && !is_taken(exit, registers) {
        return None;
    }
    registers.copy_into(&mut thread.event.words);
    let is_simple = exit.next == 0 && exit.caller == 0;
    if is_simple {
        let (sp, result) = (evaluate(thread, &exit.sp)?, evaluate(thread, &exit.result)?);
        thread.returning = Returning { sp, caller_sp: sp, result, not_for: exit.not_for };
    } else if !choose(thread, registers, first.into()) {
        return None;
    }
    thread::drop_frames_below(thread, thread.returning.sp);
    if !has_returning_call(thread) || has_returned_elsewhere(thread) {
        note_stray_return(thread);
        return None;
    }
    for _ in 0..CALLS_PER_RETURN {
        // Such a call has an exit of its own further on.
        if thread.top()?.role & thread.returning.not_for != 0 {
            break;
        }
        finish(thread);
        if !has_returning_call(thread) {
            break;
        }
    }
    None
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
        let Some(exit) = maps::element(&maps::EXITS, index).filter(|_| index != 0) else { break };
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
    evaluate(thread, &exit.result).map(|result| thread.returning.result = result).is_some()
}

#[inline(always)]
fn has_returning_call(thread: &mut Thread) -> bool {
    // Nothing else ever ends a call that is only counted.
    if thread.top().is_some_and(|top| top.role & role::TIMED == 0) {
        thread.depth -= 1;
    }
    let Returning { sp, caller_sp, .. } = thread.returning;
    thread.top().is_some_and(|top| top.sp == sp || top.sp == caller_sp)
}

/// A coroutine can enter on one thread and return on another. Returns without an entry are noted,
/// so that the frame left behind is not paired with a later call at the same stack address.
#[inline(always)]
fn stray_return(thread: &Thread) -> Option<(u64, &'static mut [u64; 2])> {
    // Forked processes have the same stack addresses.
    let key = thread.returning.caller_sp ^ thread.me.process << 40;
    Some((key, maps::element(&maps::STRAY_RETURNS, (scramble(key) >> 54) as u32)?))
}

#[inline(always)]
fn has_returned_elsewhere(thread: &mut Thread) -> bool {
    let Some((top, (key, stray))) = thread.top().zip(stray_return(thread)) else { return false };
    let has_returned = stray[0] == key && stray[1] > top.start_ns;
    thread.depth -= u64::from(has_returned);
    has_returned
}

#[inline(always)]
fn note_stray_return(thread: &Thread) {
    if let Some((key, stray)) = stray_return(thread) {
        // SAFETY: the helper takes no arguments.
        *stray = [key, unsafe { bpf_ktime_get_ns() }];
    }
}

#[inline(always)]
fn finish(thread: &mut Thread) {
    let result = thread.returning.result;
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_ns() };
    let Some(frame) = thread.top() else { return };
    thread.depth -= 1;
    let Some(counts) = maps::element(&maps::COUNTS, frame.slot) else { return };
    if frame.role & role::INNER_LAYER != 0 || frame.start_ns < counts.enabled_ns {
        return;
    }
    let Some(plan) = maps::element(&maps::PLANS, frame.plan.into()) else { return };
    if plan.special == special::HOLD_AFTER {
        hold::stop_for_tracer();
    }
    let event = &mut thread.event;
    totals::count_chill(frame.slot, now - core::mem::replace(&mut event.header.time_ns, now));
    event.header.slot = frame.slot;
    event.header.tag = tag::EXIT;
    event.header.depth = thread.depth as u8;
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
