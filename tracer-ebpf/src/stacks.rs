//! The stacks of a call. The native one is copied, and unwound by the tracer.

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_RB_AVAIL_DATA;
use aya_ebpf::helpers::generated::bpf_probe_read_user;
use npu_trace_common::counter;
use npu_trace_common::stacks::{NATIVE, NATIVE_BLOB, NATIVE_STACK_BYTES, PYTHON};

use crate::call_stack::Frame;
use crate::registers::{PUSHED_WORDS, Registers, read_integer};
use crate::thread::Thread;
use crate::{maps, python, ring, totals};

/// Whether any native stack is wanted. If not, the verifier skips that code.
#[unsafe(no_mangle)]
static WITH_NATIVE_STACKS: Global<u8> = Global::new(0);
/// If not zero, a call that took this long gets its stacks at its exit.
#[unsafe(no_mangle)]
static SLOW_NS: Global<u64> = Global::new(0);

/// A read fails as a whole, so the stack is read in pieces that never cross a page.
const PIECE: usize = 4096;
const REGISTER_BYTES: usize = 24;

#[inline(always)]
pub fn at_entry(thread: &mut Thread, registers: Registers, wanted: u8) {
    if wanted & PYTHON != 0 {
        python::send_frames(thread);
    }
    if WITH_NATIVE_STACKS.load() != 0 && wanted & NATIVE != 0 {
        send_native(
            thread,
            registers.return_address(),
            registers.stack_arguments(),
            registers.frame_pointer(),
        );
    }
}

#[inline(always)]
pub fn at_exit(thread: &mut Thread, frame: &Frame, latency_ns: u64) {
    let slow_ns = SLOW_NS.load();
    // Kept as two checks, so that the verifier can skip the rest.
    if slow_ns != 0 && latency_ns >= maps::opaque(slow_ns as usize) as u64 {
        python::send_frames(thread);
        // The epilogue may not have run yet, so the caller's registers are those of the entry.
        let ip = if Registers::HAS_LINK {
            frame.return_address
        } else {
            read_integer(frame.sp, 8).unwrap_or(0)
        };
        send_native(thread, ip, frame.sp + 8 * PUSHED_WORDS as u64, frame.frame_pointer);
    }
}

#[inline(never)]
fn send_native(thread: &mut Thread, ip: u64, sp: u64, frame_pointer: u64) {
    // Stacks are large, and must not crowd out the events.
    let filled = maps::EVENTS.query(BPF_RB_AVAIL_DATA.into());
    if filled + NATIVE_STACK_BYTES as u64 > 3 * maps::WAKE_BYTES.load() {
        return totals::count(counter::STACKS_SKIPPED);
    }
    ring::send_blob::<{ REGISTER_BYTES + NATIVE_STACK_BYTES }>(thread, NATIVE_BLOB, |room| {
        let first = PIECE - (maps::opaque(sp as usize) & (PIECE - 1));
        // SAFETY: the room is aligned, every piece lies inside it, and the helper checks the source.
        unsafe {
            room.cast::<[u64; 3]>().write([ip, sp, frame_pointer]);
            let read = |done: usize, length: usize| {
                let into = room.add(REGISTER_BYTES + done).cast();
                bpf_probe_read_user(into, length as u32, (sp + done as u64) as _) == 0
            };
            if !read(0, first) {
                return Some(REGISTER_BYTES);
            }
            let mut pieces = 0;
            while pieces < NATIVE_STACK_BYTES / PIECE - 1 && read(first + pieces * PIECE, PIECE) {
                pieces += 1;
            }
            Some(REGISTER_BYTES + first + pieces * PIECE)
        }
    });
}
