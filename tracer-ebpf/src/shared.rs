//! Integers in a map that several threads change at once.
//!
//! `core`'s atomics do not serve here: the instruction set of Linux 5.10 has no atomic load for the
//! compiler to choose, and the fetching form of an addition needs Linux 5.12. So this follows the
//! kernel's own rules, where an aligned volatile access to a word is whole.

use core::arch::asm;
use core::cell::UnsafeCell;

#[repr(transparent)]
pub struct Shared<Integer = u64>(UnsafeCell<Integer>);

// SAFETY: no reference to the integer is ever made, and each access is one instruction.
unsafe impl<Integer> Sync for Shared<Integer> {}

impl Shared<u64> {
    #[inline(always)]
    pub fn load(&self) -> u64 {
        // SAFETY: the cell is valid and aligned.
        unsafe { self.0.get().read_volatile() }
    }

    #[inline(always)]
    pub fn store(&self, value: u64) {
        // SAFETY: the cell is valid and aligned.
        unsafe { self.0.get().write_volatile(value) }
    }

    #[inline(always)]
    pub fn add(&self, amount: u64) {
        // SAFETY: the cell is valid and aligned, and the addition is atomic.
        unsafe { asm!("lock *(u64 *)({0} + 0) += {1}", in(reg) self.0.get(), in(reg) amount) };
    }
}

impl Shared<u32> {
    #[inline(always)]
    pub fn increment(&self) {
        // SAFETY: the cell is valid and aligned, and the addition is atomic.
        unsafe { asm!("lock *(u32 *)({0} + 0) += {1}", in(reg) self.0.get(), in(reg) 1u64) };
    }
}
