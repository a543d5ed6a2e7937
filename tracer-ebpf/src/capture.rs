//! Carrying out a plan: the arguments at the entry, and the outputs at the exit.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use npu_trace_common::{
    InProcess, MAX_BLOBS, MAX_WORDS, Plan, RECORD_BYTES, Read, RecordText, counter, flag, read,
    special,
};

use crate::registers::{ARGUMENT_REGISTERS, Registers, read_integer};
use crate::thread::{Frame, Thread};
use crate::{doorbell, maps, ring, totals};

/// How far above the stack pointer a caller's local variable may lie.
const CALLER_FRAME_BYTES: u64 = 64 * 1024;
/// A shared string is sent again after this long, since its address may have been reused.
const TEXT_LIFETIME_NS: u64 = 100_000_000;

#[inline(never)]
pub fn arguments(thread: &mut Thread, registers: Registers, plan: &Plan) {
    for position in 0..ARGUMENT_REGISTERS {
        thread.event.words[position] = registers.argument(position);
    }
    thread.event.first = if plan.wants_caller != 0 { registers.return_address() } else { 0 };
    if usize::from(plan.words) > ARGUMENT_REGISTERS {
        let on_stack = maps::opaque(usize::from(plan.words) - ARGUMENT_REGISTERS);
        let on_stack = on_stack.min(MAX_WORDS - ARGUMENT_REGISTERS);
        let room = thread.event.words[ARGUMENT_REGISTERS..].as_mut_ptr().cast();
        let source = registers.stack_arguments() as _;
        // SAFETY: the words have room for this many, and the helper checks the source.
        if unsafe { bpf_probe_read_user(room, on_stack as u32 * 8, source) } != 0 {
            thread.event.header.flags |= flag::NO_STACK;
        }
    }
}

#[inline(never)]
pub fn pointees(thread: &mut Thread, plan: &Plan) {
    match plan.reads[0].kind {
        read::NONE => return,
        read::DOORBELL => return doorbell::announced(thread, &plan.queue),
        _ => {}
    }
    for index in 0..MAX_BLOBS {
        if plan.reads[index].kind == read::NONE {
            return;
        }
        pointee(thread, index as u8, &plan.reads[index]);
    }
}

#[inline(never)]
fn pointee(thread: &mut Thread, index: u8, wanted: &Read) {
    let address = thread.word(wanted.pointer_word.into());
    let length_word = thread.word(wanted.length_word.into());
    let elements = match wanted.kind {
        read::TEXT => return ring::send_text(thread, index, address),
        read::ARRAY => length_word as u32,
        read::PER_RANK => {
            let communicator = InProcess { value: length_word, ..thread.me };
            let Some(ranks) = maps::lookup(&maps::RANK_COUNTS, &communicator) else { return };
            *ranks
        }
        _ => 1,
    };
    ring::send_bytes(thread, index, address, elements as usize * wanted.bytes as usize);
}

#[inline(never)]
pub fn keep_for_exit(thread: &Thread, plan: &Plan, frame: &mut Frame) {
    let first = usize::from(plan.kept_words[0]);
    frame.kept = [thread.word(first), thread.word(plan.kept_words[1].into())];
    if plan.special == special::RECORD {
        let (buffer, length) = (first.wrapping_sub(2), first.wrapping_sub(1));
        frame.kept[1] = thread.word(buffer).wrapping_add(thread.word(length));
    } else if plan.special == special::TRAILING_OUTPUTS {
        frame.kept = [0; 2];
        let is_local = |word: u64| word.wrapping_sub(frame.sp) < CALLER_FRAME_BYTES;
        for pair in thread.event.words.windows(2) {
            if is_local(pair[0]) && is_local(pair[1]) {
                frame.kept = [pair[0], pair[1]];
                return;
            }
        }
    }
}

/// Puts the outputs after the result, in the event's second and third word.
#[inline(never)]
pub fn outputs(thread: &mut Thread, plan: &Plan, frame: &Frame) {
    for index in 0..2 {
        if plan.output_bytes[index] != 0
            && let Some(value) = read_integer(frame.kept[index], plan.output_bytes[index])
        {
            thread.event.words[1 + index] = value;
            thread.event.header.flags |= flag::OUTPUT[index];
        }
    }
}

#[inline(never)]
pub fn follow_output(thread: &mut Thread, plan: &Plan, kept: u64) {
    let output = thread.event.words[1];
    let (communicator, ranks) = match plan.special {
        special::RECORD => return record(thread, plan, output, kept),
        special::NEW_COMMUNICATOR => (output, kept),
        special::COMMUNICATOR_SIZE => (kept, output),
        _ => return,
    };
    let key = InProcess { value: communicator, ..thread.me };
    if maps::RANK_COUNTS.insert(key, ranks as u32, 0).is_err() {
        totals::count(counter::COMMUNICATORS_FULL);
    }
}

#[inline(always)]
fn record(thread: &mut Thread, plan: &Plan, address: u64, buffer_end: u64) {
    let length = buffer_end.saturating_sub(address).min(RECORD_BYTES as u64);
    ring::send_bytes(thread, 0, address, length as usize);
    let Some(kind) = read_integer(address, 4) else { return };
    for text in &plan.record_texts {
        if text.record_kind != 0 && u64::from(text.record_kind) == kind {
            record_text(thread, text, address);
        }
    }
}

#[inline(never)]
fn record_text(thread: &mut Thread, text: &RecordText, record: u64) {
    let Some(address) = read_integer(record + u64::from(text.offset), 8) else { return };
    let (key, now) = (InProcess { value: address, ..thread.me }, thread.event.header.time_ns);
    if text.shared != 0 {
        // SAFETY: the value is copied at once, and a stale one only costs a second send.
        let sent = unsafe { maps::SENT_TEXTS.get(key).copied() };
        if sent.is_some_and(|sent| now.wrapping_sub(sent) < TEXT_LIFETIME_NS) {
            return;
        }
        let _ = maps::SENT_TEXTS.insert(key, now, 0);
    }
    ring::send_text(thread, text.blob, address);
}
