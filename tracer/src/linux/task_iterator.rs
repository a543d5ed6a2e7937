//! The user registers that the kernel saved for threads that sleep, of which `/proc` shows only two.
//!
//! They lie at the top of each thread's kernel stack. A BPF task iterator copies that out; it is
//! assembled here because every offset in it comes from the running kernel's BTF.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};

use aya_obj::generated::bpf_insn;
use rustc_hash::FxHashMap;

use super::btf::Btf;
use super::{bpf, page_size};
use crate::base::arch::Arch;
use crate::base::bytes::little_endian;

const TOP_WORDS: usize = 32;
/// The thread's id, and the top of its kernel stack.
const RECORD_BYTES: usize = 8 + 8 * TOP_WORDS;

pub struct SavedRegisters {
    link: OwnedFd,
    tops: FxHashMap<u32, [u64; TOP_WORDS]>,
}

impl SavedRegisters {
    pub fn new() -> io::Result<Self> {
        let btf = Btf::load().map_err(|_| io::Error::other("the kernel has no BTF"))?;
        let parts = program(&btf).zip(btf.function_id("bpf_iter_task"));
        let (code, target) = parts.ok_or(io::Error::other("the kernel has no task iterator"))?;
        Ok(Self { link: bpf::link_iterator(&code, target)?, tops: FxHashMap::default() })
    }

    /// The frame pointer and link register of a thread that sleeps at `ip` and `sp`.
    pub fn of(&mut self, tid: u32, ip: u64, sp: u64) -> Option<(u64, u64)> {
        let find = |this: &Self| find_registers(this.tops.get(&tid)?, ip, sp, Arch::HOST);
        find(self).or_else(|| self.refresh().ok().and_then(|()| find(self)))
    }

    pub fn forget(&mut self) {
        self.tops.clear();
    }

    fn refresh(&mut self) -> io::Result<()> {
        let mut bytes = Vec::new();
        File::from(bpf::start_iterator(self.link.as_fd())?).read_to_end(&mut bytes)?;
        let parse = |record: &[u8]| {
            let word = |index: usize| little_endian(record, 8 * index, 8).unwrap_or(0);
            (word(0) as u32, std::array::from_fn(|index| word(index + 1)))
        };
        self.tops = bytes.chunks_exact(RECORD_BYTES).map(parse).collect();
        Ok(())
    }
}

/// Kernels pad `pt_regs` differently, so it is found by the two registers that are known.
fn find_registers(top: &[u64], ip: u64, sp: u64, arch: Arch) -> Option<(u64, u64)> {
    match arch {
        // bp, eleven others, ip, cs, flags, sp.
        Arch::X86_64 => {
            top.windows(16).find(|it| (it[12], it[15]) == (ip, sp)).map(|it| (it[0], 0))
        }
        // x29, x30, sp, pc.
        Arch::Aarch64 => top.windows(4).find(|it| it[2..] == [sp, ip]).map(|it| (it[0], it[1])),
    }
}

fn instruction(code: u8, dst: u8, src: u8, off: i16, imm: i32) -> bpf_insn {
    let registers = bpf_insn::new_bitfield_1(dst, src);
    bpf_insn { code, _bitfield_align_1: [], _bitfield_1: registers, off, imm }
}

fn program(btf: &Btf) -> Option<Vec<bpf_insn>> {
    const GET_CURRENT_TASK: i32 = 35;
    const PROBE_READ_KERNEL: i32 = 113;
    const SEQ_WRITE: i32 = 127;
    const UPID_SHIFT: i32 = 4;
    // Registers that survive calls, and places on the program's stack.
    let (context, task, level, frame) = (6, 7, 8, 10);
    let record = -(RECORD_BYTES as i16);
    let scratch = record - 8;

    let copy = |dst, src| instruction(0xbf, dst, src, 0, 0);
    let set = |dst, value| instruction(0xb7, dst, 0, 0, value);
    let add = |dst, value| instruction(0x07, dst, 0, 0, value);
    let load = |dst, src, offset| instruction(0x79, dst, src, offset, 0);
    let call = |helper| instruction(0x85, 0, 0, 0, helper);
    // Reads from r3 plus an offset. What cannot be read becomes zeros.
    let read = |offset: i32, place: i16, bytes: usize| {
        [
            add(3, offset),
            copy(1, frame),
            add(1, place.into()),
            set(2, bytes as i32),
            call(PROBE_READ_KERNEL),
        ]
    };
    let follow = |offset| [&read(offset, scratch, 8)[..], &[load(3, frame, scratch)]].concat();
    let member = |of, name| btf.member_offset(of, name).map(|offset| offset as i32);
    let thread_pid = member("task_struct", "thread_pid")?;
    let stack_bytes = page_size().max(16 << 10);
    let finish = [set(0, 0), instruction(0x95, 0, 0, 0, 0)];

    let parts: [&[bpf_insn]; _] = [
        // The last call has no task.
        &[copy(context, 1), load(task, context, 8), instruction(0x55, task, 0, 2, 0)],
        &finish,
        // The depth of our own PID namespace says which of a thread's ids we know it by.
        &[call(GET_CURRENT_TASK), copy(3, 0)],
        &follow(thread_pid),
        &read(member("pid", "level")?, scratch, 8),
        &[instruction(0x61, level, frame, scratch, 0), instruction(0x67, level, 0, 0, UPID_SHIFT)],
        &[copy(3, task)],
        &follow(thread_pid),
        &[instruction(0x0f, 3, level, 0, 0)],
        &read(member("pid", "numbers")?, record, 8),
        &[copy(3, task)],
        &follow(member("task_struct", "stack")?),
        &read((stack_bytes - 8 * TOP_WORDS) as i32, record + 8, 8 * TOP_WORDS),
        // context->meta->seq
        &[load(1, context, 0), load(1, 1, 0), copy(2, frame), add(2, record.into())],
        &[set(3, RECORD_BYTES as i32), call(SEQ_WRITE)],
        &finish,
    ];
    Some(parts.concat())
}
