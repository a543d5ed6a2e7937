//! CPython 3.10 to 3.13: where it keeps its frames, and how it writes strings and line numbers.

use std::sync::Arc;

use npu_trace_common::stacks::PythonLayout;

use crate::base::bytes::little_endian;
use crate::inspect::{AddressSpace, Elf};

/// What a file says of the interpreter in it.
#[derive(Clone, Debug)]
pub struct Build {
    /// Here `interpreter` is still an address within the file.
    layout: PythonLayout,
}

pub struct Interpreter {
    pub layout: PythonLayout,
}

const V3_10: PythonLayout = PythonLayout {
    interpreter: 40,
    task_thread_pointer: 0,
    first_thread: 8,
    next_thread: 8,
    thread_id: 176,
    native_thread_id: 0,
    thread_frame: 24,
    inner_frame: 0,
    frame_is_indirect: 0,
    previous_frame: 24,
    frame_code: 32,
    frame_instruction: 96,
    frame_owner: 0,
    code_instructions: 0,
    code_file: 104,
    code_name: 112,
    code_line_table: 120,
    code_first_line: 40,
    ascii_text: 48,
    wide_text: 72,
    minor_version: 10,
};

const V3_11: PythonLayout = PythonLayout {
    interpreter: 48,
    first_thread: 16,
    thread_id: 152,
    native_thread_id: 160,
    thread_frame: 56,
    inner_frame: 8,
    frame_is_indirect: 1,
    previous_frame: 48,
    frame_instruction: 56,
    frame_owner: 69,
    code_instructions: 184,
    code_file: 112,
    code_name: 120,
    code_line_table: 136,
    code_first_line: 72,
    minor_version: 11,
    ..V3_10
};

const V3_12: PythonLayout = PythonLayout {
    first_thread: 72,
    thread_id: 136,
    native_thread_id: 144,
    inner_frame: 0,
    previous_frame: 8,
    frame_code: 0,
    frame_owner: 70,
    code_instructions: 192,
    code_first_line: 68,
    ascii_text: 40,
    wide_text: 56,
    minor_version: 12,
    ..V3_11
};

/// Two offsets moved between patch releases of 3.13. They are read from the table for debuggers
/// that `_PyRuntime` starts with.
const V3_13: PythonLayout = PythonLayout {
    thread_id: 152,
    native_thread_id: 160,
    thread_frame: 72,
    frame_is_indirect: 0,
    code_instructions: 200,
    minor_version: 13,
    ..V3_12
};

impl Build {
    /// `None` for a file that holds no CPython, and the reason for one that is not known.
    pub fn of(elf: &Elf) -> Option<Result<Self, String>> {
        // The last three are defined only by certain versions and builds, and so tell them apart.
        let names =
            ["_PyRuntime", "Py_Version", "PyIter_Send", "_Py_DecRefShared", "_Py_ForgetReference"];
        let [runtime, version, since_3_10, free_threaded, traces_references] = elf.exported(names);
        let runtime = runtime?;
        let read =
            |address: u64, width| little_endian(&elf.bytes_at(address, width as u64)?, 0, width);
        let minor = match version {
            Some(address) => read(address, 4).map(|version| version >> 16 & 0xff),
            None => since_3_10.map(|_| 10),
        };
        let published = || {
            let interpreters = read(runtime + 40, 4)?;
            let first_thread = read(runtime + 72, 4)? as u32;
            let layout = PythonLayout { interpreter: interpreters + 8, first_thread, ..V3_13 };
            (elf.bytes_at(runtime, 8)? == b"xdebugpy").then_some(layout)
        };
        let layout = match minor {
            _ if free_threaded.is_some() => Err("a free-threaded build".to_owned()),
            _ if traces_references.is_some() => Err("a debug build".to_owned()),
            Some(10) => Ok(V3_10),
            Some(11) => Ok(V3_11),
            Some(12) => Ok(V3_12),
            Some(13) => published().ok_or_else(|| "an unusual build of 3.13".to_owned()),
            Some(minor) => Err(format!("version 3.{minor}")),
            None => Err("older than 3.10".to_owned()),
        };
        let from_start = runtime.wrapping_sub(elf.first_address());
        Some(layout.map(|layout| Self {
            layout: PythonLayout {
                interpreter: from_start.wrapping_add(layout.interpreter),
                ..layout
            },
        }))
    }
}

impl Interpreter {
    pub fn find(space: &AddressSpace) -> Option<Result<Self, String>> {
        // A launcher may hold a copy of the symbol that the library's code does not use.
        let builds = space
            .files
            .iter()
            .filter_map(|(key, file)| Some((key, file.contents.python.as_ref()?)));
        let (key, build) = builds.max_by_key(|(_, build)| build.is_ok())?;
        let start = space
            .mappings
            .iter()
            .find(|mapping| mapping.file == *key && mapping.offset == 0)?
            .start;
        Some(build.clone().map(|Build { layout }| Self {
            layout: PythonLayout { interpreter: start.wrapping_add(layout.interpreter), ..layout },
        }))
    }

    /// The line of the instruction at `offset` bytes, by a code object's line table.
    pub fn line(&self, table: &[u8], first_line: u32, offset: u64) -> Option<u32> {
        match self.layout.minor_version {
            10 => line_in_pairs(table, first_line.into(), offset),
            _ => line_in_locations(table, first_line.into(), offset),
        }
        .and_then(|line| u32::try_from(line).ok())
    }
}

/// Each pair is a length of code and a change of line.
fn line_in_pairs(table: &[u8], mut line: i64, offset: u64) -> Option<i64> {
    let mut end = 0;
    for &[length, change] in table.as_chunks().0 {
        let has_line = change as i8 != i8::MIN;
        line += if has_line { i64::from(change as i8) } else { 0 };
        end += u64::from(length);
        if offset < end {
            return has_line.then_some(line);
        }
    }
    None
}

/// Each entry starts with a byte that has its top bit set, a form, and a length of code.
fn line_in_locations(table: &[u8], mut line: i64, offset: u64) -> Option<i64> {
    let mut end = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => {
                let length = entry[1..].iter().take(5).position(|byte| byte & 64 == 0)? + 1;
                let digits = entry[1..=length].iter().rev();
                let folded = digits.fold(0, |sum, byte| sum << 6 | i64::from(byte & 63));
                if folded & 1 == 1 { -(folded >> 1) } else { folded >> 1 }
            }
            _ => 0,
        };
        end += 2 * u64::from((entry[0] & 7) + 1);
        if offset < end {
            return (form != 15).then_some(line);
        }
    }
    None
}

/// The characters of a string, each `width` bytes wide.
pub fn decode_text(width: u64, bytes: &[u8]) -> Option<Arc<str>> {
    let width = Some(width as usize).filter(|width| [1, 2, 4].contains(width))?;
    let character = |unit| char::from_u32(little_endian(unit, 0, width)? as u32);
    let text: String =
        bytes.chunks_exact(width).map(|unit| character(unit).unwrap_or('\u{fffd}')).collect();
    Some(text.into())
}
