//! The CPython frames of another process's threads, read from its memory while it runs.
//!
//! The frames of a thread that waits do not change. Those of one that runs Python code may, and
//! then a read fails or gives a stack that differs from the last, which is just as telling.

use std::cell::LazyCell;
use std::sync::Arc;

use npu_trace_common::stacks::{OWNED_BY_C_STACK, object};

use crate::base::arch::Arch;
use crate::inspect::stacks::python::{Interpreter, decode_text};
use crate::linux::process::read_memory;
use crate::linux::procfs::Task;
use crate::model::frames::Frame;

const MAX_THREADS: usize = 8192;
const MAX_FRAMES: usize = 256;
const MAX_TEXT_CHARS: u64 = 1024;
const MAX_LINE_TABLE_BYTES: u64 = 1 << 20;
/// Where glibc's thread holds the kernel's id. Python's own copy of that id is missing in 3.10,
/// and stale after a fork in some later releases.
const PTHREAD_TID: u32 = if matches!(Arch::HOST, Arch::X86_64) { 0x2d0 } else { 0xd0 };

/// Gives the stack of any thread of the process that `reader` is in, innermost first.
pub fn stacks(interpreter: &Interpreter, reader: Task) -> impl Fn(Task) -> Option<Vec<Frame>> {
    let memory = Memory { interpreter, reader };
    let states = LazyCell::new(move || memory.thread_states());
    move |thread| {
        let tid: u64 = thread.status("NSpid")?.split_whitespace().last()?.parse().ok()?;
        let by_glibc = states.iter().filter(|state| state.glibc_tid == Some(tid));
        let by_python = states.iter().filter(|state| state.python_tid == Some(tid));
        by_glibc.chain(by_python).find_map(|state| memory.stack(state.address))
    }
}

/// A `PyThreadState`, with the kernel's id of its thread according to glibc and to Python.
struct ThreadState {
    address: u64,
    glibc_tid: Option<u64>,
    python_tid: Option<u64>,
}

#[derive(Clone, Copy)]
struct Memory<'a> {
    interpreter: &'a Interpreter,
    reader: Task,
}

impl Memory<'_> {
    fn bytes(&self, base: u64, offset: impl Into<u64>, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        let read = read_memory(self.reader.0, base.checked_add(offset.into())?, &mut bytes).ok()?;
        (read == bytes.len()).then_some(bytes)
    }

    fn number(&self, base: u64, offset: impl Into<u64>, width: u64) -> Option<u64> {
        crate::base::bytes::little_endian(&self.bytes(base, offset, width)?, 0, width as usize)
    }

    fn pointer(&self, base: u64, offset: u32) -> Option<u64> {
        self.number(base, offset, 8).filter(|&address| address != 0)
    }

    fn thread_states(&self) -> Vec<ThreadState> {
        let layout = &self.interpreter.layout;
        let interpreter = self.pointer(layout.interpreter, 0);
        let first = interpreter.and_then(|address| self.pointer(address, layout.first_thread));
        let python_tid_offset = Some(layout.native_thread_id).filter(|&offset| offset != 0);
        let read_state = |address| {
            let pthread = self.pointer(address, layout.thread_id);
            ThreadState {
                address,
                glibc_tid: pthread.and_then(|pthread| self.number(pthread, PTHREAD_TID, 4)),
                python_tid: python_tid_offset.and_then(|offset| self.number(address, offset, 8)),
            }
        };
        let states = std::iter::successors(first, |&state| self.pointer(state, layout.next_thread));
        states.take(MAX_THREADS).map(read_state).collect()
    }

    fn stack(&self, state: u64) -> Option<Vec<Frame>> {
        let layout = &self.interpreter.layout;
        let mut first = self.pointer(state, layout.thread_frame)?;
        if layout.frame_is_indirect != 0 {
            first = self.pointer(first, layout.inner_frame)?;
        }
        let is_code = |&frame: &u64| {
            layout.frame_owner == 0
                || self.number(frame, layout.frame_owner, 1) != Some(OWNED_BY_C_STACK)
        };
        let frames =
            std::iter::successors(Some(first), |&frame| self.pointer(frame, layout.previous_frame));
        frames.take(MAX_FRAMES).filter(is_code).map(|frame| self.frame(frame)).collect()
    }

    fn frame(&self, frame: u64) -> Option<Frame> {
        let layout = &self.interpreter.layout;
        let code = self.pointer(frame, layout.frame_code)?;
        let offset = match layout.code_instructions {
            0 => self.number(frame, layout.frame_instruction, 4)? * 2,
            start => self
                .number(frame, layout.frame_instruction, 8)?
                .wrapping_sub(code)
                .wrapping_sub(start.into()),
        };
        let table = self.pointer(code, layout.code_line_table)?;
        let length = self.number(table, object::LENGTH, 8)?.min(MAX_LINE_TABLE_BYTES);
        let table = self.bytes(table, object::BYTES_DATA, length)?;
        let first_line = self.number(code, layout.code_first_line, 4)? as u32;
        Some(Frame {
            function: Some(self.text(self.pointer(code, layout.code_name)?)?),
            file: Some(self.text(self.pointer(code, layout.code_file)?)?),
            line: self.interpreter.line(&table, first_line, offset),
            ..Frame::default()
        })
    }

    fn text(&self, text: u64) -> Option<Arc<str>> {
        let (start, width) =
            self.interpreter.layout.text_form(self.number(text, object::TEXT_STATE, 4)?);
        let length = self.number(text, object::LENGTH, 8)?.min(MAX_TEXT_CHARS);
        decode_text(width, &self.bytes(text, start, length * width)?)
    }
}
