//! A call begins.

use aya_ebpf::helpers::bpf_ktime_get_ns;
use npu_trace_common::{
    MAX_DEPTH, ProbeSite, REACH_BYTES, counter, flag, read, role, special, tag,
};

use crate::call_stack::{self, CallStack, Frame};
use crate::registers::Registers;
use crate::thread::ThreadState;
use crate::{capture, maps, ring, stacks, totals};

#[inline(always)]
pub fn enter(state: &mut ThreadState, registers: Registers, site: &ProbeSite, may_sleep: bool) {
    if is_own_call(registers, site) {
        return;
    }
    if state.calls.depth != 0 && continues_open_call(state, registers, site) {
        return;
    }
    totals::count_call(site);
    let Some(plan) = maps::PLANS.get(site.plan.into()) else { return };
    let ThreadState { thread, calls, .. } = state;
    let depth = calls.depth;
    let returns = site.role & role::TIMED != 0 && depth < MAX_DEPTH as u64;
    let header = &mut thread.event.header;
    header.slot = site.slot;
    header.tag = tag::ENTRY;
    header.depth = depth as u8;
    // Both bits have the same position, which spares the verifier a branch.
    const _: () = assert!(role::MAY_RETURN_UNSEEN == flag::MAY_RETURN_UNSEEN as u16);
    header.flags = site.role as u8 & flag::MAY_RETURN_UNSEEN;
    header.flags |= if returns { 0 } else { flag::NO_RETURN };
    header.blobs = 0;
    capture::arguments(thread, registers, plan, may_sleep);
    if plan.reads[0].kind != read::NONE {
        capture::pointees(thread, plan);
    }
    stacks::at_entry(thread, registers, plan.stacks as u8);
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_ns() };
    totals::count_cold_caches(
        site.slot,
        now - core::mem::replace(&mut thread.event.header.time_ns, now),
    );
    if let Some(frame) = push(calls, registers, site, thread.event.header.time_ns)
        && plan.output_bytes[0] != 0
    {
        capture::keep_for_exit(thread, plan, frame);
    }
    // Words past an unknown last argument are the caller's own business.
    let words = if plan.special == special::TRAILING_OUTPUTS { 0 } else { plan.words };
    ring::send_entry(thread, words.into());
}

/// Whether the runtime calls its own function, which is no call of the API.
#[inline(always)]
fn is_own_call(registers: Registers, site: &ProbeSite) -> bool {
    let [before, after] = site.own_code.map(u64::from);
    let first = (registers.ip() / REACH_BYTES).wrapping_sub(before);
    after != 0 && (registers.return_address() / REACH_BYTES).wrapping_sub(first) < before + after
}

#[inline(always)]
fn push<'stack>(
    calls: &'stack mut CallStack,
    registers: Registers,
    site: &ProbeSite,
    start_ns: u64,
) -> Option<&'stack mut Frame> {
    let frame = calls.push()?;
    frame.sp = registers.sp();
    frame.frame_pointer = registers.frame_pointer();
    frame.start_ns = start_ns;
    frame.slot = site.slot;
    frame.plan = site.plan;
    frame.role = site.role;
    frame.layers = site.layer;
    if Registers::HAS_LINK || site.role & role::JUMPS_ON != 0 {
        frame.return_address = registers.return_address();
    }
    Some(frame)
}

/// While a link is being replaced, the old and the new one both run the program for one trap.
#[inline(always)]
fn links_overlap() -> bool {
    maps::read_counter(counter::OVERLAPPING_LINKS).is_some_and(|links| links != 0)
}

/// Drops the frames that cannot be open any more, and says whether this entry is only a part of
/// the call on top.
#[inline(never)]
fn continues_open_call(state: &mut ThreadState, registers: Registers, site: &ProbeSite) -> bool {
    let sp = registers.sp();
    call_stack::drop_frames_below(state, sp);
    let Some(top) = state.calls.top() else { return false };
    if is_call_of(top, sp, site) && (site.role & role::LOOPS_BACK != 0 || links_overlap()) {
        return true;
    }
    if top.role & role::TIMED == 0 {
        state.calls.depth -= 1;
    }
    if let Some(top) = state.calls.top().filter(|top| top.sp == sp) {
        if !has_jumped_here(&state.calls, top, registers, site) {
            call_stack::drop_frames_below(state, sp + 1);
        } else if top.slot == site.slot {
            if let Some(top) = state.calls.top_mut() {
                top.layers |= site.layer;
            }
            return true;
        } else if site.own_code[1] != 0 {
            // The runtime's own call again, though the return address is the program's.
            return true;
        }
    }
    let Some(parent) = state.calls.top() else { return false };
    if site.role & role::NOT_IN_OPERATOR != 0 && parent.role & role::OPERATOR != 0 {
        return true;
    }
    if parent.slot != site.slot || parent.layers & site.layer != 0 {
        return false;
    }
    let outer_layers = parent.layers;
    if let Some(frame) = push(&mut state.calls, registers, site, state.thread.event.header.time_ns)
    {
        frame.layers |= outer_layers;
        frame.role |= role::INNER_LAYER;
    }
    true
}

#[inline(always)]
fn is_call_of(frame: &Frame, sp: u64, site: &ProbeSite) -> bool {
    frame.sp == sp && frame.slot == site.slot && frame.layers & site.layer != 0
}

/// A frame at this very stack pointer has either jumped here, or was left by an exception or a
/// longjmp. Only a jump keeps the return address, and no function jumps to itself.
#[inline(always)]
fn has_jumped_here(calls: &CallStack, top: &Frame, registers: Registers, site: &ProbeSite) -> bool {
    let below = calls.below_top();
    top.role & role::JUMPS_ON != 0
        && !is_call_of(top, top.sp, site)
        && !below.is_some_and(|below| is_call_of(below, top.sp, site))
        && top.return_address == registers.return_address()
}
