//! One line of CSV. It is always one line, and no text from a job can be taken for a formula.

use crate::base::text::{needs_no_escape, printable};
use crate::model::record::fields::{Field, ToField};
use crate::report::export::fields::Entries;
use crate::report::export::fields::json::{self, Json, Style};

/// What rocprofv3 calls a processor. A GPU whose number is not known leaves its cell empty.
#[derive(Clone, Copy)]
pub enum Agent {
    Cpu,
    Gpu(Option<u32>),
}

pub struct Row {
    /// Each cell is followed by a comma.
    line: Vec<u8>,
    json: Json,
    /// A cell's JSON, before it is quoted.
    unquoted: Vec<u8>,
}

/// Adds a cell for each value.
macro_rules! cells {
    ($row:expr; $($value:expr),* $(,)?) => {{ $($row.cell(&$value);)* }};
}
pub(super) use cells;

impl Row {
    pub fn new() -> Self {
        Self { line: Vec::new(), json: Json::new(Style::Sorted), unquoted: Vec::new() }
    }

    #[inline]
    pub fn cell(&mut self, value: &impl ToField) {
        match value.to_field() {
            Field::Unknown => {}
            Field::Text(text) => self.text(text),
            nested @ (Field::List(_) | Field::Object(_) | Field::Stack { .. }) => {
                self.json.value(&mut self.unquoted, nested);
                self.quote_json();
            }
            // Numbers and handles look as they do in JSON.
            scalar => self.json.value(&mut self.line, scalar),
        }
        self.line.push(b',');
    }

    /// Adds one cell with a JSON object.
    pub fn object(&mut self, entries: Entries) {
        self.json.sorted_object(&mut self.unquoted, entries);
        self.quote_json();
        self.line.push(b',');
    }

    pub fn agent(&mut self, agent: Agent) {
        match agent {
            Agent::Cpu => self.line.extend_from_slice(b"\"CPU\""),
            Agent::Gpu(None) => {}
            Agent::Gpu(Some(device)) => {
                self.line.extend_from_slice(b"\"GPU ");
                json::integer(&mut self.line, device);
                self.line.push(b'"');
            }
        }
        self.line.push(b',');
    }

    /// Writes the row out, and begins the next.
    pub fn write_to(&mut self, out: &mut impl std::io::Write) -> std::io::Result<()> {
        self.line.pop();
        self.line.push(b'\n');
        let written = out.write_all(&self.line);
        self.line.clear();
        written
    }

    fn text(&mut self, text: &str) {
        self.line.push(b'"');
        if text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']) {
            self.line.push(b'\'');
        }
        if needs_no_escape(text) {
            self.line.extend_from_slice(text.as_bytes());
        } else {
            double_quotes(&mut self.line, printable(text).as_bytes());
        }
        self.line.push(b'"');
    }

    fn quote_json(&mut self) {
        json::make_terminal_safe(&mut self.unquoted);
        self.line.push(b'"');
        double_quotes(&mut self.line, &self.unquoted);
        self.line.push(b'"');
        self.unquoted.clear();
    }
}

/// Appends the text with each double quote written twice.
fn double_quotes(out: &mut Vec<u8>, text: &[u8]) {
    // JSON has a quote every few bytes, so copying the runs between them would be slow. Instead
    // the room is filled with quotes, and one is left standing after each that is copied.
    let mut end = out.len();
    out.resize(end + 2 * text.len(), b'"');
    for &byte in text {
        out[end] = byte;
        end += 1 + usize::from(byte == b'"');
    }
    out.truncate(end);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_is_guarded_against_being_a_formula() {
        let mut row = Row::new();
        cells![row; " @a", -1i64, "\tb", None::<u64>, "\"\"c", [1u32, 2, 3]];
        let mut line = Vec::new();
        row.write_to(&mut line).unwrap();
        assert_eq!(line.trim_ascii_end(), br#""' @a",-1,"'\tb",,"""""c","[1,2,3]""#);
    }
}
