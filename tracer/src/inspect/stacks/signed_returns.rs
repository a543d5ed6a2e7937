//! Lets framehop unwind arm64 code that signs its return addresses.
//!
//! It gives up on a function whose rules say where signing starts. Signatures are masked off
//! anyway, so that instruction can be blanked.

use crate::base::bytes::little_endian;

const NEGATE_RA_STATE: u8 = 0x2d;
const NOP: u8 = 0;

/// `frames` is a copy of `.eh_frame`, and may be any bytes.
pub fn blank_marks(mut frames: &mut [u8]) -> Option<()> {
    loop {
        let length = little_endian(frames, 0, 4).filter(|&length| length != 0)? as usize;
        let entry = frames.split_off_mut(..4 + length)?;
        let describes_function = little_endian(entry, 4, 4)? != 0;
        if describes_function {
            blank_in(entry);
        }
    }
}

fn blank_in(entry: &mut [u8]) -> Option<()> {
    // After the length, the link to the common entry, the address and the size.
    let mut next = after_block(entry, 16)?;
    loop {
        let (code, operands) = (*entry.get(next)?, next + 1);
        if code == NEGATE_RA_STATE {
            entry[next] = NOP;
        }
        next = match code {
            NOP | 0x0a | 0x0b | NEGATE_RA_STATE | 0x40..=0x7f | 0xc0.. => operands,
            0x02..=0x04 => operands + (1 << (code - 2)),
            0x06..=0x08 | 0x0d | 0x0e | 0x13 | 0x2e | 0x80..=0xbf => after_number(entry, operands)?,
            0x05 | 0x09 | 0x0c | 0x11 | 0x12 | 0x14 | 0x15 => {
                after_number(entry, after_number(entry, operands)?)?
            }
            0x0f => after_block(entry, operands)?,
            0x10 | 0x16 => after_block(entry, after_number(entry, operands)?)?,
            _ => return None,
        };
    }
}

fn after_number(bytes: &[u8], start: usize) -> Option<usize> {
    Some(start + 1 + bytes.get(start..)?.iter().position(|byte| *byte < 0x80)?)
}

/// Compilers write no block whose length takes two bytes.
fn after_block(bytes: &[u8], start: usize) -> Option<usize> {
    Some(start + 1 + usize::from(*bytes.get(start).filter(|length| **length < 0x80)?))
}
