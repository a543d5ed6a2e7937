//! Columns of text.

use std::iter;

use crate::base::text::printable;
use crate::report::width::{cut, width_of};

const MAX_CELL_COLUMNS: usize = 60;
/// The last column is never cut, and one huge cell in it must not pad all the others to its size.
const MAX_PADDED_COLUMNS: usize = 1024;

/// `alignment` has `l` or `r` for each column. Long cells are cut, except in the last column.
pub fn table(alignment: &str, rows: &[Vec<String>]) -> String {
    let last_column = alignment.len() - 1;
    let fitted = |(column, cell): (usize, &String)| {
        let cell = printable(cell);
        if column == last_column { cell } else { cut(cell, MAX_CELL_COLUMNS, "...") }
    };
    let rows: Vec<Vec<_>> =
        rows.iter().map(|row| row.iter().enumerate().map(fitted).collect()).collect();
    let widest = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| width_of(cell)).max().unwrap_or(0).min(MAX_PADDED_COLUMNS)
    };
    let widths: Vec<_> = (0..=last_column).map(widest).collect();

    let mut text = String::new();
    for row in &rows {
        let mut line = String::new();
        for ((cell, width), side) in row.iter().zip(&widths).zip(alignment.chars()) {
            // `format!` would pad by characters, and not by columns.
            let padding = " ".repeat(width.saturating_sub(width_of(cell)));
            let [left, right] = if side == 'r' { [&padding, cell] } else { [cell, &padding] };
            line.extend([left, right, "  "]);
        }
        text.extend([line.trim_end(), "\n"]);
    }
    text
}

/// The first `limit` rows under their titles, or nothing if there are no rows.
pub fn section(
    alignment: &str,
    titles: Vec<String>,
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    limit: usize,
) -> String {
    if rows.len() == 0 {
        return String::new();
    }
    let more = more_line(rows.len(), limit, "--json");
    table(alignment, &Vec::from_iter(iter::once(titles).chain(rows.take(limit)))) + &more
}

/// Says how many of `rows` are past `limit`, if any are, and which option shows them.
pub fn more_line(rows: usize, limit: usize, option: &str) -> String {
    if rows > limit { format!("{} more ({option})\n", rows - limit) } else { String::new() }
}

/// A row of anything that can be shown.
macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use cells;

#[test]
fn wide_characters_line_up() {
    let rows =
        [cells!["KERNELS", "次数", "x"], cells!["矩阵乘", 7, "y"], cells!["add", 12345, "z"]];
    assert_eq!(table("lrl", &rows), "KERNELS   次数  x\n矩阵乘       7  y\nadd      12345  z\n");
}
