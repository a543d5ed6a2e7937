//! The probe programs. They pair each entry with its exit, keep totals, and send events.
//!
//! They must pass the verifier of Linux 5.10, which has no attach cookies, no fetching atomics and
//! no variable offsets into the stack, and which walks a loop again for each value that is live
//! across it. So each step with a loop is a function of its own that works on the thread's state
//! in a map. What every call needs is inlined: a return costs 30 ns under Spectre mitigations.
#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]

mod call_stack;
mod capture;
mod doorbell;
mod entry;
mod exit;
mod hold;
mod maps;
mod python;
mod registers;
mod ring;
mod shared;
mod sites;
mod slot_table;
mod stacks;
mod thread;
mod totals;

use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;
use aya_log_ebpf::debug;
use npu_trace_common::{counter, role};

use registers::Registers;

#[uprobe]
pub fn on_hit(context: ProbeContext) -> u32 {
    handle_trap(&context, false);
    0
}

/// The same, for kernels that let a probe sleep. It reads the stack at half the cost.
#[uprobe]
pub fn on_hit_sleepable(context: ProbeContext) -> u32 {
    handle_trap(&context, true);
    0
}

#[inline(always)]
fn handle_trap(context: &ProbeContext, may_sleep: bool) {
    let registers = Registers::new(context.regs.cast());
    let me = thread::identify();
    // SAFETY: `me` is the calling thread, and this is the only place that looks for its state.
    let mut state = unsafe { thread::find(me) };
    let site = match &mut state {
        Some(state) => sites::recall(state, registers.ip()),
        None => sites::look_up(me, registers.ip()),
    };
    // A process that was not asked for, or a site that is being removed.
    let Some(site) = &site else { return };
    if site.role & role::HOLD != 0 {
        hold::stop_for_tracer();
    }
    if site.role == role::HOLD && site.exit == 0 {
        return;
    }
    totals::count_trap(site);
    if state.is_none() {
        debug!(context, "new state for thread {}", me.value);
        state = thread::create(me);
    }
    let Some(state) = state else {
        if site.role & role::ENTRY != 0 {
            totals::count(counter::THREADS_FULL);
            totals::count_call(site);
            totals::count_loss(site.slot);
        }
        return;
    };
    if site.role & role::ENTRY != 0 {
        entry::enter(state, registers, site, may_sleep);
    }
    if site.exit != 0 {
        exit::leave(state, registers, site.exit);
    }
    // SAFETY: this is the last use of the state.
    unsafe { thread::release_if_idle(state) };
}

/// The kernel's floor, for the benchmark.
#[uprobe]
pub fn empty(_context: ProbeContext) -> u32 {
    0
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[unsafe(link_section = "source_hash")]
#[unsafe(no_mangle)]
static SOURCE_HASH: [u8; 16] = match option_env!("NPU_TRACE_SOURCE_HASH") {
    Some(hash) => *hash.as_bytes().first_chunk().unwrap(),
    None => [0; 16],
};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
