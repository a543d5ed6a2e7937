//! Text that came from a job, made safe to show.

use std::sync::Arc;

/// Text from a target, made safe for a terminal.
pub fn printable(text: &str) -> String {
    let reorders_text = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() || reorders_text(character) {
            true => safe.extend(character.escape_default()),
            false => safe.push(character),
        }
    }
    safe
}

/// JSON leaves DEL and the C1 controls as they are, and a terminal would obey them.
pub fn terminal_safe_json(json: String) -> String {
    let is_raw_control = |character: char| ('\u{7f}'..='\u{9f}').contains(&character);
    if json.bytes().all(|byte| byte < 0x7f) {
        return json;
    }
    let escape =
        |c: char| if is_raw_control(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    json.chars().map(escape).collect()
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
