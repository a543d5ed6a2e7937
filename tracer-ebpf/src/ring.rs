//! Sending events and pieces of the target's memory.

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::{bpf_probe_read_user, bpf_probe_read_user_str};
use npu_trace_common::{Header, MAX_BLOB_BYTES, MAX_TEXT_BYTES, MAX_WORDS, RECORD_BYTES, tag};

use crate::registers::ARGUMENT_REGISTERS;
use crate::thread::{Event, Thread};
use crate::{maps, totals};

const QUIET: u64 = BPF_RB_NO_WAKEUP as u64;
/// A thread looks at the ring's fill level at one exit in this many.
const EXITS_PER_LOOK: u32 = 16;
/// Only a look that finds it this close to the wake level wakes the reader; its timer does the rest.
const WAKE_WINDOW: u64 = 8192;

#[inline(always)]
pub fn send_entry(thread: &Thread, words: usize) {
    const SOME_ON_STACK: usize = 12;
    if words <= ARGUMENT_REGISTERS {
        send::<ARGUMENT_REGISTERS>(thread, words as u32, QUIET);
    } else if words <= SOME_ON_STACK {
        send::<SOME_ON_STACK>(thread, words as u32, QUIET);
    } else {
        send::<MAX_WORDS>(thread, words as u32, QUIET);
    }
}

#[inline(always)]
pub fn send_exit(thread: &mut Thread, words: u32) {
    let wakes = thread.exits.is_multiple_of(EXITS_PER_LOOK) && {
        let filled = maps::EVENTS.query(BPF_RB_AVAIL_DATA.into());
        filled.wrapping_sub(maps::WAKE_BYTES.load()) < WAKE_WINDOW
    };
    thread.exits = thread.exits.wrapping_add(1);
    send::<3>(thread, words, if wakes { BPF_RB_FORCE_WAKEUP.into() } else { QUIET });
}

/// Sends the thread's event with that many of its words. A reservation has a constant size, and
/// is still cheaper than the kernel's own copy.
#[inline(always)]
fn send<const ROOM: usize>(thread: &Thread, words: u32, flags: u64) {
    let Some(mut entry) = maps::EVENTS.reserve::<Event<ROOM>>(0) else {
        return totals::count_loss(thread.event.header.slot);
    };
    let from = (&raw const thread.event).cast::<u64>();
    let to = entry.as_mut_ptr();
    // SAFETY: both are aligned and hold only integers, and the thread's event is no smaller.
    // Volatile keeps the compiler from making a call of the loop.
    unsafe {
        for index in 0..size_of::<Event<ROOM>>() / 8 {
            to.cast::<u64>().add(index).write_volatile(from.add(index).read());
        }
        (*to).header.length = words;
    }
    entry.submit(flags);
}

#[repr(C)]
struct Blob<const ROOM: usize> {
    header: Header,
    bytes: [u8; ROOM],
}

/// A reservation has a constant size, so blobs come in a few classes.
/// `fill` gives the length, or `None` to send nothing.
#[inline(always)]
pub fn send_blob<const ROOM: usize>(
    thread: &mut Thread,
    index: u8,
    fill: impl FnOnce(*mut u8) -> Option<usize>,
) {
    let header = &mut thread.event.header;
    let Some(mut entry) = maps::EVENTS.reserve::<Blob<ROOM>>(0) else {
        return totals::count_loss(header.slot);
    };
    // SAFETY: the blob holds only integers, and the reader looks no further than its length.
    let blob = unsafe { entry.assume_init_mut() };
    let Some(length) = fill(blob.bytes.as_mut_ptr()) else { return entry.discard(QUIET) };
    blob.header.tid = header.tid;
    blob.header.slot = header.slot;
    blob.header.tag = tag::BLOB;
    blob.header.blobs = index;
    blob.header.length = length as u32;
    entry.submit(QUIET);
    header.blobs |= 1 << (index & 7);
}

#[inline(always)]
fn send_bytes_in<const ROOM: usize>(thread: &mut Thread, index: u8, address: u64, length: usize) {
    send_blob::<ROOM>(thread, index, |room| {
        let length = maps::opaque(length).min(ROOM);
        // SAFETY: there is room for `length` bytes, and the helper checks the source.
        let failed = unsafe { bpf_probe_read_user(room.cast(), length as u32, address as _) };
        (failed == 0).then_some(length)
    });
}

#[inline(never)]
pub fn send_bytes(thread: &mut Thread, index: u8, address: u64, length: usize) {
    const MIDDLE: usize = 4224;
    if length <= RECORD_BYTES {
        send_bytes_in::<RECORD_BYTES>(thread, index, address, length);
    } else if length <= MIDDLE {
        send_bytes_in::<MIDDLE>(thread, index, address, length);
    } else if length <= MAX_BLOB_BYTES {
        send_bytes_in::<MAX_BLOB_BYTES>(thread, index, address, length);
    }
}

#[inline(always)]
fn read_text(room: *mut u8, size: usize, address: u64) -> Option<usize> {
    // SAFETY: there is room for `size` bytes, and the helper checks the source.
    let with_nul = unsafe { bpf_probe_read_user_str(room.cast(), size as u32, address as _) };
    (with_nul > 0).then(|| with_nul as usize - 1)
}

#[inline(never)]
pub fn send_text(thread: &mut Thread, index: u8, address: u64) {
    const SHORT: usize = 128;
    const LONG: usize = MAX_TEXT_BYTES + 8;
    let mut too_long = false;
    send_blob::<SHORT>(thread, index, |room| {
        let length = read_text(room, SHORT, address)?;
        too_long = length == SHORT - 1;
        (!too_long).then_some(length)
    });
    if too_long {
        send_blob::<LONG>(thread, index, |room| read_text(room, MAX_TEXT_BYTES + 1, address));
    }
}
