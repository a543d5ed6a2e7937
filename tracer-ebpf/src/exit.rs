//! A call returns.

use aya_ebpf::helpers::{bpf_ktime_get_ns, bpf_send_signal_thread};
use npu_trace_common::places::scramble;
use npu_trace_common::{failure, flag, role, special, tag};

use crate::registers::Registers;
use crate::thread::{self, Thread};
use crate::{capture, maps, ring, stacks, totals};

#[inline(always)]
pub fn at_trampoline(thread: &mut Thread, registers: Registers) {
    let sp = registers.sp_before_return();
    thread::drop_frames_below(thread, sp);
    if thread.top().is_some_and(|top| top.sp == sp && top.role != role::ENTRY_WITH_TRAMPOLINE) {
        thread.depth -= 1;
    }
    if thread.top().is_some_and(|top| top.sp == sp && top.role == role::ENTRY_WITH_TRAMPOLINE) {
        finish(thread, registers, true);
    }
    thread::release_if_idle(thread);
}

/// A coroutine can enter on one thread and return on another. Such returns are noted, so that
/// the frame left behind is not paired with a later call at the same stack address.
#[inline(never)]
pub fn at_instruction(thread: Option<&mut Thread>, registers: Registers, slot: u32) {
    let sp = registers.sp();
    let index = (scramble(sp) >> 54) as u32;
    let Some(stray) = maps::element(&maps::STRAY_RETURNS, index) else { return };
    if let Some(thread) = thread {
        thread::drop_frames_below(thread, sp);
        if let Some(top) = thread.top()
            && (top.sp, top.slot, top.role) == (sp, slot, role::ENTRY_WITH_RET)
        {
            if stray[0] != sp || stray[1] < top.start_ns {
                finish(thread, registers, false);
                return thread::release_if_idle(thread);
            }
            thread.depth -= 1;
        }
    }
    // SAFETY: the helper takes no arguments.
    *stray = [sp, unsafe { bpf_ktime_get_ns() }];
}

#[inline(always)]
fn finish(thread: &mut Thread, registers: Registers, has_returned: bool) {
    let result = registers.result();
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_ns() };
    let Some(frame) = thread.top() else { return };
    thread.depth -= 1;
    let Some(counts) = maps::element(&maps::COUNTS, frame.slot) else { return };
    if frame.forwarded != 0 || frame.start_ns < counts.enabled_ns {
        return;
    }
    let Some(plan) = maps::element(&maps::PLANS, frame.plan.into()) else { return };
    if plan.special == special::HOLD_AFTER {
        // SAFETY: the helper takes no pointers.
        unsafe { bpf_send_signal_thread(crate::SIGSTOP) };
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
    stacks::at_exit(thread, registers, has_returned, now - frame.start_ns);
    // The flags are 0, 1, or 2 and more for none, one or both outputs.
    ring::send_exit(thread, 1 + u32::from(thread.event.header.flags).min(2));
}
