//! Where a calling convention puts each argument.

use crate::base::arch::Arch;

/// Hands out ABI words, which are numbered through the argument registers and then up the stack.
pub struct Words {
    arch: Arch,
    next_register: usize,
    next_on_stack: usize,
    pub used: usize,
}

impl Words {
    pub fn new(arch: Arch) -> Self {
        Self { arch, next_register: 0, next_on_stack: arch.argument_registers(), used: 0 }
    }

    /// The first word of an integer argument or struct that is `count` words long.
    pub fn take(&mut self, count: usize) -> usize {
        let registers = self.arch.argument_registers();
        let fits = count <= 2 && self.next_register + count <= registers;
        if !fits && self.arch == Arch::Aarch64 {
            // Unlike x86-64, arm64 never goes back to a register that it has passed over.
            self.next_register = registers;
        }
        let next = if fits { &mut self.next_register } else { &mut self.next_on_stack };
        *next += count;
        self.used = self.used.max(*next);
        *next - count
    }

    /// Whether a struct over 16 bytes is passed as a pointer to a copy.
    pub fn passes_large_structs_by_pointer(&self) -> bool {
        self.arch == Arch::Aarch64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(arch: Arch, sizes: &[usize]) -> Vec<usize> {
        let mut words = Words::new(arch);
        sizes.iter().map(|&size| words.take(size)).collect()
    }

    #[test]
    fn a_struct_is_never_split_between_registers_and_the_stack() {
        assert_eq!(places(Arch::X86_64, &[1, 2, 2, 2, 1, 1]), [0, 1, 3, 6, 5, 8]);
        assert_eq!(places(Arch::Aarch64, &[1, 2, 2, 2, 2, 1]), [0, 1, 3, 5, 8, 10]);
    }

    #[test]
    fn registers_go_on_after_a_large_struct_on_x86_64() {
        assert_eq!(places(Arch::X86_64, &[1, 1, 16, 1]), [0, 1, 6, 2]);
    }
}
