//! The CPython frames of the calling thread.
//!
//! The verifier walks every turn of these loops, so their bodies have almost no branches: a read
//! that fails gives zero, and lengths are capped by arithmetic.

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::helpers::generated::{
    bpf_get_current_task, bpf_probe_read_kernel, bpf_probe_read_user,
};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, LruHashMap};
use npu_trace_common::stacks::{
    CODE, Code, MAX_PYTHON_FRAMES, MAX_PYTHON_THREADS, OWNED_BY_C_STACK, PYTHON_BLOB, PythonFrame,
    PythonLayout, object,
};
use npu_trace_common::{InProcess, counter};

use crate::maps::Changing;
use crate::thread::Thread;
use crate::{maps, ring, totals};

/// A code object is sent again after this long, in case the reader has forgotten it.
const CODE_LIFETIME_NS: u64 = 10_000_000_000;
/// The kernel's pointer lies this close after the start of glibc's thread.
const PTHREAD_BYTES: u64 = 4096;

#[map]
static INTERPRETERS: HashMap<u64, PythonLayout> = HashMap::with_max_entries(4096, 0);
/// When each code object was last sent. Only a cache.
#[map]
static SENT_CODES: LruHashMap<InProcess, u64> = LruHashMap::with_max_entries(8192, 0);

#[inline(always)]
fn peek(base: u64, offset: impl Into<u64>) -> u64 {
    let mut value = 0u64;
    // SAFETY: `value` has room for eight bytes, and the helper checks the source.
    unsafe {
        bpf_probe_read_user((&raw mut value).cast(), 8, base.wrapping_add(offset.into()) as _)
    };
    value
}

#[inline(never)]
pub fn send_frames(thread: &mut Thread) {
    let Some(layout) = maps::lookup(&INTERPRETERS, &thread.me.process) else { return };
    let mut frame = innermost_frame(layout);
    if frame == 0 {
        return;
    }
    let process = thread.me.process;
    ring::send_blob::<{ MAX_PYTHON_FRAMES * size_of::<PythonFrame>() }>(
        thread,
        PYTHON_BLOB,
        |room| {
            // SAFETY: the room is aligned and of this size, and the frames hold only integers.
            let frames = unsafe { &mut *room.cast::<[PythonFrame; MAX_PYTHON_FRAMES]>() };
            let mut length = 0;
            while length < MAX_PYTHON_FRAMES && frame != 0 {
                frame = read_frame(&mut frames[length], frame, layout, process);
                length += 1;
            }
            Some(length * size_of::<PythonFrame>())
        },
    );
}

/// Searches the interpreter's list of threads for the calling one. Zero if it is not found.
#[inline(never)]
fn innermost_frame(layout: Changing<PythonLayout>) -> u64 {
    let mut inside_pthread = 0u64;
    // SAFETY: there is room for eight bytes, and the helper checks the source.
    unsafe {
        let field = bpf_get_current_task() + u64::from(layout.read().task_thread_pointer);
        bpf_probe_read_kernel((&raw mut inside_pthread).cast(), 8, field as _);
    }
    let mut state = peek(peek(layout.read().interpreter, 0u64), layout.read().first_thread);
    for _ in 0..MAX_PYTHON_THREADS {
        if state == 0 {
            // The thread runs no Python.
            return 0;
        }
        if inside_pthread.wrapping_sub(peek(state, layout.read().thread_id) + 1) < PTHREAD_BYTES {
            let frame = peek(state, layout.read().thread_frame);
            return if layout.read().frame_is_indirect != 0 {
                peek(frame, layout.read().inner_frame)
            } else {
                frame
            };
        }
        state = peek(state, layout.read().next_thread);
    }
    if state != 0 {
        totals::count(counter::PYTHON_THREAD_NOT_FOUND);
    }
    0
}

/// Gives the next frame outwards.
#[inline(never)]
fn read_frame(
    into: &mut PythonFrame,
    frame: u64,
    layout: Changing<PythonLayout>,
    process: u64,
) -> u64 {
    let code = peek(frame, layout.read().frame_code);
    // Without owners this reads the low byte of a reference count, so the offset is mixed in.
    let owner = peek(frame, layout.read().frame_owner) & 0xff
        | u64::from(layout.read().code_instructions == 0) << 8;
    let instruction = peek(frame, layout.read().frame_instruction);
    into.offset = match layout.read().code_instructions {
        0 => u64::from(instruction as u32) * 2,
        start => instruction.wrapping_sub(code).wrapping_sub(start.into()),
    };
    into.code = if owner == OWNED_BY_C_STACK { 0 } else { describe(code, layout, process) };
    peek(frame, layout.read().previous_frame)
}

/// Gives the key of a code object, which differs from that of an earlier one at its address.
#[inline(never)]
fn describe(code: u64, layout: Changing<PythonLayout>, process: u64) -> u64 {
    let file = peek(code, layout.read().code_file);
    let name = peek(code, layout.read().code_name);
    let table = peek(code, layout.read().code_line_table);
    let first_line = peek(code, layout.read().code_first_line) & 0xffff_ffff;
    let mix =
        |key: u64, part: u64| (key.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let key =
        mix(mix(mix(mix(mix(0, code), file), table), first_line), peek(name, object::TEXT_HASH));
    let cached = InProcess { process, value: key };
    // SAFETY: the helper takes no arguments.
    let now = unsafe { bpf_ktime_get_ns() };
    let sent = maps::last_sent_ns(&SENT_CODES, cached);
    if sent.is_some_and(|sent| now.wrapping_sub(sent) < CODE_LIFETIME_NS) {
        return key;
    }
    let Some(mut entry) = maps::EVENTS.reserve::<Code>(0) else { return key };
    // SAFETY: the event holds only integers, and the reader looks only at what is set here.
    let event = unsafe { entry.assume_init_mut() };
    event.header.tag = CODE;
    event.key = key;
    event.first_line = first_line;
    event.line_table_address = table + object::BYTES_DATA;
    event.forms[0] = copy_text(&mut event.file, file, layout);
    event.forms[1] = copy_text(&mut event.name, name, layout);
    event.forms[2] =
        [copy(&mut event.line_table, table + object::BYTES_DATA, peek(table, object::LENGTH)), 1];
    entry.submit(BPF_RB_NO_WAKEUP.into());
    let _ = SENT_CODES.insert(cached, now, 0);
    key
}

#[inline(always)]
fn copy_text<const ROOM: usize>(
    room: &mut [u8; ROOM],
    text: u64,
    layout: Changing<PythonLayout>,
) -> [u32; 2] {
    let (start, width) = layout.read().text_form(peek(text, object::TEXT_STATE));
    [copy(room, text + start, peek(text, object::LENGTH) * width), width as u32]
}

/// `ROOM` is a power of two, and its last byte stays unused.
#[inline(always)]
fn copy<const ROOM: usize>(room: &mut [u8; ROOM], source: u64, length: u64) -> u32 {
    let length = length as u32 as usize;
    let overflow = (maps::opaque((ROOM - 1).wrapping_sub(length)) as isize >> 63) as usize;
    let capped = maps::opaque(length | overflow) & (ROOM - 1);
    // SAFETY: there is room for `capped` bytes, and the helper checks the source.
    unsafe { bpf_probe_read_user(room.as_mut_ptr().cast(), capped as u32, source as _) };
    length as u32
}
