//! Lets framehop unwind arm64 code that signs its return addresses.
//!
//! It gives up on a function whose rules say where signing starts. Signatures are masked off
//! anyway, so that instruction can be blanked.

use crate::base::bytes::little_endian;

const NEGATE_RA_STATE: u8 = 0x2d;
const NOP: u8 = 0;

/// `frames` is a copy of `.eh_frame`, and may be any bytes.
pub fn blank_marks(mut frames: &mut [u8]) {
    while let Some(length @ 1..) = little_endian(frames, 0, 4)
        && let Some(entry) = frames.split_off_mut(..4 + length as usize)
        && let Some(link_to_common_entry) = little_endian(entry, 4, 4)
    {
        if link_to_common_entry != 0 {
            blank_in_function(entry);
        }
    }
}

fn blank_in_function(entry: &mut [u8]) {
    // The instructions follow the length, the link, the address, the size and a block of extras.
    let mut next = after_block(entry, 16);
    while let Some(start) = next
        && let Some(code) = entry.get_mut(start)
    {
        if *code == NEGATE_RA_STATE {
            *code = NOP;
        }
        next = after_instruction(entry, start);
    }
}

/// The codes are DWARF's `DW_CFA_*`, grouped by the form of their operands.
fn after_instruction(entry: &[u8], start: usize) -> Option<usize> {
    let operands = start + 1;
    match entry[start] {
        NOP | 0x0a | 0x0b | 0x40..=0x7f | 0xc0.. => Some(operands),
        code @ 0x02..=0x04 => Some(operands + (1 << (code - 2))),
        0x06..=0x08 | 0x0d | 0x0e | 0x13 | 0x2e | 0x80..=0xbf => after_number(entry, operands),
        0x05 | 0x09 | 0x0c | 0x11 | 0x12 | 0x14 | 0x15 => {
            after_number(entry, after_number(entry, operands)?)
        }
        0x0f => after_block(entry, operands),
        0x10 | 0x16 => after_block(entry, after_number(entry, operands)?),
        _ => None,
    }
}

fn after_number(bytes: &[u8], start: usize) -> Option<usize> {
    Some(start + 1 + bytes.get(start..)?.iter().position(|byte| *byte < 0x80)?)
}

/// Compilers write no block whose length takes two bytes.
fn after_block(bytes: &[u8], start: usize) -> Option<usize> {
    Some(start + 1 + usize::from(*bytes.get(start).filter(|length| **length < 0x80)?))
}

#[cfg(test)]
mod tests {
    use super::blank_marks;

    #[test]
    fn a_mark_is_blanked_but_not_an_operand_or_a_common_entry_that_looks_like_one() {
        // advance_loc, the mark, def_cfa_offset 45, advance_loc2 0x2d2d, and the mark again.
        let entry = |link, mark| {
            let instructions = [0x41, mark, 0x0e, 0x2d, 0x03, 0x2d, 0x2d, mark];
            [&[21, 0, 0, 0, link, 0, 0, 0][..], &[0x2d; 8], &[0], &instructions].concat()
        };
        let mut frames = [entry(0, 0x2d), entry(29, 0x2d)].concat();
        blank_marks(&mut frames);
        assert_eq!(frames, [entry(0, 0x2d), entry(29, 0)].concat());
    }
}
