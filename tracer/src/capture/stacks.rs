//! Turns the stacks that the probes capture into names, each distinct one once.

use std::sync::Arc;

use npu_trace_common::stacks::{Code, PythonFrame};
use rustc_hash::FxHashMap;

use crate::base::cache::Cache;
use crate::inspect::AddressSpace;
use crate::inspect::stacks::native::{Registers, Unwinder};
use crate::inspect::stacks::python::{Interpreter, decode_text};
use crate::linux::process::read_memory;
use crate::model::event::{GapKind, Metadata, ProbeEvent, ProcessId};
use crate::model::frames::{Frame, Stacks};

pub const MAX_STACKS: usize = 16384;
const MAX_CODES: usize = 16384;
const MAX_LINE_TABLE_BYTES: usize = 1 << 20;

/// What the ring holds for stacks, beside the events.
#[derive(Default)]
pub struct Captured {
    pub python: Option<Arc<[u8]>>,
    pub native: Option<Arc<[u8]>>,
    codes: Cache<u64, CodeNames, MAX_CODES>,
}

struct CodeNames {
    file: Option<Arc<str>>,
    function: Option<Arc<str>>,
    first_line: u32,
    line_table: Box<[u8]>,
    /// The address and length of a table that was too long to send.
    whole_table: Option<(u64, usize)>,
}

impl Captured {
    /// Inlined, its kilobytes of stack would be set up for every event.
    #[cold]
    #[inline(never)]
    pub fn add_code(&mut self, event: &[u8]) {
        if event.len() < size_of::<Code>() {
            return;
        }
        // SAFETY: the slice is long enough, and the struct is valid for any bytes.
        let code = unsafe { event.as_ptr().cast::<Code>().read_unaligned() };
        fn sent(room: &[u8], [length, _]: [u32; 2]) -> &[u8] {
            &room[..(length as usize).min(room.len() - 1)]
        }
        let text = |room: &[u8], form: [u32; 2]| decode_text(form[1].into(), sent(room, form));
        let table_bytes = code.forms[2][0] as usize;
        let is_cut = (code.line_table.len()..MAX_LINE_TABLE_BYTES).contains(&table_bytes);
        let names = CodeNames {
            file: text(&code.file, code.forms[0]),
            function: text(&code.name, code.forms[1]),
            first_line: code.first_line as u32,
            line_table: sent(&code.line_table, code.forms[2]).into(),
            whole_table: is_cut.then_some((code.line_table_address, table_bytes)),
        };
        self.codes.put(code.key, names);
    }

    fn python_frames(&self, raw: &[u8], space: &AddressSpace) -> Vec<Frame> {
        let Some(Ok(interpreter)) = Interpreter::find(space) else { return Vec::new() };
        let named = |frame: PythonFrame| {
            let Some(code) = self.codes.peek(&frame.code) else { return Frame::default() };
            let line_by = |table: &[u8]| interpreter.line(table, code.first_line, frame.offset);
            let line = line_by(&code.line_table).or_else(|| {
                let (address, length) = code.whole_table?;
                let mut table = vec![0; length];
                read_memory(space.thread?.0, address, &mut table).ok()?;
                line_by(&table).filter(|_| table.starts_with(&code.line_table))
            });
            Frame {
                function: code.function.clone(),
                file: code.file.clone(),
                line,
                ..Frame::default()
            }
        };
        python_frames(raw).map(named).collect()
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word))
}

fn python_frames(raw: &[u8]) -> impl Iterator<Item = PythonFrame> {
    let frame = |bytes| {
        let mut words = words(bytes);
        Some(PythonFrame { code: words.next().filter(|&code| code != 0)?, offset: words.next()? })
    };
    raw.chunks_exact(size_of::<PythonFrame>()).filter_map(frame)
}

#[derive(PartialEq, Eq, Hash)]
struct StackKey {
    process: ProcessId,
    native: Vec<u64>,
    /// The code object and the offset in it of each frame.
    python: Vec<(u64, u64)>,
}

#[derive(Default)]
pub struct StackNamer {
    unwinder: Unwinder,
    known: FxHashMap<StackKey, u32>,
    last_id: u32,
    has_overflowed: bool,
}

impl StackNamer {
    /// Gives the event the id of its stacks. If they are new, gives the metadata to precede it.
    pub fn name(
        &mut self,
        captured: &mut Captured,
        process: ProcessId,
        space: &AddressSpace,
        event: &mut ProbeEvent,
    ) -> Option<Metadata> {
        let python = captured.python.take().unwrap_or_default();
        let addresses = captured.native.take().and_then(|native| {
            let (registers, stack) = native.split_at_checked(24)?;
            let [ip, sp, fp] = words(registers).collect::<Vec<_>>().try_into().ok()?;
            // The ip is a return address, and the call lies just before it.
            Some(
                self.unwinder
                    .unwind(space, Registers { ip: ip.wrapping_sub(1), sp, fp, lr: 0 }, stack)
                    .0,
            )
        });
        // A frame whose names were lost must not hide them once they come.
        let identity = |frame: PythonFrame| {
            (if captured.codes.promote(&frame.code) { frame.code } else { 0 }, frame.offset)
        };
        let key = StackKey {
            process,
            native: addresses.unwrap_or_default(),
            python: python_frames(&python).map(identity).collect(),
        };
        if let Some(&id) = self.known.get(&key) {
            event.stacks = id;
            return None;
        }
        if self.known.len() >= MAX_STACKS {
            let sentence = format!(
                "There are more than {MAX_STACKS} distinct stacks, so later ones are missing."
            );
            return (!std::mem::replace(&mut self.has_overflowed, true))
                .then(|| Metadata::gap(GapKind::Evicted, 1, sentence));
        }
        let stack =
            key.native.iter().flat_map(|&address| self.unwinder.frames(space, address)).collect();
        let stacks =
            Arc::new(Stacks { stack, python_stack: captured.python_frames(&python, space) });
        self.last_id += 1;
        event.stacks = self.last_id;
        self.known.insert(key, event.stacks);
        Some(Metadata::Stacks { process, id: event.stacks, stacks })
    }

    pub fn forget(&mut self, process: ProcessId) {
        self.known.retain(|key, _| key.process != process);
    }
}
