//! A call begins.

use aya_ebpf::helpers::bpf_ktime_get_ns;
use npu_trace_common::{MAX_DEPTH, Site, counter, flag, read, role, special, tag};

use crate::registers::Registers;
use crate::thread::{self, Thread};
use crate::{capture, maps, ring, stacks, totals};

#[inline(always)]
pub fn enter(
    thread: &mut Thread,
    registers: Registers,
    site: &Site,
    may_sleep: bool,
) -> Option<()> {
    if thread.depth != 0 && continues_open_call(thread, registers, site) {
        return None;
    }
    totals::count_call(site.slot);
    let plan = maps::element(&maps::PLANS, site.plan.into())?;
    let depth = thread.depth;
    let returns = site.role != role::ENTRY_ONLY && depth < MAX_DEPTH as u64;
    let header = &mut thread.event.header;
    header.slot = site.slot;
    header.tag = tag::ENTRY;
    header.depth = depth as u8;
    header.flags = if returns { 0 } else { flag::NO_RETURN };
    header.blobs = 0;
    capture::arguments(thread, registers, plan, may_sleep);
    if plan.reads[0].kind != read::NONE {
        capture::pointees(thread, plan);
    }
    stacks::at_entry(thread, registers, plan.stacks as u8);
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_ns() };
    totals::count_chill(site.slot, now - core::mem::replace(&mut thread.event.header.time_ns, now));
    if push(thread, registers.sp(), site) && plan.output_bytes[0] != 0 {
        let frame = thread.top()?;
        capture::keep_for_exit(thread, plan, frame);
    }
    // Words past an unknown last argument are the caller's own business.
    let words = if plan.special == special::TRAILING_OUTPUTS { 0 } else { plan.words };
    ring::send_entry(thread, words.into());
    Some(())
}

#[inline(always)]
fn push(thread: &mut Thread, sp: u64, site: &Site) -> bool {
    let Some(frame) = thread.frame(thread.depth) else { return false };
    frame.sp = sp;
    frame.start_ns = thread.event.header.time_ns;
    frame.slot = site.slot;
    frame.plan = site.plan;
    frame.role = site.role;
    frame.layers = site.layer;
    frame.forwarded = 0;
    thread.depth += 1;
    true
}

/// While a link is being replaced, the old and the new one both run the program for one hit.
#[inline(always)]
fn links_overlap() -> bool {
    maps::element(&maps::COUNTERS, counter::OVERLAPPING_LINKS).is_some_and(|links| *links != 0)
}

/// Drops the frames that cannot be open any more, and says whether this entry is only another
/// layer of the call on top.
#[inline(never)]
fn continues_open_call(thread: &mut Thread, registers: Registers, site: &Site) -> bool {
    let sp = registers.sp();
    thread::drop_frames_below(thread, sp);
    let Some(top) = thread.top() else { return false };
    if top.sp == sp && top.slot == site.slot && top.layers & site.layer != 0 && links_overlap() {
        return true;
    }
    let is_next_layer = |slot, layers| slot == site.slot && layers & site.layer == 0;
    if top.sp == sp
        && top.role != role::ENTRY_WITH_TRAMPOLINE
        && is_next_layer(top.slot, top.layers)
    {
        // It jumped here and will never return by itself, so this function's return is its own.
        top.role = site.role;
        top.layers |= site.layer;
        return true;
    }
    if top.role == role::ENTRY_ONLY {
        thread.depth -= 1;
    }
    // After a tail jump, the return address is the kernel's trampoline, at the start of its page.
    // Any other frame at this depth is left over from an earlier call.
    if thread.top().is_some_and(|top| top.sp == sp) && registers.return_address() & 0xfff != 0 {
        thread::drop_frames_below(thread, sp + 1);
    }
    let Some(parent) = thread.top() else { return false };
    if !is_next_layer(parent.slot, parent.layers) {
        return false;
    }
    let layers = parent.layers | site.layer;
    if push(thread, sp, site)
        && let Some(frame) = thread.top()
    {
        frame.layers = layers;
        frame.forwarded = 1;
    }
    true
}
