//! Runs instructions on symbols: each value is what some register or memory held at the start.

use std::collections::BTreeMap;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use npu_trace_common::exits::{NO_REGISTER, Operand, RESULT_REGISTER, STACK_REGISTER};

use crate::inspect::code::{Image, Pointer};

pub const RAX: u8 = RESULT_REGISTER;
pub const RSP: u8 = STACK_REGISTER;
pub const RBP: u8 = 5;
/// rdi, rsi, rdx, rcx, r8 and r9.
pub const ARGUMENTS: [u8; 6] = [7, 6, 2, 1, 8, 9];
const OTHER_SCRATCH: [u8; 3] = [RAX, 10, 11];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Origin {
    Zero,
    Register(u8),
    Stack { register: u8, offset: i32 },
    Global(Pointer),
}

/// `origin + add`, cut to its low `bytes`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Value {
    pub origin: Origin,
    pub add: i64,
    pub bytes: u8,
}

impl Value {
    pub fn of(origin: Origin) -> Self {
        Self { origin, add: 0, bytes: 8 }
    }

    pub fn constant(number: u64) -> Self {
        Self { add: number as i64, ..Self::of(Origin::Zero) }
    }

    pub fn as_constant(self) -> Option<u64> {
        (self.origin == Origin::Zero).then_some(self.add as u64)
    }

    /// Whether it still is what `origin` held, or at least the low four bytes of that.
    pub fn is_unchanged(self, origin: Origin) -> bool {
        self.origin == origin && self.add == 0 && self.bytes >= 4
    }

    fn cut(self, bytes: u8) -> Self {
        match self.as_constant() {
            Some(number) => Self::constant(number & u64::MAX >> (64 - 8 * bytes.clamp(1, 8))),
            None => Self { bytes: bytes.min(self.bytes), ..self },
        }
    }

    /// In an addition that is `bytes` wide. A carry out of a narrower value could not be told.
    pub fn plus(self, amount: i64, bytes: u8) -> Option<Self> {
        let sum = Self { add: self.add.wrapping_add(amount), ..self };
        (bytes <= self.bytes).then(|| sum.cut(bytes))
    }

    /// How a probe at the start would get it.
    pub fn operand(self) -> Option<Operand> {
        let (register, offset) = match self.origin {
            Origin::Zero => (NO_REGISTER, None),
            Origin::Register(register) => (register, None),
            Origin::Stack { register, offset } => (register, Some(offset)),
            Origin::Global(_) => return None,
        };
        let is_in_memory = offset.is_some().into();
        let offset = offset.unwrap_or(0);
        Some(Operand { add: self.add, offset, register, is_in_memory, bytes: self.bytes.into() })
    }
}

/// What reading one of the file's variables gives.
#[derive(Clone, Copy, PartialEq)]
pub enum Globals {
    /// Nothing: it may change before the function reads it.
    Hidden,
    /// A symbol for whatever it holds.
    Symbols,
    /// What it holds when the file has just been loaded.
    Initial,
}

/// The most that the instructions so far may have done.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Effect {
    None,
    /// To the file's own variables, or the thread's.
    StoreToVariable,
    StoreThroughPointer,
    /// A call, or an instruction that may take long.
    Anything,
}

/// By the origin of its address and the distance from that: a value, if it is known, and its size.
pub type Memory = BTreeMap<(Origin, i64), (Option<Value>, u8)>;

#[derive(Clone)]
pub struct Machine {
    pub registers: [Option<Value>; 16],
    pub memory: Memory,
    pub zero_flag: Option<bool>,
    pub effect: Effect,
    /// The halves of each xmm register, in which compilers move pointers in pairs.
    vectors: [[Option<Value>; 2]; 16],
    globals: Globals,
}

impl Machine {
    pub fn new(globals: Globals) -> Self {
        Self {
            registers: std::array::from_fn(|index| Some(Value::of(Origin::Register(index as u8)))),
            memory: Memory::new(),
            zero_flag: None,
            effect: Effect::None,
            vectors: Default::default(),
            globals,
        }
    }

    pub fn register(&self, number: u8) -> Option<Value> {
        self.registers[usize::from(number)]
    }

    fn note(&mut self, effect: Effect) {
        if effect > self.effect {
            self.effect = effect;
        }
    }

    /// Any instruction but a jump, a call or a return.
    pub fn run(&mut self, instruction: &Instruction, image: &mut Image) {
        if instruction.rflags_modified() != 0 {
            self.zero_flag = None;
        }
        if instruction.has_lock_prefix() || self.run_known(instruction, image).is_none() {
            self.forget_outputs(instruction);
        }
    }

    /// `None` for an instruction whose outcome cannot be worked out.
    fn run_known(&mut self, instruction: &Instruction, image: &mut Image) -> Option<()> {
        use Mnemonic::*;
        let bytes = operand_bytes(instruction, 0);
        match instruction.mnemonic() {
            Nop | Endbr64 | Vzeroupper => {}
            Mov | Movzx => {
                let value = self.read(instruction, 1, image);
                self.write(instruction, value)?;
            }
            Lea => self.write(instruction, self.address(instruction, bytes))?,
            Push if instruction.stack_pointer_increment() == -8 => {
                let value = self.read(instruction, 0, image);
                self.push(value);
            }
            Pop if instruction.stack_pointer_increment() == 8 => {
                let value = self.pop(image);
                self.write(instruction, value)?;
            }
            Leave if instruction.code() == iced_x86::Code::Leaveq => {
                self.registers[usize::from(RSP)] = self.register(RBP);
                self.registers[usize::from(RBP)] = self.pop(image);
            }
            Xor if instruction.op1_kind() == OpKind::Register
                && instruction.op0_register() == instruction.op1_register() =>
            {
                self.write(instruction, Some(Value::constant(0)))?;
            }
            Add | Sub => {
                let amount = self.read(instruction, 1, image)?.as_constant()? as i64;
                let amount =
                    if instruction.mnemonic() == Sub { amount.wrapping_neg() } else { amount };
                let sum = self.read(instruction, 0, image)?.plus(amount, bytes);
                self.write(instruction, sum)?;
            }
            Cmp | Test => {
                let [left, right] =
                    [0, 1].map(|at| self.read(instruction, at, image)?.cut(bytes).as_constant());
                let is_zero = |(left, right)| {
                    if instruction.mnemonic() == Cmp { left == right } else { left & right == 0u64 }
                };
                self.zero_flag = left.zip(right).map(is_zero);
            }
            _ => self.run_vector_move(instruction, image)?,
        }
        Some(())
    }

    fn run_vector_move(&mut self, instruction: &Instruction, image: &mut Image) -> Option<()> {
        use Mnemonic::*;
        let is_move = matches!(instruction.mnemonic(), Movq | Movups | Movaps | Movdqu | Movdqa);
        let is_merge = matches!(instruction.mnemonic(), Movhps | Movlhps | Punpcklqdq | Pinsrq);
        if !(is_move || (is_merge && instruction.op0_register().is_xmm())) {
            return None;
        }
        let [low, high] = self.read_halves(instruction, 1, image);
        let halves = match instruction.mnemonic() {
            Movq => [low, Some(Value::constant(0))],
            Pinsrq if instruction.immediate8() & 1 == 0 => {
                [low, self.read_halves(instruction, 0, image)[1]]
            }
            _ if is_merge => [self.read_halves(instruction, 0, image)[0], low],
            _ => [low, high],
        };
        if instruction.op0_register().is_xmm() {
            *self.vectors.get_mut(instruction.op0_register().number())? = halves;
        } else if instruction.mnemonic() == Movq {
            self.write(instruction, low)?;
        } else {
            let address =
                self.address(instruction, 8).filter(|_| !instruction.has_segment_prefix())?;
            self.store(Some(address), low, 8);
            self.store(address.plus(8, 8), high, 8);
        }
        Some(())
    }

    /// All that is known of any other instruction is what it writes.
    fn forget_outputs(&mut self, instruction: &Instruction) {
        use Mnemonic::*;
        let is_quick = instruction.condition_code() != iced_x86::ConditionCode::None
            || matches!(
                instruction.mnemonic(),
                Add | Sub | Adc | Sbb | Inc | Dec | Neg | Imul | And | Or | Xor
            )
            || matches!(
                instruction.mnemonic(),
                Not | Shl | Shr | Sar | Rol | Ror | Bt | Pxor | Xorps
            )
            || matches!(instruction.mnemonic(), Movsx | Movsxd | Cdqe | Cwde | Movd | Movss);
        if !is_quick || instruction.has_lock_prefix() {
            self.note(Effect::Anything);
        }
        let writes =
            |access| !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess);
        let mut effects = InstructionInfoFactory::new();
        let info = effects.info(instruction);
        if info.used_memory().iter().any(|used| writes(used.access())) {
            self.store_to_operand(instruction, None);
        }
        for used in info.used_registers().iter().filter(|used| writes(used.access())) {
            let register = used.register().full_register();
            if register.is_gpr64() {
                self.registers[register.number()] = None;
            } else if register.is_zmm() && register.number() < self.vectors.len() {
                self.vectors[register.number()] = [None; 2];
            }
        }
    }

    /// A call that is not looked into.
    pub fn skip_call(&mut self) {
        ARGUMENTS
            .iter()
            .chain(&OTHER_SCRATCH)
            .for_each(|&number| self.registers[usize::from(number)] = None);
        self.vectors = Default::default();
        self.zero_flag = None;
    }

    pub fn move_sp(&mut self, amount: i64) {
        self.registers[usize::from(RSP)] = self.register(RSP).and_then(|sp| sp.plus(amount, 8));
    }

    pub fn push(&mut self, value: Option<Value>) {
        self.move_sp(-8);
        self.store(self.register(RSP), value, 8);
    }

    pub fn pop(&mut self, image: &mut Image) -> Option<Value> {
        let sp = self.register(RSP)?;
        self.move_sp(8);
        self.load(sp, 8, image)
    }

    fn read_register(&self, register: Register) -> Option<Value> {
        let is_high_byte = (Register::AH..=Register::BH).contains(&register);
        if !register.is_gpr() || is_high_byte {
            return None;
        }
        Some(self.registers[register.full_register().number()]?.cut(register.size() as u8))
    }

    pub fn read(
        &self,
        instruction: &Instruction,
        operand: u32,
        image: &mut Image,
    ) -> Option<Value> {
        match instruction.op_kind(operand) {
            OpKind::Register => self.read_register(instruction.op_register(operand)),
            OpKind::Memory if is_thread_local(instruction) => None,
            // An earlier store through a pointer may have changed a local variable. It cannot have
            // changed a saved register, so `pop` is not affected.
            OpKind::Memory
                if self.effect == Effect::StoreThroughPointer
                    && self.globals == Globals::Hidden =>
            {
                None
            }
            OpKind::Memory => self.load(
                self.address(instruction, 8)?,
                operand_bytes(instruction, operand).min(8),
                image,
            ),
            _ => instruction.try_immediate(operand).ok().map(Value::constant),
        }
    }

    fn read_halves(
        &self,
        instruction: &Instruction,
        operand: u32,
        image: &mut Image,
    ) -> [Option<Value>; 2] {
        let register = instruction.op_register(operand);
        if instruction.op_kind(operand) == OpKind::Register && register.is_xmm() {
            return self.vectors.get(register.number()).copied().unwrap_or_default();
        }
        let is_wide = operand_bytes(instruction, operand) == 16 && !is_thread_local(instruction);
        let second =
            self.address(instruction, 8).and_then(|first| first.plus(8, 8)).filter(|_| is_wide);
        [
            self.read(instruction, operand, image),
            second.and_then(|second| self.load(second, 8, image)),
        ]
    }

    /// To its first operand. `None` if that is no general register and no memory.
    fn write(&mut self, instruction: &Instruction, value: Option<Value>) -> Option<()> {
        let register = instruction.op0_register();
        let bytes = operand_bytes(instruction, 0);
        let value = value.map(|value| value.cut(bytes));
        match instruction.op0_kind() {
            OpKind::Memory => self.store_to_operand(instruction, value),
            // A narrower write keeps the rest of the register, and the mixture has no name.
            OpKind::Register if register.is_gpr() => {
                self.registers[register.full_register().number()] = value.filter(|_| bytes >= 4);
            }
            _ => return None,
        }
        Some(())
    }

    fn address(&self, instruction: &Instruction, bytes: u8) -> Option<Value> {
        let displacement = instruction.memory_displacement64();
        if instruction.memory_index() != Register::None {
            return None;
        }
        match instruction.memory_base() {
            Register::RIP | Register::None => Some(Value::constant(displacement)),
            base if base.is_gpr64() => self.read_register(base)?.plus(displacement as i64, bytes),
            _ => None,
        }
    }

    fn store_to_operand(&mut self, instruction: &Instruction, value: Option<Value>) {
        if is_thread_local(instruction) {
            return self.note(Effect::StoreToVariable);
        }
        let address =
            self.address(instruction, 8).filter(|_| instruction.op0_kind() == OpKind::Memory);
        self.store(address, value, instruction.memory_size().size().min(MAX_STORE_BYTES) as u8);
    }

    fn store(&mut self, address: Option<Value>, value: Option<Value>, bytes: u8) {
        let Some(Value { origin, add, .. }) = address else {
            return self.note(Effect::StoreThroughPointer);
        };
        match origin {
            Origin::Zero => self.note(Effect::StoreToVariable),
            Origin::Register(RSP | RBP) => {}
            _ => return self.note(Effect::StoreThroughPointer),
        }
        // How far apart rsp and rbp are is not known, so a store by one may hit anything by the other.
        for (_, (old, _)) in self.memory.range_mut(other_stack(origin)) {
            *old = None;
        }
        for (&(_, at), (old, size)) in self.memory.range_mut(nearby(origin, add, bytes)) {
            if at.saturating_add((*size).into()) > add {
                *old = None;
            }
        }
        let size = self.memory.get(&(origin, add)).map_or(0, |&(_, size)| size);
        // What is left of a longer store must stay unknown.
        let stored = if size > bytes { (None, size) } else { (value, bytes) };
        self.memory.insert((origin, add), stored);
    }

    fn load(&self, address: Value, bytes: u8, image: &mut Image) -> Option<Value> {
        let Value { origin, add, .. } = address;
        if let Some(&(value, size)) = self.memory.get(&(origin, add)) {
            return Some(value.filter(|_| size >= bytes)?.cut(bytes));
        }
        let mut stores = self.memory.range(nearby(origin, add, bytes));
        if stores.any(|(&(_, at), &(_, size))| at.saturating_add(size.into()) > add)
            || self.memory.range(other_stack(origin)).next().is_some()
        {
            return None;
        }
        let origin = match origin {
            Origin::Zero if self.globals == Globals::Hidden => return None,
            Origin::Zero if self.globals == Globals::Initial => {
                return image.loaded_integer(add as u64, bytes.into()).map(Value::constant);
            }
            Origin::Zero => {
                match image.symbol_relocation(add as u64).and_then(|relocation| relocation.address)
                {
                    Some(own_variable) => return Some(Value::constant(own_variable).cut(bytes)),
                    None => Origin::Global(Pointer { address: add as u64, field: None }),
                }
            }
            Origin::Global(Pointer { address, field: None }) => {
                Origin::Global(Pointer { address, field: Some(add.try_into().ok()?) })
            }
            // Other memory may change before the function reads it, and rbp may point to that.
            Origin::Register(register) if register == RSP || (register == RBP && add <= 0) => {
                Origin::Stack { register, offset: add.try_into().ok()? }
            }
            _ => return None,
        };
        Some(Value::of(origin).cut(bytes))
    }
}

const MAX_STORE_BYTES: usize = 64;

type MemoryRange = std::ops::Range<(Origin, i64)>;

/// The stores that may overlap these bytes.
fn nearby(origin: Origin, start: i64, bytes: u8) -> MemoryRange {
    (origin, start.saturating_sub(MAX_STORE_BYTES as i64))
        ..(origin, start.saturating_add(bytes.into()))
}

/// For an address from rsp, all stores from rbp, and the other way round. Empty for any other.
fn other_stack(origin: Origin) -> MemoryRange {
    let (other, end) = match origin {
        Origin::Register(RSP) => (Origin::Register(RBP), i64::MAX),
        Origin::Register(RBP) => (Origin::Register(RSP), i64::MAX),
        _ => (origin, i64::MIN),
    };
    (other, i64::MIN)..(other, end)
}

fn is_thread_local(instruction: &Instruction) -> bool {
    matches!(instruction.segment_prefix(), Register::FS | Register::GS)
}

fn operand_bytes(instruction: &Instruction, operand: u32) -> u8 {
    let bytes = match instruction.op_kind(operand) {
        OpKind::Memory => instruction.memory_size().size(),
        _ => instruction.op_register(operand).size(),
    };
    bytes.min(MAX_STORE_BYTES) as u8
}
