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
    const fn is_plain(byte: u8) -> bool {
        (byte >= b' ') & (byte <= b'~') & (byte != b'"') & (byte != b'\\')
    }
    const IS_PLAIN: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte = 0;
        while byte < table.len() {
            table[byte] = is_plain(byte as u8);
            byte += 1;
        }
        table
    };
    // Exports ask this of every name. The compiler checks a whole block at once if there is no
    // early exit from it, and for the few bytes of a short name a table is fastest.
    let (blocks, rest) = text.as_bytes().as_chunks::<16>();
    blocks.iter().all(|block| block.iter().fold(true, |so_far, &byte| so_far & is_plain(byte)))
        && rest.iter().all(|&byte| IS_PLAIN[usize::from(byte)])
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
