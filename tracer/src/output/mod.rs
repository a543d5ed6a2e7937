//! Results as people and other programs read them.

pub mod export;
mod histogram;
pub mod html;
pub mod lines;
pub mod log_scale;
pub mod memory;
pub mod merged;
pub mod screen;
pub mod table;
pub mod units;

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
