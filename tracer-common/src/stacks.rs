//! What the probes capture of a call's stacks.

use crate::Header;

/// The bits of a plan's `stacks`.
pub const PYTHON: u8 = 1;
pub const NATIVE: u8 = 2;
/// The blobs after those of the arguments.
pub const PYTHON_BLOB: u8 = crate::MAX_BLOBS as u8;
pub const NATIVE_BLOB: u8 = PYTHON_BLOB + 1;
/// The tag of a [`Code`] event.
pub const CODE: u8 = 16;

pub const MAX_PYTHON_FRAMES: usize = 24;
pub const MAX_PYTHON_THREADS: usize = 128;
/// A native blob is the caller's ip, sp and frame pointer, and then up to this much of its stack.
pub const NATIVE_STACK_BYTES: usize = 32768;
/// The `owner` of a frame that only marks an entry into the interpreter.
pub const OWNED_BY_C_STACK: u64 = 3;

/// Where a CPython keeps things. All but the first two are offsets into its structs.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct PythonLayout {
    /// The address of the pointer to the main interpreter.
    pub interpreter: u64,
    /// Where the kernel's task has its pointer into glibc's thread, which names the thread to Python.
    pub task_thread_pointer: u32,
    pub first_thread: u32,
    pub next_thread: u32,
    pub thread_id: u32,
    /// The kernel's id of the thread; zero before 3.11.
    pub native_thread_id: u32,
    pub thread_frame: u32,
    /// If `frame_is_indirect`, `thread_frame` leads to a struct with the frame at this offset.
    pub inner_frame: u32,
    pub frame_is_indirect: u32,
    pub previous_frame: u32,
    pub frame_code: u32,
    pub frame_instruction: u32,
    /// Zero where frames have no owner.
    pub frame_owner: u32,
    /// Zero where `frame_instruction` is the index of an instruction and not a pointer to one.
    pub code_instructions: u32,
    pub code_file: u32,
    pub code_name: u32,
    pub code_line_table: u32,
    pub code_first_line: u32,
    pub ascii_text: u32,
    pub wide_text: u32,
    pub minor_version: u32,
}

/// Offsets that are the same in every version.
pub mod object {
    pub const LENGTH: u64 = 16;
    pub const TEXT_HASH: u64 = 24;
    pub const TEXT_STATE: u64 = 32;
    pub const BYTES_DATA: u64 = 32;
}

impl PythonLayout {
    /// Where a string's characters start, and how wide each is.
    #[inline(always)]
    pub const fn text_form(&self, state: u64) -> (u64, u64) {
        let saved = self.wide_text.wrapping_sub(self.ascii_text) as u64 * (state >> 6 & 1);
        ((self.wide_text as u64).wrapping_sub(saved), state >> 2 & 7)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PythonFrame {
    /// The key of its [`Code`].
    pub code: u64,
    /// In bytes from the start of the code.
    pub offset: u64,
}

/// The names in a code object, sent ahead because the object may be gone when the reader comes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Code {
    pub header: Header,
    pub key: u64,
    pub first_line: u64,
    pub line_table_address: u64,
    /// Of the three below: the length in bytes, which may be more than fits, and a character's width.
    pub forms: [[u32; 2]; 3],
    pub file: [u8; 1024],
    pub name: [u8; 256],
    pub line_table: [u8; 8192],
}
