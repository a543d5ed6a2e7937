//! The few BPF instructions that the task iterator needs, by name.

use aya_obj::generated::bpf_insn;

/// A call takes its arguments in `R1` to `R5`, overwrites them, and gives its result in `R0`.
#[derive(Clone, Copy)]
pub enum Register {
    R0 = 0,
    R1 = 1,
    R2 = 2,
    R3 = 3,
    R6 = 6,
    R7 = 7,
    R8 = 8,
    FramePointer = 10,
}

/// The kernel's functions, by their numbers in `linux/bpf.h`.
pub enum Helper {
    GetCurrentTask = 35,
    ProbeReadKernel = 113,
    SeqWrite = 127,
}

/// As RFC 9669 encodes them. All arithmetic is on 64 bits.
enum Opcode {
    AddConstant = 0x07,
    AddRegister = 0x0f,
    JumpUnlessEqual = 0x55,
    LoadU32 = 0x61,
    ShiftLeft = 0x67,
    LoadU64 = 0x79,
    Call = 0x85,
    Exit = 0x95,
    MoveConstant = 0xb7,
    MoveRegister = 0xbf,
}

/// An unused register field must be zero.
const UNUSED: Register = Register::R0;

#[derive(Default)]
pub struct Program(Vec<bpf_insn>);

impl Program {
    pub fn into_instructions(self) -> Vec<bpf_insn> {
        self.0
    }

    pub fn set(&mut self, target: Register, value: i32) -> &mut Self {
        self.push(Opcode::MoveConstant, target, UNUSED, 0, value)
    }

    pub fn copy(&mut self, target: Register, source: Register) -> &mut Self {
        self.push(Opcode::MoveRegister, target, source, 0, 0)
    }

    pub fn add(&mut self, target: Register, value: i32) -> &mut Self {
        self.push(Opcode::AddConstant, target, UNUSED, 0, value)
    }

    pub fn add_register(&mut self, target: Register, source: Register) -> &mut Self {
        self.push(Opcode::AddRegister, target, source, 0, 0)
    }

    pub fn shift_left(&mut self, target: Register, bits: u32) -> &mut Self {
        self.push(Opcode::ShiftLeft, target, UNUSED, 0, bits as i32)
    }

    pub fn load_u32(&mut self, target: Register, base: Register, offset: i16) -> &mut Self {
        self.push(Opcode::LoadU32, target, base, offset, 0)
    }

    pub fn load_u64(&mut self, target: Register, base: Register, offset: i16) -> &mut Self {
        self.push(Opcode::LoadU64, target, base, offset, 0)
    }

    pub fn call(&mut self, helper: Helper) -> &mut Self {
        self.push(Opcode::Call, UNUSED, UNUSED, 0, helper as i32)
    }

    pub fn return_zero(&mut self) -> &mut Self {
        self.set(Register::R0, 0).push(Opcode::Exit, UNUSED, UNUSED, 0, 0)
    }

    pub fn return_if_zero(&mut self, register: Register) -> &mut Self {
        const INSTRUCTIONS_OF_RETURN: i16 = 2;
        self.push(Opcode::JumpUnlessEqual, register, UNUSED, INSTRUCTIONS_OF_RETURN, 0)
            .return_zero()
    }

    fn push(
        &mut self,
        opcode: Opcode,
        target: Register,
        source: Register,
        offset: i16,
        constant: i32,
    ) -> &mut Self {
        self.0.push(bpf_insn {
            code: opcode as u8,
            _bitfield_align_1: [],
            _bitfield_1: bpf_insn::new_bitfield_1(target as u8, source as u8),
            off: offset,
            imm: constant,
        });
        self
    }
}
