//! Where in a function the probes go.
//!
//! The kernel emulates a few instructions and single-steps the rest, at three times the cost. So
//! the entry probe moves to the first emulated one, if nothing before it can be told from outside.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

use crate::catalog::Arch;

const MAX_SKIPPED_BYTES: u64 = 32;

/// Offsets from the start of the function.
#[derive(Default, Debug, PartialEq, Clone)]
pub struct Sites {
    pub entry: u64,
    pub returns: Vec<u64>,
}

/// `code` is the whole function, and may be any bytes.
pub fn analyze(code: &[u8], arch: Arch) -> Sites {
    let mut sites = match arch {
        Arch::X86_64 => x86_64(code),
        // Nothing is gained by moving, and a probe after `paciasp` kills the target.
        Arch::Aarch64 => Sites { entry: 0, returns: aarch64_returns(code) },
    };
    // One address has one role.
    sites.returns.retain(|&offset| offset > sites.entry);
    sites
}

fn aarch64_returns(code: &[u8]) -> Vec<u64> {
    const RET: u32 = 0xd65f_03c0;
    let words = (0..).step_by(4).zip(code.as_chunks().0);
    words.filter(|(_, word)| u32::from_le_bytes(**word) == RET).map(|(offset, _)| offset).collect()
}

fn decode_from(code: &[u8], offset: u64) -> impl Iterator<Item = Instruction> {
    let rest = code.get(offset as usize..).unwrap_or_default();
    Decoder::with_ip(64, rest, offset, DecoderOptions::NONE).into_iter()
}

fn branch_target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch_target())
}

/// The instructions that direct branches reach. Unlike a linear pass, this never takes data for code.
fn reachable(code: &[u8]) -> Vec<Instruction> {
    let (mut found, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![0]);
    while let Some(start) = pending.pop() {
        for instruction in decode_from(code, start).take_while(|it| seen.insert(it.ip())) {
            found.push(instruction);
            let flow = instruction.flow_control();
            pending.extend(branch_target(&instruction).filter(|_| flow != FlowControl::Call));
            use FlowControl::{Exception, IndirectBranch, Interrupt, Return, UnconditionalBranch};
            if matches!(flow, Return | UnconditionalBranch | IndirectBranch | Exception | Interrupt)
            {
                break;
            }
        }
    }
    found.sort_by_key(Instruction::ip);
    found
}

fn x86_64(code: &[u8]) -> Sites {
    let reached = reachable(code);
    let overlaps = reached.windows(2).any(|pair| pair[0].next_ip() > pair[1].ip());
    if overlaps || reached.iter().any(Instruction::is_invalid) {
        return Sites::default();
    }
    let linear: Vec<_> = decode_from(code, 0).collect();
    let is_boundary = |offset| linear.binary_search_by_key(&offset, Instruction::ip).is_ok();
    let is_all_code = !linear.iter().any(Instruction::is_invalid)
        && reached.iter().all(|it| is_boundary(it.ip()));
    let has_jump_table = reached.iter().any(|it| {
        it.flow_control() == FlowControl::IndirectBranch && !it.is_ip_rel_memory_operand()
    });

    let is_sound = |site: &Instruction| {
        let lands_after_entry = |target| (1..=site.ip()).contains(&target);
        // A table may lead anywhere, except between a comparison and the jump that depends on it.
        (!has_jump_table || site.is_jcc_short_or_near())
            && !linear.iter().chain(&reached).filter_map(branch_target).any(lands_after_entry)
    };
    let first_visible = linear.iter().find(|it| it.ip() > MAX_SKIPPED_BYTES || !is_invisible(it));
    let entry = first_visible.filter(|site| is_emulated(site) && is_sound(site));

    let candidates = if has_jump_table && is_all_code { &linear } else { &reached };
    let returns =
        candidates.iter().filter(|it| it.mnemonic() == Mnemonic::Ret).map(Instruction::ip);
    Sites { entry: entry.map_or(0, Instruction::ip), returns: returns.collect() }
}

fn is_emulated(instruction: &Instruction) -> bool {
    let is_push = instruction.mnemonic() == Mnemonic::Push && instruction.op0_register().is_gpr64();
    let is_jump = instruction.is_jcc_short_or_near() || instruction.is_jmp_short_or_near();
    let has_prefix = instruction.has_segment_prefix() || instruction.has_repne_prefix();
    !has_prefix && (is_jump || (is_push && instruction.len() <= 2))
}

/// Changes no argument, no memory and not the stack pointer, and always goes on to the next.
fn is_invisible(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Endbr64 | Mnemonic::Nop | Mnemonic::Cmp | Mnemonic::Test => true,
        Mnemonic::Mov | Mnemonic::Lea | Mnemonic::Movzx => {
            let written = instruction.op0_register().full_register();
            matches!(written, Register::RAX | Register::R10 | Register::R11)
        }
        _ => false,
    }
}

/// Checks what must hold of any bytes.
#[cfg(any(test, feature = "fuzzing"))]
pub fn exercise(code: &[u8]) {
    for offset in analyze(code, Arch::Aarch64).returns {
        assert_eq!(code[offset as usize..][..4], [0xc0, 0x03, 0x5f, 0xd6]);
    }
    let sites = analyze(code, Arch::X86_64);
    for &offset in &sites.returns {
        assert_eq!(decode_from(code, offset).next().map(|it| it.mnemonic()), Some(Mnemonic::Ret));
    }
    // The decoder's own tables say what each skipped instruction writes.
    let mut effects = iced_x86::InstructionInfoFactory::new();
    let mut end = 0;
    for skipped in decode_from(code, 0).take_while(|it| it.ip() < sites.entry) {
        use iced_x86::OpAccess::{CondRead, NoMemAccess, Read};
        let info = effects.info(&skipped);
        let only_reads = |access| matches!(access, Read | CondRead | NoMemAccess);
        let scratch = [Register::RAX, Register::R10, Register::R11];
        assert_eq!(skipped.flow_control(), FlowControl::Next);
        assert!(info.used_memory().iter().all(|it| only_reads(it.access())));
        let mut registers = info.used_registers().iter();
        assert!(
            registers
                .all(|it| only_reads(it.access())
                    || scratch.contains(&it.register().full_register()))
        );
        end = skipped.next_ip();
    }
    assert_eq!(end, sites.entry);
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const PUSH: &[u8] = &[0x55];
    const POP_RET: &[u8] = &[0x5d, 0xc3];
    const CMP: &[u8] = &[0x83, 0xff, 0x01];
    const WRITE_ARGUMENT: &[u8] = &[0x31, 0xff];

    fn sites(parts: &[&[u8]]) -> Sites {
        analyze(&parts.concat(), Arch::X86_64)
    }

    #[test]
    fn the_entry_moves_only_where_nothing_can_tell() {
        assert_eq!(sites(&[ENDBR64, PUSH, POP_RET]), Sites { entry: 4, returns: vec![6] });
        assert_eq!(
            sites(&[CMP, &[0x74, 0x01, 0xc3, 0xc3]]),
            Sites { entry: 3, returns: vec![5, 6] }
        );
        assert_eq!(sites(&[WRITE_ARGUMENT, PUSH, POP_RET]).entry, 0);
        let loop_to_the_push = [0x5d, 0x75, 0xfc, 0xc3];
        assert_eq!(sites(&[ENDBR64, PUSH, &loop_to_the_push]).entry, 0);
        let jump_through_rax = [0xff, 0xe0];
        assert_eq!(sites(&[ENDBR64, PUSH, &jump_through_rax]).entry, 0);
    }

    #[test]
    fn data_that_looks_like_a_return_is_left_alone() {
        assert_eq!(sites(&[&[0xeb, 0x01], &[0xc3], &[0xc3]]).returns, [3]);
        let constant_of_rets = [0xb8, 0xc3, 0xc3, 0xc3, 0xc3, 0xc3];
        assert_eq!(sites(&[&constant_of_rets]).returns, [5]);
    }

    #[test]
    fn random_code_never_gets_an_unsound_site() {
        let pieces =
            [ENDBR64, PUSH, POP_RET, CMP, WRITE_ARGUMENT, &[0x74], &[0xeb], &[0x8b], &[0x48]];
        let mut random = fastrand::Rng::with_seed(1);
        let mut moved = 0;
        for _ in 0..50_000 {
            let mut code = Vec::new();
            for _ in 0..random.usize(..12) {
                match random.bool() {
                    true => code.extend(random.choice(pieces).unwrap()),
                    false => code.push(random.u8(..)),
                }
            }
            exercise(&code);
            moved += usize::from(analyze(&code, Arch::X86_64).entry > 0);
        }
        assert!(moved > 100, "the seeds must cover moved sites");
    }
}
