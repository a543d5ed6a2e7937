//! Text that came from a job, made safe to show.

use std::sync::Arc;

/// Spells out the characters that a terminal would obey, or that reorder the text around them.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders_text {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Whether the text can stand between double quotes as it is, in JSON, CSV or a terminal.
#[inline]
pub fn needs_no_escape(text: &str) -> bool {
    // Without an early exit, the compiler checks many bytes at once.
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\');
    text.bytes().fold(true, |are_plain, byte| are_plain & is_plain(byte))
}

/// Whether [`terminal_safe_json`] is sure to change nothing.
pub fn is_terminal_safe_json(json: &[u8]) -> bool {
    json.iter().copied().fold(0, u8::max) < 0x7f
}

/// JSON leaves DEL and the C1 controls as they are, and a terminal would obey them.
pub fn terminal_safe_json(json: String) -> String {
    if is_terminal_safe_json(json.as_bytes()) {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        if ('\u{7f}'..='\u{9f}').contains(&character) {
            safe.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            safe.push(character);
        }
    }
    safe
}

/// A C++ name as its author wrote it; anything else as it is.
pub fn demangle(name: &str) -> Arc<str> {
    const MAX_BYTES: usize = 16384;
    /// Back references let a short symbol stand for an enormous name, so this gives up on one.
    struct Capped(String);
    impl std::fmt::Write for Capped {
        fn write_str(&mut self, part: &str) -> std::fmt::Result {
            self.0.push_str(part);
            if self.0.len() > MAX_BYTES { Err(std::fmt::Error) } else { Ok(()) }
        }
    }
    let mut plain = Capped(String::new());
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    match symbol.map(|symbol| symbol.structured_demangle(&mut plain, &Default::default())) {
        Some(Ok(())) => plain.0.into(),
        _ => name.into(),
    }
}
