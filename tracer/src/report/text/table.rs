//! Columns of text.

use crate::base::text::printable;

const MAX_CELL_CHARS: usize = 60;

/// `alignment` has `l` or `r` for each column. The last one is never cut.
pub fn table(alignment: &str, rows: &[Vec<String>]) -> String {
    let last = alignment.len() - 1;
    let clean = |(column, cell): (usize, &String)| {
        let cell = printable(cell);
        match column == last || cell.chars().count() <= MAX_CELL_CHARS {
            true => cell,
            false => cell.chars().take(MAX_CELL_CHARS - 3).chain("...".chars()).collect(),
        }
    };
    let rows: Vec<Vec<_>> =
        rows.iter().map(|row| row.iter().enumerate().map(clean).collect()).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
    };
    let widths: Vec<_> = (0..=last).map(|column| width(column).unwrap_or(0).min(1024)).collect();
    let mut text = String::new();
    for row in &rows {
        let pad = |((cell, &width), side): ((&String, &usize), char)| match side {
            'r' => format!("{cell:>width$}"),
            _ => format!("{cell:width$}"),
        };
        let cells: Vec<_> = row.iter().zip(&widths).zip(alignment.chars()).map(pad).collect();
        text.extend([cells.join("  ").trim_end(), "\n"]);
    }
    text
}

/// A row of anything that can be shown.
macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use cells;
