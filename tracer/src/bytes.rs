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

/// FNV-1a. Digests are compared between hosts and releases, so this must never change.
pub fn digest(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step)
}

/// A C++ name as its author wrote it; anything else as it is.
pub fn demangle(name: &str) -> Arc<str> {
    /// Back references let a short symbol stand for an enormous name.
    struct Capped(String);
    impl std::fmt::Write for Capped {
        fn write_str(&mut self, part: &str) -> std::fmt::Result {
            self.0.push_str(part);
            if self.0.len() > 16384 { Err(std::fmt::Error) } else { Ok(()) }
        }
    }
    let mut plain = Capped(String::new());
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    match symbol.map(|symbol| symbol.structured_demangle(&mut plain, &Default::default())) {
        Some(Ok(())) => plain.0.into(),
        _ => name.into(),
    }
}
