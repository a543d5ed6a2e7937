//! Appends fields to a buffer as JSON, byte for byte as serde_json would write them.
//!
//! Only the common values are written here: integers, handles and plain text. Floats, stacks and
//! text that needs escaping go to serde_json.

use std::sync::Arc;

use serde::Serialize;

use super::{CACHED_STACKS, Entries, SameStacks};
use crate::base::cache::Cache;
use crate::base::text::{is_terminal_safe_json, needs_no_escape, terminal_safe_json};
use crate::model::frames::{Frame, Stacks};
use crate::model::record::fields::{Field, Fields, Object, Visitor};
use crate::model::record::{Handle, Record};

/// Released exports have both of these, so both stay.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Objects keep their order, as when a record is serialized.
    Declared,
    /// Objects are sorted by name and floats are widened to 64 bits, as in a `serde_json::Value`.
    Sorted,
}

pub struct Json {
    style: Style,
    /// The text of recent stacks, by their owner and the address of their frames.
    stacks: Cache<(SameStacks, usize), Vec<u8>, CACHED_STACKS>,
}

impl Json {
    pub fn new(style: Style) -> Self {
        Self { style, stacks: Cache::default() }
    }

    /// Adds all of a record's fields to the object that is open at the end of `out`.
    pub fn fields(&mut self, out: &mut Vec<u8>, record: &Record) {
        struct Members<'a> {
            json: &'a mut Json,
            out: &'a mut Vec<u8>,
        }
        impl Visitor<'_> for Members<'_> {
            #[inline(always)]
            fn field(&mut self, name: &'static str, value: Field) {
                self.json.member(self.out, name, value);
            }
        }
        record.visit(&mut Members { json: self, out });
    }

    /// Adds a member to the object that is open at the end of `out`. `name` is not escaped.
    ///
    /// Inlining this turns the name into a constant, and leaves one arm of the match.
    #[inline(always)]
    pub fn member(&mut self, out: &mut Vec<u8>, name: &'static str, value: Field) {
        separate(out);
        out.push(b'"');
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(b"\":");
        self.value(out, value);
    }

    #[inline(always)]
    pub fn value(&mut self, out: &mut Vec<u8>, value: Field) {
        match value {
            Field::Unknown => out.extend_from_slice(b"null"),
            Field::Bool(true) => out.extend_from_slice(b"true"),
            Field::Bool(false) => out.extend_from_slice(b"false"),
            // Most arguments, results and sizes of grids have one digit.
            Field::Signed(digit @ 0..10) => out.push(b'0' + digit as u8),
            Field::Unsigned(digit @ 0..10) => out.push(b'0' + digit as u8),
            Field::Signed(number) => integer(out, number),
            Field::Unsigned(number) => integer(out, number),
            Field::Float(number) if self.style == Style::Declared => serialize(out, &number),
            Field::Float(number) => serialize(out, &f64::from(number)),
            Field::Double(number) => serialize(out, &number),
            Field::Handle(handle) => {
                out.push(b'"');
                hexadecimal(out, handle);
                out.push(b'"');
            }
            Field::Text(text) => string(out, text),
            Field::List(list) => {
                out.push(b'[');
                list.for_each(&mut |item| {
                    separate(out);
                    self.value(out, item);
                });
                out.push(b']');
            }
            Field::Object(object) => self.object(out, object),
            Field::Stack { frames, owner } => self.stack(out, frames, owner),
        }
    }

    fn object(&mut self, out: &mut Vec<u8>, object: &dyn Object) {
        if self.style == Style::Sorted {
            return self.sorted_object(out, Entries::of(object));
        }
        out.push(b'{');
        object.for_each(&mut |name, value| self.escaped_member(out, name, value));
        out.push(b'}');
    }

    pub fn sorted_object(&mut self, out: &mut Vec<u8>, mut entries: Entries) {
        out.push(b'{');
        entries.sorted().for_each(|(name, value)| self.escaped_member(out, name, value));
        out.push(b'}');
    }

    #[inline(always)]
    fn escaped_member(&mut self, out: &mut Vec<u8>, name: &str, value: Field) {
        separate(out);
        string(out, name);
        out.push(b':');
        self.value(out, value);
    }

    fn stack(&mut self, out: &mut Vec<u8>, frames: &[Frame], owner: &Arc<Stacks>) {
        let key = (SameStacks(owner.clone()), frames.as_ptr().addr());
        let text = self.stacks.get_or_insert(key, || {
            let mut text = Vec::new();
            match self.style {
                Style::Declared => serialize(&mut text, &frames),
                Style::Sorted => serialize(&mut text, &serde_json::json!(frames)),
            }
            text
        });
        out.extend_from_slice(text);
    }
}

/// Writes a comma, unless an object or a list has only just been opened.
#[inline(always)]
fn separate(out: &mut Vec<u8>) {
    if !matches!(out.last(), Some(b'{' | b'[')) {
        out.push(b',');
    }
}

#[inline(never)]
pub fn serialize(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("text, numbers and frames can always be serialized");
}

#[inline]
pub fn integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// As the handle's `Display` writes it.
pub fn hexadecimal(out: &mut Vec<u8>, Handle(number): Handle) {
    let digits = number.max(1).ilog2() / 4 + 1;
    let digit = |place: u32| b"0123456789abcdef"[(number >> (4 * place)) as usize & 0xf];
    out.extend_from_slice(b"0x");
    out.extend((0..digits).rev().map(digit));
}

#[inline(always)]
pub fn string(out: &mut Vec<u8>, text: &str) {
    if !needs_no_escape(text) {
        return serialize(out, &text);
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// For JSON that may be shown on a terminal.
pub fn make_terminal_safe(json: &mut Vec<u8>) {
    if !is_terminal_safe_json(json) {
        *json = terminal_safe_json(String::from_utf8_lossy(json).into_owned()).into_bytes();
    }
}
