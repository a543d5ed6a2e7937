//! Sending the entries that a doorbell announces, while they are still in their queue.

use npu_trace_common::{InProcess, MAX_BLOB_BYTES, QueueLayout, doorbell};

use crate::registers::read_integer;
use crate::thread::Thread;
use crate::{maps, ring};

#[inline(never)]
pub fn announced(thread: &mut Thread, layout: &QueueLayout) {
    let tag = read_integer(thread.event.words[0], 8);
    thread.event.words[doorbell::OUTCOME] = match tag {
        Some(tag) if tag as i64 >= 0 => doorbell::OTHER_SIGNAL,
        Some(_) if send_entries(thread, layout).is_some() => doorbell::READ,
        _ => doorbell::UNREADABLE,
    };
}

/// Gives how many there were, or `None` if the queue cannot be read.
#[inline(always)]
fn send_entries(thread: &mut Thread, layout: &QueueLayout) -> Option<u64> {
    let queue = read_integer(thread.event.words[0] + u64::from(layout.queue), 8)?;
    thread.event.words[doorbell::QUEUE] = queue;
    thread.event.words[doorbell::QUEUE_ID] = read_integer(queue + u64::from(layout.id), 8)?;
    find_first(thread, layout);
    let base = read_integer(queue + u64::from(layout.base), 8)?;
    let size = read_integer(queue + u64::from(layout.size), 4)?;
    let last = thread.event.words[1];
    let first = thread.event.words[doorbell::FIRST];
    let entry_bytes = u64::from(layout.entry_bytes);
    let count = (last - first + 1).min(size).min((MAX_BLOB_BYTES as u64).checked_div(entry_bytes)?);
    let first = last + 1 - count;
    thread.event.words[doorbell::FIRST] = first;
    let position = first.checked_rem(size)?;
    let before_wrap = count.min(size - position);
    let after_wrap = maps::opaque(((count - before_wrap) * entry_bytes) as usize);
    let length = maps::opaque((before_wrap * entry_bytes) as usize);
    ring::send_bytes(thread, 0, base + position * entry_bytes, length);
    if after_wrap != 0 {
        ring::send_bytes(thread, 1, base, after_wrap);
    }
    Some(count)
}

/// Threads race here. That only sends an entry twice, which the reader notices.
#[inline(never)]
fn find_first(thread: &mut Thread, layout: &QueueLayout) {
    let words = &mut thread.event.words;
    let last = words[1];
    let queue = words[doorbell::QUEUE];
    // A new queue may get the address of an old one, but not its id.
    let key = InProcess { value: queue ^ (words[doorbell::QUEUE_ID] << 48), ..thread.me };
    let next = match maps::NEXT_ENTRIES.get_ptr_mut(key) {
        // SAFETY: the value stays allocated while the program runs, and a lost update is harmless.
        Some(next) => unsafe { next.replace((*next).max(last + 1)) },
        None => {
            let _ = maps::NEXT_ENTRIES.insert(key, last + 1, 0);
            read_integer(queue + u64::from(layout.consumed), 8).unwrap_or(last)
        }
    };
    words[doorbell::FIRST] = next.min(last);
}
