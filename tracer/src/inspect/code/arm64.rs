//! The few arm64 instructions that matter here.
//!
//! The kernel simulates `ret`, so a probe on it is as cheap as any. It refuses `retaa`, which checks
//! the return address's signature, and there the instruction before is probed.

use npu_trace_common::MAX_WORDS;
use npu_trace_common::exits::{Exit, NO_REGISTER, Operand, STACK_REGISTER};

use super::flow::{Callee, Destination, Flow, Graph};
use super::{ExitSite, Image, Pointer, Spot};
use crate::base::bytes::little_endian;

const SP: u32 = 31;
const MAX_CASES: u64 = 4096;

#[derive(Clone, Copy)]
struct Instruction {
    word: u32,
    address: u64,
}

impl Instruction {
    fn at(image: &mut Image, address: u64) -> Option<Self> {
        let word =
            little_endian(image.code(address)?, 0, 4).filter(|_| address.is_multiple_of(4))?;
        Some(Self { word: word as u32, address })
    }

    fn is(self, mask: u32, pattern: u32) -> bool {
        self.word & mask == pattern
    }

    fn bits(self, first: u32, count: u32) -> u32 {
        self.word >> first & ((1 << count) - 1)
    }

    fn signed(self, first: u32, count: u32) -> i64 {
        i64::from((self.word << (32 - first - count)) as i32 >> (32 - count))
    }

    /// The register that it writes, or loads or stores.
    fn target(self) -> u32 {
        self.bits(0, 5)
    }

    /// Its first operand, or the base of its address.
    fn base(self) -> u32 {
        self.bits(5, 5)
    }

    fn branch_target(self, first: u32, count: u32) -> u64 {
        self.address.wrapping_add_signed(4 * self.signed(first, count))
    }

    /// `nop`, `bti`, `paciasp` and their kin.
    fn is_hint(self) -> bool {
        self.is(0xffff_f01f, 0xd503_201f)
    }

    fn is_signed_return(self) -> bool {
        self.is(0xffff_fbff, 0xd65f_0bff)
    }

    /// What `adr` or `adrp` gives.
    fn relative_address(self) -> Option<u64> {
        let distance = self.signed(5, 19) << 2 | i64::from(self.bits(29, 2));
        match self.word & 0x9f00_0000 {
            0x1000_0000 => Some(self.address.wrapping_add_signed(distance)),
            0x9000_0000 => Some((self.address & !0xfff).wrapping_add_signed(distance << 12)),
            _ => None,
        }
    }

    /// Of `add Xd, Xn, #imm`.
    fn addend(self) -> Option<u64> {
        let addend = u64::from(self.bits(10, 12)) << (12 * self.bits(22, 1));
        self.is(0xff80_0000, 0x9100_0000).then_some(addend)
    }

    /// Of `ldr Xt, [Xn, #imm]`.
    fn load_offset(self) -> Option<u64> {
        self.is(0xffc0_0000, 0xf940_0000).then_some(8 * u64::from(self.bits(10, 12)))
    }

    /// True wherever there is doubt.
    fn may_write(self, register: u32) -> bool {
        let is_memory = self.is(0x0a00_0000, 0x0800_0000);
        let is_pair = self.is(0x3800_0000, 0x2800_0000);
        let is_store = is_memory && self.bits(22, if is_pair { 1 } else { 2 }) == 0;
        let is_branch_or_system = self.is(0x1c00_0000, 0x1400_0000);
        let is_call = self.is(0xfc00_0000, 0x9400_0000) || self.is(0xfeff_f000, 0xd63f_0000);
        match () {
            () if is_call => register <= 18,
            () if is_store => false,
            () if is_branch_or_system => {
                self.is(0xfff0_0000, 0xd530_0000) && self.target() == register
            }
            () => self.target() == register || (is_pair && self.bits(10, 5) == register),
        }
    }

    fn flow(self) -> Option<Flow> {
        Some(match () {
            // `b` and `bl`.
            () if self.is(0xfc00_0000, 0x1400_0000) => Flow::Jump(self.branch_target(0, 26)),
            () if self.is(0xfc00_0000, 0x9400_0000) => {
                Flow::Call(Callee::Direct(self.branch_target(0, 26)))
            }
            // `b.cond`, `cbz` and `cbnz`.
            () if self.is(0xff00_0000, 0x5400_0000) || self.is(0x7e00_0000, 0x3400_0000) => {
                Flow::Branch(self.branch_target(5, 19))
            }
            // `tbz` and `tbnz`.
            () if self.is(0x7e00_0000, 0x3600_0000) => Flow::Branch(self.branch_target(5, 14)),
            () if self.is(0xffff_fc1f, 0xd65f_0000) || self.is_signed_return() => Flow::Return,
            // `br` and `blr`, with or without a check of the signature.
            () if self.is(0xfeff_f000, 0xd61f_0000) => Flow::IndirectJump,
            () if self.is(0xfeff_f000, 0xd63f_0000) => Flow::Call(Callee::Unknown),
            // `brk`, `hlt` and `udf`.
            () if self.is(0xffe0_001f, 0xd420_0000) || self.is(0xffe0_001f, 0xd440_0000) => {
                Flow::Trap
            }
            () if self.is(0xffff_0000, 0) => Flow::Trap,
            // No program has the other branches to a register, or the reserved encodings.
            () if self.is(0xfe00_0000, 0xd600_0000) || self.is(0x9e00_0000, 0) => return None,
            () if self.word == 0xd503_201f => Flow::Nop,
            () => Flow::Next,
        })
    }
}

pub fn flow(image: &mut Image, address: u64) -> Option<Flow> {
    Instruction::at(image, address)?.flow()
}

pub fn spot(image: &mut Image, address: u64) -> Spot {
    let is_simulated = Instruction::at(image, address).is_some_and(|instruction| {
        instruction.relative_address().is_some()
            || !matches!(instruction.flow(), Some(Flow::Next | Flow::Nop))
    });
    Spot { address, is_stepped: !is_simulated }
}

/// A return that can be neither probed nor foreseen is noted as a lost path.
pub fn exits(image: &mut Image, graph: &mut Graph) -> Vec<ExitSite> {
    let mut sites = Vec::new();
    let mut is_any_lost = false;
    for &address in &graph.returns {
        if !Instruction::at(image, address).is_some_and(Instruction::is_signed_return) {
            let spot = spot(image, address);
            sites.push(ExitSite { spot, exit: Exit::AT_RETURN, is_on_return: true });
            continue;
        }
        is_any_lost |= address == graph.start;
        for before in graph.predecessors(address) {
            match Instruction::at(image, before).and_then(exit_after) {
                Some(exit) => {
                    sites.push(ExitSite { spot: spot(image, before), exit, is_on_return: false })
                }
                None => is_any_lost = true,
            }
        }
    }
    graph.is_cut_short |= is_any_lost;
    sites
}

/// For the instructions that an epilogue ends with.
fn exit_after(last: Instruction) -> Option<Exit> {
    let releases = |bytes| Exit { sp: Operand::register(STACK_REGISTER, bytes), ..Exit::AT_RETURN };
    let pops = last.base() == SP && !last.may_write(0);
    match () {
        () if matches!(last.flow(), Some(Flow::Jump(_) | Flow::Nop)) => Some(Exit::AT_RETURN),
        // `ldp` and `ldr`, with the stack pointer raised afterwards.
        () if pops && last.is(0xffc0_0000, 0xa8c0_0000) => Some(releases(8 * last.signed(15, 7))),
        () if pops && last.is(0xffe0_0c00, 0xf840_0400) => Some(releases(last.signed(12, 9))),
        () if (last.base(), last.target()) == (SP, SP) => Some(releases(last.addend()? as i64)),
        // `mov w0, #imm`.
        () if last.is(0x7fe0_001f, 0x5280_0000) => {
            let result = Operand::register(NO_REGISTER, last.bits(5, 16).into());
            Some(Exit { result, ..Exit::AT_RETURN })
        }
        () => None,
    }
}

pub fn stub_slot(image: &mut Image, mut address: u64) -> Option<u64> {
    address += if Instruction::at(image, address)?.is_hint() { 4 } else { 0 };
    let [page, load, add] = [0, 4, 8].map(|at| Instruction::at(image, address.wrapping_add(at)));
    // `adrp x16`, `ldr x17, [x16]` and `add x16, x16`: the calling convention keeps these for stubs.
    let is_stub = [page?.target(), load?.base(), load?.target(), add?.target()] == [16, 16, 17, 16];
    page?.relative_address()?.checked_add(load?.load_offset()?).filter(|_| is_stub)
}

/// Works out registers from the instructions that set them.
struct Tracker<'a, 'b> {
    image: &'a mut Image<'b>,
    graph: &'a Graph,
}

impl Tracker<'_, '_> {
    /// The nearest instruction before `at` that may write the register.
    fn setter(&mut self, at: Instruction, register: u32) -> Option<Instruction> {
        let sets = |address| {
            Instruction::at(self.image, address).is_none_or(|earlier| earlier.may_write(register))
        };
        let address = self.graph.find_before(at.address, sets)?;
        Instruction::at(self.image, address)
    }

    fn constant(&mut self, at: Instruction, register: u32) -> Option<u64> {
        let setter = self.setter(at, register)?;
        match setter.addend() {
            Some(addend) => {
                self.setter(setter, setter.base())?.relative_address()?.checked_add(addend)
            }
            None => setter.relative_address(),
        }
    }

    /// The address that an `ldr` reads, where that is fixed.
    fn loaded_from(&mut self, load: Instruction) -> Option<u64> {
        let offset = load.load_offset()?;
        self.constant(load, load.base())?.checked_add(offset)
    }

    fn pointer(&mut self, mut load: Instruction) -> Option<Pointer> {
        // With branch protection, a tail jump goes through x16 by a `mov`.
        if load.is(0xffe0_ffe0, 0xaa00_03e0) {
            load = self.setter(load, load.bits(16, 5))?;
        }
        if let Some(address) = self.loaded_from(load) {
            return Some(Pointer { address, field: None });
        }
        let field = load.load_offset()? as i32;
        let table = self.setter(load, load.base())?;
        let address = self.loaded_from(table)?;
        // A variable that the file exports is reached through the global offset table.
        match self.image.symbol_relocation(address).and_then(|relocation| relocation.address) {
            Some(variable) => {
                Some(Pointer { address: variable.checked_add(field as u64)?, field: None })
            }
            None => Some(Pointer { address, field: Some(field) }),
        }
    }

    /// `ldr entry, [table, index]`, then `add target, origin, entry` with an extension or a shift.
    fn cases(&mut self, add: Instruction) -> Option<Vec<u64>> {
        let is_extended = add.is(0xffe0_0000, 0x8b20_0000);
        let shift = if is_extended {
            add.bits(10, 3)
        } else {
            add.is(0xffe0_0000, 0x8b00_0000).then_some(add.bits(10, 6))?
        };
        let origin = self.constant(add, add.base())?;
        let load = self.setter(add, add.bits(16, 5))?;
        let bytes = load.is(0x3f20_0c00, 0x3820_0800).then_some(1 << load.bits(30, 2))?;
        let is_signed = load.bits(23, 1) == 1 || (is_extended && add.bits(15, 1) == 1);
        let table = self.constant(load, load.base())?;
        let unused_bits = 64 - 8 * bytes as u32;
        let count = Self::count(self.image, self.graph, load)?;
        let case = |index: u64| {
            let entry = self.image.integer(table.checked_add(index * bytes)?, bytes as usize)?;
            let signed = ((entry << unused_bits) as i64 >> unused_bits) as u64;
            Some(origin.wrapping_add(if is_signed { signed } else { entry } << shift))
        };
        (0..count).map(case).collect()
    }

    /// From the `cmp` and the `b.hi` or `b.ls` that keep the index within the table.
    fn count(image: &mut Image, graph: &Graph, load: Instruction) -> Option<u64> {
        let chain =
            std::iter::successors(Some(load.address), |&address| graph.only_predecessor(address));
        let mut before = chain.take(16).filter_map(|address| Instruction::at(image, address));
        let branch = before.find(|earlier| matches!(earlier.flow(), Some(Flow::Branch(_))))?;
        let compare = before.find(|earlier| earlier.is(0x7fc0_001f, 0x7100_001f))?;
        let count = u64::from(compare.bits(10, 12)) + 1;
        (branch.is(0xff00_001e, 0x5400_0008) && count <= MAX_CASES).then_some(count)
    }
}

pub fn destination(image: &mut Image, graph: &Graph, jump: u64) -> Option<Destination> {
    let jump = Instruction::at(image, jump)?;
    let mut tracker = Tracker { image, graph };
    let setter = tracker.setter(jump, jump.base())?;
    let pointer = tracker.pointer(setter).map(Destination::Pointer);
    pointer.or_else(|| tracker.cases(setter).map(Destination::Cases))
}

/// A forwarder goes straight to its jump, and changes only scratch registers on the way.
pub fn forwarded_words(image: &mut Image, graph: &Graph) -> Option<usize> {
    /// `stp x29, x30, [sp, #-16]!`, `mov x29, sp` and `ldp x29, x30, [sp], #16`.
    const FRAME_ONLY: [u32; 3] = [0xa9bf_7bfd, 0x9100_03fd, 0xa8c1_7bfd];
    let mut intact = MAX_WORDS;
    for address in (graph.start..).step_by(4).take(16) {
        let instruction = Instruction::at(image, address)?;
        let sets_register = instruction
            .relative_address()
            .or(instruction.addend())
            .or(instruction.load_offset())
            .is_some()
            && instruction.target() < 18;
        match graph.flow(address)? {
            Flow::Jump(_) | Flow::IndirectJump => return Some(intact),
            Flow::Branch(_) => {}
            _ if instruction.is_hint() || FRAME_ONLY.contains(&instruction.word) => {}
            // The pattern is a `mov` to x16 or x17.
            _ if sets_register || instruction.is(0xffe0_fffe, 0xaa00_03f0) => {
                intact = if instruction.target() < 8 {
                    intact.min(instruction.target() as usize)
                } else {
                    intact
                };
            }
            _ => return None,
        }
    }
    None
}
