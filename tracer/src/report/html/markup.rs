//! Pieces of HTML. Text from a recording gets into the page only through [`escape`].

use crate::base::text::printable;
use crate::base::units;
use crate::report::names::or_unknown;

const MAX_ROWS: usize = 200;
const MAX_TEXT_CHARS: usize = 600;

/// For an element's content or a quoted attribute.
pub fn escape(text: &str) -> String {
    let mut safe = String::new();
    for (index, character) in printable(text).chars().take(MAX_TEXT_CHARS + 1).enumerate() {
        match character {
            _ if index == MAX_TEXT_CHARS => safe.push('…'),
            '&' => safe += "&amp;",
            '<' => safe += "&lt;",
            '>' => safe += "&gt;",
            '"' => safe += "&quot;",
            _ => safe.push(character),
        }
    }
    safe
}

pub fn note(text: &str) -> String {
    format!("<p class=note>{}</p>", escape(text))
}

/// Nothing, if there is nothing under it.
pub fn titled(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("<h3>{}</h3>{body}", escape(title)) }
}

pub fn list(items: impl Iterator<Item = String>) -> String {
    let items: Vec<_> = items.map(|item| format!("<li>{}</li>", escape(&item))).collect();
    match items.len() {
        0 => String::new(),
        all => format!("<ul>{}</ul>{}", items[..all.min(MAX_ROWS)].concat(), left_out(all)),
    }
}

fn left_out(rows: usize) -> String {
    if rows <= MAX_ROWS {
        return String::new();
    }
    note(&format!("{} more are in `report --json`.", units::count((rows - MAX_ROWS) as u64)))
}

pub struct Cell {
    html: String,
    class: &'static str,
    /// What the script sorts by, in place of the text.
    value: Option<u64>,
    is_alarming: bool,
}

impl Cell {
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::drawing(escape(text.as_ref()))
    }

    /// A name from the program, which may be very long.
    pub fn code(text: impl AsRef<str>) -> Self {
        Self { class: "code", ..Self::text(text) }
    }

    /// `html` goes into the page as it is.
    pub fn drawing(html: String) -> Self {
        Self { html, class: "text", value: None, is_alarming: false }
    }

    pub fn figure(value: Option<u64>, show: impl Fn(u64) -> String) -> Self {
        Self { class: "figure", value, ..Self::text(or_unknown(value, show)) }
    }

    pub fn count(count: u64) -> Self {
        Self::figure(Some(count), units::count)
    }

    /// A bar as long as `part` is of `whole`.
    pub fn share(part: u64, whole: f64) -> Self {
        let percent = 100.0 * part as f64 / whole.max(1.0);
        let html =
            format!("<span class=share><i style=width:{percent:.1}%></i></span>{percent:.1}%");
        Self { value: Some(part), ..Self::drawing(html) }
    }

    /// `mark` says how a known figure is not exact.
    pub fn marked(self, mark: &str) -> Self {
        if self.value.is_some() {
            Self { html: format!("{mark}{}", self.html), ..self }
        } else {
            self
        }
    }

    pub fn alarming(self, is_alarming: bool) -> Self {
        Self { is_alarming, ..self }
    }
}

/// Each cell comes with its column's title.
pub type Row = Vec<(&'static str, Cell)>;

/// Columns that are empty throughout are left out.
pub fn table(id: &str, rows: impl ExactSizeIterator<Item = Row>) -> String {
    let more = left_out(rows.len());
    let rows: Vec<_> = rows.take(MAX_ROWS).collect();
    let Some(first) = rows.first() else { return String::new() };
    let is_used = |&column: &usize| {
        rows.iter().map(|row| &row[column]).any(|(_, cell)| !cell.html.is_empty())
    };
    let columns: Vec<_> = (0..first.len()).filter(is_used).collect();
    let mut html = format!("<div class=scroll><table id={id}><thead><tr>");
    for (title, cell) in columns.iter().map(|&column| &first[column]) {
        html += &format!("<th class={}><button>{title}</button>", cell.class);
    }
    html += "<tbody>";
    for row in &rows {
        html += "\n<tr>";
        for (_, cell) in columns.iter().map(|&column| &row[column]) {
            let alarm = if cell.is_alarming { " alarm" } else { "" };
            let value = cell.value.map(|value| format!(" data-value={value}")).unwrap_or_default();
            html += &format!("<td class=\"{}{alarm}\"{value}>{}", cell.class, cell.html);
        }
    }
    html + "</table></div>" + &more
}
