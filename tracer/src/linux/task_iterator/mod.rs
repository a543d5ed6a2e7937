//! The user registers that the kernel saved for threads that sleep, of which `/proc` shows only two.
//!
//! They lie at the top of each thread's kernel stack. A BPF task iterator copies that out; it is
//! assembled here because every offset in it comes from the running kernel's BTF.

mod assembler;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};

use assembler::{Helper, Program, Register};
use aya_obj::generated::bpf_insn;
use rustc_hash::FxHashMap;

use super::btf::Btf;
use super::{bpf, page_size};
use crate::base::arch::Arch;
use crate::base::bytes::little_endian;

const TOP_WORDS: usize = 32;
/// The thread's id, and the top of its kernel stack.
const RECORD_BYTES: usize = 8 + 8 * TOP_WORDS;

/// The registers that unwinding may need besides the two that `/proc` shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FrameRegisters {
    /// The frame pointer.
    pub fp: u64,
    /// The link register; zero on x86-64, which has none.
    pub lr: u64,
}

pub struct SavedRegisters {
    link: OwnedFd,
    /// The top of each thread's kernel stack, by thread id, as of the last run of the iterator.
    tops: FxHashMap<u32, [u64; TOP_WORDS]>,
}

impl SavedRegisters {
    pub fn new() -> io::Result<Self> {
        let btf = Btf::load().map_err(|_| io::Error::other("the kernel has no BTF"))?;
        let parts = program(&btf).zip(btf.function_id("bpf_iter_task"));
        let (code, target) = parts.ok_or(io::Error::other("the kernel has no task iterator"))?;
        Ok(Self { link: bpf::link_iterator(&code, target)?, tops: FxHashMap::default() })
    }

    /// Of a thread that sleeps at `ip` and `sp`. One run of the iterator serves many threads, so it
    /// is run again only if this one has moved since.
    pub fn of(&mut self, tid: u32, ip: u64, sp: u64) -> Option<FrameRegisters> {
        let find = |this: &Self| find_registers(this.tops.get(&tid)?, ip, sp, Arch::HOST);
        find(self).or_else(|| self.refresh().ok().and_then(|()| find(self)))
    }

    /// A thread may come back to the same `ip` and `sp` with other registers.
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
fn find_registers(top: &[u64], ip: u64, sp: u64, arch: Arch) -> Option<FrameRegisters> {
    match arch {
        // bp, eleven others, ip, cs, flags, sp.
        Arch::X86_64 => {
            let saved = top.windows(16).find(|saved| saved[12] == ip && saved[15] == sp)?;
            Some(FrameRegisters { fp: saved[0], lr: 0 })
        }
        // x29, x30, sp, pc.
        Arch::Aarch64 => {
            let saved = top.windows(4).find(|saved| saved[2..] == [sp, ip])?;
            Some(FrameRegisters { fp: saved[0], lr: saved[1] })
        }
    }
}

/// Where the program keeps things on its own stack, which grows down.
const RECORD: i16 = -(RECORD_BYTES as i16);
const SCRATCH: i16 = RECORD - 8;
/// The source address of a read, which is the helper's third argument.
const ADDRESS: Register = Register::R3;

/// The iterator's program. `None` if the kernel lacks a field that it reads. In C it would be:
///
/// ```c
/// if (!context->task) return 0;
/// level = current->thread_pid->level;
/// record.tid = context->task->thread_pid->numbers[level].nr;
/// record.top = the last TOP_WORDS of context->task->stack;
/// bpf_seq_write(context->meta->seq, &record, sizeof record);
/// ```
fn program(btf: &Btf) -> Option<Vec<bpf_insn>> {
    use Register::{FramePointer, R0, R1, R2, R3};
    // These registers survive calls.
    const CONTEXT: Register = Register::R6;
    const TASK: Register = Register::R7;
    const OFFSET_OF_ID: Register = Register::R8;
    // Fields of the iterator's context, and of its `meta`.
    const CONTEXT_META: i16 = 0;
    const CONTEXT_TASK: i16 = 8;
    const META_SEQ: i16 = 0;
    /// A thread has one `struct upid` for each PID namespace that it is in.
    const UPID_BYTES: u32 = 16;

    let member = |of, name| btf.member_offset(of, name).map(|offset| offset as i32);
    let thread_pid = member("task_struct", "thread_pid")?;
    let kernel_stack_bytes = page_size().max(16 << 10);
    let mut program = Program::default();

    // The kernel ends the iteration with a call that has no task.
    program.copy(CONTEXT, R1).load_u64(TASK, CONTEXT, CONTEXT_TASK).return_if_zero(TASK);

    // The depth of our own PID namespace says which of a thread's ids we know it by.
    program.call(Helper::GetCurrentTask).copy(ADDRESS, R0);
    follow_pointer(&mut program, thread_pid);
    read_to_stack(&mut program, member("pid", "level")?, SCRATCH, 8);
    program.load_u32(OFFSET_OF_ID, FramePointer, SCRATCH);
    program.shift_left(OFFSET_OF_ID, UPID_BYTES.ilog2());

    program.copy(ADDRESS, TASK);
    follow_pointer(&mut program, thread_pid);
    program.add_register(ADDRESS, OFFSET_OF_ID);
    read_to_stack(&mut program, member("pid", "numbers")?, RECORD, 8);

    program.copy(ADDRESS, TASK);
    follow_pointer(&mut program, member("task_struct", "stack")?);
    let top_bytes = 8 * TOP_WORDS;
    read_to_stack(&mut program, (kernel_stack_bytes - top_bytes) as i32, RECORD + 8, top_bytes);

    program.load_u64(R1, CONTEXT, CONTEXT_META).load_u64(R1, R1, META_SEQ);
    program.copy(R2, FramePointer).add(R2, RECORD.into());
    program.set(R3, RECORD_BYTES as i32).call(Helper::SeqWrite).return_zero();
    Some(program.into_instructions())
}

/// Copies kernel memory at `ADDRESS + offset` to the stack. What cannot be read becomes zeros.
fn read_to_stack(program: &mut Program, offset: i32, destination: i16, bytes: usize) {
    program.add(ADDRESS, offset);
    program.copy(Register::R1, Register::FramePointer).add(Register::R1, destination.into());
    program.set(Register::R2, bytes as i32).call(Helper::ProbeReadKernel);
}

/// `ADDRESS = *(ADDRESS + offset)`.
fn follow_pointer(program: &mut Program, offset: i32) {
    read_to_stack(program, offset, SCRATCH, 8);
    program.load_u64(ADDRESS, Register::FramePointer, SCRATCH);
}

#[cfg(test)]
mod tests {
    use super::*;

    const IP: u64 = 0x7f00_0000_1234;
    const SP: u64 = 0x7ffc_0000_5678;

    /// The positions are those of the kernel's `struct pt_regs`, which is followed by any padding.
    #[test]
    fn registers_are_found_however_the_kernel_pads_them() {
        for padding in [0, 2, 8] {
            let mut x86 = vec![7; 21 + padding];
            x86[4] = 0xf0;
            x86[16] = IP;
            x86[19] = SP;
            let found = find_registers(&x86, IP, SP, Arch::X86_64);
            assert_eq!(found, Some(FrameRegisters { fp: 0xf0, lr: 0 }));
            assert_eq!(find_registers(&x86, IP, SP + 8, Arch::X86_64), None);

            let mut arm = vec![7; 34 + padding];
            arm[29..33].copy_from_slice(&[0xf0, 0x1e, SP, IP]);
            let found = find_registers(&arm, IP, SP, Arch::Aarch64);
            assert_eq!(found, Some(FrameRegisters { fp: 0xf0, lr: 0x1e }));
            assert_eq!(find_registers(&arm, IP + 4, SP, Arch::Aarch64), None);
        }
    }
}
