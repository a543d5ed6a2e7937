//! The probed thread's registers and memory.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use npu_trace_common::MAX_WORDS;
use npu_trace_common::exits::NO_REGISTER;

#[cfg(bpf_target_arch = "x86_64")]
mod layout {
    pub const ARGUMENTS: [usize; 6] = [14, 13, 12, 11, 9, 8];
    /// In the order in which instructions, and so the exits, number them.
    pub const GENERAL: [usize; 16] = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0];
    pub const FLAGS: usize = 18;
    pub const FRAME: usize = 4;
    pub const IP: usize = 16;
    pub const SP: usize = 19;
    /// A call pushes its return address.
    pub const PUSHED: u64 = 8;
}

#[cfg(bpf_target_arch = "aarch64")]
mod layout {
    pub const ARGUMENTS: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
    /// The result and the stack pointer, where x86-64 has them.
    pub const GENERAL: [usize; 5] = [0, 0, 0, 0, SP];
    pub const FLAGS: usize = 33;
    pub const FRAME: usize = 29;
    pub const LINK: usize = 30;
    pub const IP: usize = 32;
    pub const SP: usize = 31;
    pub const PUSHED: u64 = 0;
}

pub const ARGUMENT_REGISTERS: usize = layout::ARGUMENTS.len();
pub const PUSHED_WORDS: usize = layout::PUSHED as usize / 8;

/// The kernel's `pt_regs`, as an array.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Registers(*const u64);

impl Registers {
    /// Whether the return address is in a register.
    pub const HAS_LINK: bool = layout::PUSHED == 0;

    pub fn new(pt_regs: *const u64) -> Self {
        Self(pt_regs)
    }

    #[inline(always)]
    fn get(self, index: usize) -> u64 {
        // SAFETY: every index in `layout` lies inside `pt_regs`. Volatile keeps the offset constant.
        unsafe { self.0.add(index).read_volatile() }
    }

    #[inline(always)]
    pub fn argument(self, position: usize) -> u64 {
        self.get(layout::ARGUMENTS[position])
    }

    /// The verifier forbids choosing a register by a computed offset, but not a word of a copy.
    #[inline(always)]
    pub fn copy_into(self, words: &mut [u64; MAX_WORDS]) {
        for (word, index) in words.iter_mut().zip(layout::GENERAL) {
            *word = self.get(index);
        }
        words[usize::from(NO_REGISTER)] = 0;
    }

    pub fn flags(self) -> u64 {
        self.get(layout::FLAGS)
    }

    pub fn ip(self) -> u64 {
        self.get(layout::IP)
    }

    pub fn sp(self) -> u64 {
        self.get(layout::SP)
    }

    pub fn frame_pointer(self) -> u64 {
        self.get(layout::FRAME)
    }

    pub fn stack_arguments(self) -> u64 {
        self.sp() + layout::PUSHED
    }

    #[cfg(bpf_target_arch = "x86_64")]
    #[inline(always)]
    pub fn return_address(self) -> u64 {
        read_integer(self.sp(), 8).unwrap_or(0)
    }

    #[cfg(bpf_target_arch = "aarch64")]
    #[inline(always)]
    pub fn return_address(self) -> u64 {
        self.get(layout::LINK)
    }
}

/// Reads four or eight bytes of the target.
#[inline(always)]
pub fn read_integer(address: u64, bytes: u8) -> Option<u64> {
    let mut value = 0u64;
    let bytes = if bytes == 4 { 4 } else { 8 };
    // SAFETY: `value` has room for eight bytes, and the helper checks the source.
    let failed = unsafe { bpf_probe_read_user((&raw mut value).cast(), bytes, address as _) };
    (failed == 0).then_some(value)
}
