//! Carrying out a plan: the arguments at the entry, and the outputs at the exit.

use aya_ebpf::helpers::generated::{bpf_copy_from_user, bpf_probe_read_user};
use npu_trace_common::{
    InProcess, MAX_BLOBS, Plan, RECORD_BYTES, Read, RecordText, counter, flag, read, special,
};

use crate::call_stack::Frame;
use crate::registers::{ARGUMENT_REGISTERS, PUSHED_WORDS, Registers, read_integer};
use crate::thread::{Event, Thread};
use crate::{doorbell, maps, ring, totals};

/// How far above the stack pointer a caller's local variable may lie.
const CALLER_FRAME_BYTES: u64 = 64 * 1024;
/// A shared string is sent again after this long, since its address may have been reused.
const TEXT_LIFETIME_NS: u64 = 100_000_000;

/// The return address lands in the word of the last register, which is filled afterwards.
const FIRST_FROM_STACK: usize = ARGUMENT_REGISTERS - PUSHED_WORDS;

/// A read is dear, so one brings both the arguments on the stack and a return address there.
#[inline(always)]
pub fn arguments(thread: &mut Thread, registers: Registers, plan: &Plan, may_sleep: bool) {
    let event = &mut thread.event;
    let wants_caller = plan.wants_caller != 0;
    let on_stack = usize::from(plan.words).saturating_sub(ARGUMENT_REGISTERS);
    let mut is_read = false;
    if on_stack != 0 || (wants_caller && PUSHED_WORDS != 0) {
        is_read = read_stack(event, registers.sp(), on_stack + PUSHED_WORDS, may_sleep);
        event.header.flags |= if is_read { 0 } else { flag::NO_STACK };
    }
    event.first = if !wants_caller {
        0
    } else if is_read && PUSHED_WORDS != 0 {
        event.words[FIRST_FROM_STACK]
    } else {
        registers.return_address()
    };
    for position in 0..ARGUMENT_REGISTERS {
        event.words[position] = registers.argument(position);
    }
}

#[inline(always)]
fn read_stack(event: &mut Event, sp: u64, words: usize, may_sleep: bool) -> bool {
    const FEW: usize = 7;
    let read = |room: &mut [u64]| {
        let bytes = maps::opaque(words).min(room.len()) as u32 * 8;
        let room = room.as_mut_ptr().cast();
        // SAFETY: there is room for this many bytes, and the helpers check the source.
        let failed = unsafe {
            if may_sleep {
                bpf_copy_from_user(room, bytes, sp as _)
            } else {
                bpf_probe_read_user(room, bytes, sp as _)
            }
        };
        failed == 0
    };
    if words > FEW {
        return read(&mut event.words[FIRST_FROM_STACK..]);
    }
    // A hardened kernel takes a lock to check a copy into a map, but not one to our own stack.
    // Zeroes that the compiler can see would become a call of `memset`.
    let mut few = [maps::opaque(0) as u64; FEW];
    let is_read = read(&mut few);
    event.words[FIRST_FROM_STACK..][..FEW].copy_from_slice(&few);
    is_read
}

#[inline(never)]
pub fn pointees(thread: &mut Thread, plan: &Plan) {
    if plan.reads[0].kind == read::DOORBELL {
        return doorbell::announced(thread, &plan.queue);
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
            ranks.read()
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
        let buffer = thread.word(first.wrapping_sub(2));
        let length = thread.word(first.wrapping_sub(1));
        frame.kept[1] = buffer.wrapping_add(length);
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
    let key = InProcess { value: address, ..thread.me };
    let now = thread.event.header.time_ns;
    if text.shared != 0 {
        let sent = maps::last_sent_ns(&maps::SENT_TEXTS, key);
        if sent.is_some_and(|sent| now.wrapping_sub(sent) < TEXT_LIFETIME_NS) {
            return;
        }
        let _ = maps::SENT_TEXTS.insert(key, now, 0);
    }
    ring::send_text(thread, text.blob, address);
}
