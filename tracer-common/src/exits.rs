//! How a probe before a `ret` learns what the function is about to return.
//!
//! The tracer derives these recipes from the function's code. They only ever read.

pub const MAX_EXITS: u32 = 16384;
/// The exits that one site can have: one for each edge of a branch, and for each caller.
pub const EXITS_PER_SITE: usize = 8;

/// The general registers of x86-64 have their usual numbers. Of arm64's only two can be named.
pub const REGISTERS: usize = 16;
pub const RESULT_REGISTER: u8 = 0;
pub const STACK_REGISTER: u8 = 4;
/// Reads as zero.
pub const NO_REGISTER: u8 = REGISTERS as u8;

/// `(register + add)`, or `(memory[register + offset] + add)`, cut to its low `bytes`.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Operand {
    pub add: i64,
    pub offset: i32,
    pub register: u8,
    pub is_in_memory: u8,
    pub bytes: u16,
}

impl Operand {
    pub const fn register(register: u8, add: i64) -> Self {
        Self { add, offset: 0, register, is_in_memory: 0, bytes: 8 }
    }
}

/// One way from a site to the end of a call.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Exit {
    /// The stack pointer at the `ret`, which is what it was at the entry.
    pub sp: Operand,
    pub result: Operand,
    /// Unless `caller` is zero: the same for the caller, which returns this result as its own.
    pub caller_sp: Operand,
    /// Unless it is zero, this exit applies only if the return address is this far from the site.
    pub caller: i64,
    /// A bit for each [`flag_state`] in which the thread goes this way.
    pub when: u32,
    /// The index of the exit to try next, or zero.
    pub next: u16,
    /// The [`crate::role`]s of the calls that it cannot end.
    pub not_for: u16,
}

impl Exit {
    pub const ALWAYS: u32 = u32::MAX;
    /// On the return instruction itself.
    pub const AT_RETURN: Self = Self {
        sp: Operand::register(STACK_REGISTER, 0),
        result: Operand::register(RESULT_REGISTER, 0),
        caller_sp: Operand::register(NO_REGISTER, 0),
        caller: 0,
        when: Self::ALWAYS,
        next: 0,
        not_for: 0,
    };
}

/// Packs x86's carry, parity, zero, sign and overflow flags into five bits, in that order.
#[inline(always)]
pub const fn flag_state(flags: u64) -> u32 {
    (flags & 1 | flags >> 1 & 2 | flags >> 4 & 0xc | flags >> 7 & 0x10) as u32
}
