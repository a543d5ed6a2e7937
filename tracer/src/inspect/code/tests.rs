//! Small functions whose right sites can be told by eye, and seeded random ones.

use npu_trace_common::exits::{NO_REGISTER, Operand, STACK_REGISTER, flag_state};

use super::*;

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const PUSH: &[u8] = &[0x55];
const POP_RET: &[u8] = &[0x5d, 0xc3];
const CMP: &[u8] = &[0x83, 0xff, 0x01];
const WRITE_ARGUMENT: &[u8] = &[0x31, 0xff];
const CALL_RAX: &[u8] = &[0xff, 0xd0];
const ZERO_RESULT: &[u8] = &[0x31, 0xc0];
const STORE_THROUGH_RBX: &[u8] = &[0x89, 0x03];
const ZERO_FLAG: u64 = 1 << 6;

fn x86(parts: &[&[u8]], needs: Needs) -> Outline {
    outline(&mut Image::of_code(&parts.concat(), Arch::X86_64), 0, needs)
}

fn entry(parts: &[&[u8]]) -> u64 {
    x86(parts, Needs::default()).entry.address
}

/// Each exit's address, and whether it is stepped.
fn spots(outline: &Outline) -> Vec<(u64, bool)> {
    outline.exits.iter().map(|site| (site.spot.address, site.spot.is_stepped)).collect()
}

fn exits(parts: &[&[u8]]) -> Vec<(u64, bool)> {
    spots(&x86(parts, Needs::default()))
}

#[test]
fn the_entry_moves_only_where_nothing_can_tell() {
    assert_eq!(entry(&[ENDBR64, PUSH, POP_RET]), 4);
    assert_eq!(entry(&[CMP, &[0x74, 0x01, 0xc3, 0xc3]]), 3);
    assert_eq!(entry(&[WRITE_ARGUMENT, PUSH, POP_RET]), 0);
    let loop_to_the_push = [0x5d, 0x75, 0xfc, 0xc3];
    assert_eq!(entry(&[ENDBR64, PUSH, &loop_to_the_push]), 0);
    let jump_through_rax = [0xff, 0xe0];
    assert_eq!(entry(&[ENDBR64, PUSH, &jump_through_rax]), 0);
}

#[test]
fn data_that_looks_like_a_return_is_left_alone() {
    let on_returns = Needs { style: ExitStyle::OnReturns, outputs: false };
    assert_eq!(spots(&x86(&[&[0xeb, 0x01], &[0xc3], &[0xc3]], on_returns)), [(3, true)]);
    let constant_of_rets = [0xb8, 0xc3, 0xc3, 0xc3, 0xc3, 0xc3];
    assert_eq!(spots(&x86(&[&constant_of_rets], on_returns)), [(5, true)]);
    let (call_past_data, trap) = ([0xe8, 0x01, 0, 0, 0], [0x0f, 0x0b]);
    assert_eq!(exits(&[&call_past_data, &[0xc3], &trap]), []);
}

#[test]
fn a_canarys_check_stands_for_the_return_on_one_edge() {
    let (jump_if_broken, trap) = ([0x75, 0x04], [0x0f, 0x0b]);
    let found =
        x86(&[PUSH, CALL_RAX, CMP, &jump_if_broken, ZERO_RESULT, POP_RET, &trap], Needs::default());
    assert_eq!(spots(&found), [(6, false)]);
    let Exit { sp, result, when, .. } = found.exits[0].exit;
    assert_eq!(
        (sp, result),
        (Operand::register(STACK_REGISTER, 8), Operand::register(NO_REGISTER, 0))
    );
    assert_eq!([ZERO_FLAG, 0].map(|flags| when >> flag_state(flags) & 1), [1, 0]);
}

#[test]
fn no_site_comes_before_a_call_or_lies_in_a_loop() {
    assert_eq!(exits(&[PUSH, CALL_RAX, ZERO_RESULT, POP_RET]), [(6, true)]);
    let back_to_the_cmp = [0x75, 0xfb];
    assert_eq!(exits(&[PUSH, CMP, &back_to_the_cmp, POP_RET]), [(7, true)]);
}

#[test]
fn a_path_without_a_site_is_stepped_alone() {
    let past_the_call = [0x74, 0x04];
    let parts = [PUSH, CMP, &past_the_call, CALL_RAX, ZERO_RESULT, POP_RET];
    assert_eq!(exits(&parts), [(4, false), (8, true)]);
}

#[test]
fn a_store_is_waited_for_only_where_there_are_outputs() {
    let parts = [PUSH, STORE_THROUGH_RBX, POP_RET];
    let early = x86(&parts, Needs::default());
    assert_eq!(
        (spots(&early), early.exits[0].exit.not_for),
        (vec![(0, false)], npu_trace_common::role::HAS_OUTPUTS)
    );
    assert_eq!(spots(&x86(&parts, Needs { outputs: true, ..Needs::default() })), [(4, true)]);
}

#[test]
fn the_entry_is_an_exit_too_unless_links_get_replaced() {
    let parts = [PUSH, ZERO_RESULT, POP_RET];
    assert_eq!(exits(&parts), [(0, false)]);
    assert_eq!(
        spots(&x86(&parts, Needs { style: ExitStyle::ApartFromEntry, outputs: false })),
        [(4, true)]
    );
}

#[test]
fn a_signed_return_is_caught_on_the_instruction_before_it() {
    const PUSH_FRAME: u32 = 0xa9be_7bfd;
    const POP_32_BYTES: u32 = 0xa8c2_7bfd;
    const MULTIPLY: u32 = 0x1b01_7c00;
    const RETAA: u32 = 0xd65f_0bff;
    let arm64 = |words: &[u32]| {
        let code = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        outline(&mut Image::of_code(&code, Arch::Aarch64), 0, Needs::default())
    };
    let found = arm64(&[PUSH_FRAME, POP_32_BYTES, RETAA]);
    assert_eq!((spots(&found), found.exits[0].exit.sp.add), (vec![(4, true)], 32));
    let unknown = arm64(&[PUSH_FRAME, MULTIPLY, RETAA]);
    assert!(unknown.exits.is_empty() && unknown.has_lost_path);
}

#[test]
fn random_code_never_gets_an_unsound_site() {
    let pieces =
        [ENDBR64, PUSH, POP_RET, CMP, WRITE_ARGUMENT, CALL_RAX, &[0x74], &[0xeb], &[0x8b], &[0x48]];
    let (mut random, mut moved, mut early) = (fastrand::Rng::with_seed(1), 0, 0);
    for _ in 0..150_000 {
        let mut code = Vec::new();
        for _ in 0..random.usize(..12) {
            match random.bool() {
                true => code.extend(random.choice(pieces).unwrap()),
                false => code.push(random.u8(..) >> random.u8(..8)),
            }
        }
        exercise(&code);
        let found = x86(&[&code], Needs::default());
        moved += usize::from(found.entry.address > 0);
        early += usize::from(found.exits.iter().any(|site| !site.is_on_return));
    }
    assert!(moved > 100 && early > 100, "the seeds must cover moved sites: {moved}, {early}");
}
