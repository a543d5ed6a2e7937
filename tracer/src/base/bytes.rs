//! Reading bytes that came from a target, which may be short or hold anything.

use std::sync::Arc;

/// An unsigned integer of at most eight bytes.
pub fn little_endian(bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
    let mut buffer = [0; 8];
    buffer[..width].copy_from_slice(bytes.get(offset..offset.checked_add(width)?)?);
    Some(u64::from_le_bytes(buffer))
}

pub fn text(bytes: &[u8]) -> Arc<str> {
    String::from_utf8_lossy(bytes).into()
}
