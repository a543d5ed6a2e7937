//! Decoding x86-64, and choosing the instruction that stands for a function's entry.

mod exits;
mod forwarding;
mod jump_tables;
mod machine;

pub use exits::exits;
pub use forwarding::{InitialMemory, follow_pointers};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
pub use jump_tables::destination;

use super::flow::{Callee, Flow, Graph};
use super::{Image, Spot};

const MAX_SKIPPED_BYTES: u64 = 32;

fn decode(image: &mut Image, address: u64) -> Option<Instruction> {
    let instruction =
        Decoder::with_ip(64, image.code(address)?, address, DecoderOptions::NONE).decode();
    Some(instruction).filter(|instruction| !instruction.is_invalid())
}

fn flow_of(instruction: &Instruction) -> Flow {
    let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
    let target = instruction.near_branch_target();
    match instruction.flow_control() {
        FlowControl::UnconditionalBranch if is_direct => Flow::Jump(target),
        FlowControl::ConditionalBranch => Flow::Branch(target),
        FlowControl::Call if is_direct => Flow::Call(Callee::Direct(target)),
        FlowControl::IndirectCall => {
            Flow::Call(slot_of(instruction).map_or(Callee::Unknown, Callee::Through))
        }
        FlowControl::Return if instruction.mnemonic() == Mnemonic::Ret => Flow::Return,
        FlowControl::IndirectBranch => Flow::IndirectJump,
        _ if instruction.mnemonic() == Mnemonic::Hlt => Flow::Trap,
        _ if instruction.mnemonic() == Mnemonic::Nop => Flow::Nop,
        FlowControl::Next | FlowControl::Call | FlowControl::XbeginXabortXend => Flow::Next,
        _ => Flow::Trap,
    }
}

pub fn flow(image: &mut Image, address: u64) -> Option<(Flow, u8)> {
    decode(image, address).map(|instruction| (flow_of(&instruction), instruction.len() as u8))
}

/// The fixed address of its memory operand.
fn slot_of(instruction: &Instruction) -> Option<u64> {
    instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address())
}

pub fn stub_slot(image: &mut Image, address: u64) -> Option<u64> {
    let mut first = decode(image, address)?;
    if first.mnemonic() == Mnemonic::Endbr64 {
        first = decode(image, first.next_ip())?;
    }
    slot_of(&first).filter(|_| flow_of(&first) == Flow::IndirectJump)
}

/// Whether every kernel from 5.10 on runs it without a single step. Those also emulate `call`, but
/// not all of them with a shadow stack.
fn is_emulated(instruction: &Instruction) -> bool {
    let is_push = instruction.mnemonic() == Mnemonic::Push && instruction.op0_register().is_gpr64();
    let is_jump = instruction.is_jcc_short_or_near() || instruction.is_jmp_short_or_near();
    let has_prefix = instruction.has_segment_prefix() || instruction.has_repne_prefix();
    let is_short_nop = instruction.mnemonic() == Mnemonic::Nop && instruction.len() == 1;
    !has_prefix && (is_jump || is_short_nop || (is_push && instruction.len() <= 2))
}

fn spot(instruction: &Instruction) -> Spot {
    Spot { address: instruction.ip(), is_stepped: !is_emulated(instruction) }
}

/// The first instruction that the kernel emulates, if nothing before it can be told from outside.
pub fn entry(image: &mut Image, graph: &Graph) -> Spot {
    let on_symbol = Spot { address: graph.start, is_stepped: true };
    let Some(first) = decode(image, graph.start) else { return on_symbol };
    let mut site = first;
    while !is_emulated(&site) {
        // No other way may lead there: no loop, and no API that starts a little later.
        let is_only_way = graph.only_predecessor(site.next_ip()) == Some(site.ip())
            && !image.functions.contains_key(&site.next_ip());
        let is_near = site.next_ip().wrapping_sub(graph.start) <= MAX_SKIPPED_BYTES;
        match decode(image, site.next_ip()) {
            Some(next) if is_invisible(&site) && is_only_way && is_near => site = next,
            _ => return on_symbol,
        }
    }
    // An unknown jump may lead anywhere, except between a comparison and the branch on it.
    let is_sound = graph.unknown_jumps.is_empty() || site.is_jcc_short_or_near();
    spot(if is_sound { &site } else { &first })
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

/// The decoder's own tables say what each skipped instruction writes.
#[cfg(any(test, feature = "fuzzing"))]
pub fn assert_nothing_visible_is_skipped(image: &mut Image, mut address: u64, entry: u64) {
    use iced_x86::OpAccess::{CondRead, NoMemAccess, Read};
    let mut effects = iced_x86::InstructionInfoFactory::new();
    let only_reads = |access| matches!(access, Read | CondRead | NoMemAccess);
    let is_scratch =
        |register: Register| [Register::RAX, Register::R10, Register::R11].contains(&register);
    while address < entry {
        let Some(skipped) = decode(image, address) else { return };
        let info = effects.info(&skipped);
        assert_eq!(skipped.flow_control(), FlowControl::Next);
        assert!(info.used_memory().iter().all(|used| only_reads(used.access())));
        for used in info.used_registers() {
            assert!(only_reads(used.access()) || is_scratch(used.register().full_register()));
        }
        address = skipped.next_ip();
    }
    assert_eq!(address, entry);
}
