//! A table that can be sorted by any column, and a selection that stays with its row.

use crate::base::text::printable;
use crate::report::names::or_unknown;

#[derive(Clone, Copy, PartialEq)]
pub enum ColumnKind {
    /// Shares the room that the other columns leave.
    Text,
    Identifier,
    Figure,
}

pub struct Column {
    pub title: &'static str,
    pub kind: ColumnKind,
    /// Left out of a narrower pane, unless the table is sorted by it.
    pub least_pane_width: u16,
}

pub const fn column(title: &'static str, kind: ColumnKind, least_pane_width: u16) -> Column {
    Column { title, kind, least_pane_width }
}

#[derive(Default)]
pub struct Cell {
    pub text: String,
    /// What a column of figures is sorted by.
    pub value: Option<u64>,
    pub is_alarming: bool,
}

impl Cell {
    pub fn text(text: &str) -> Self {
        Self { text: printable(text), ..Self::default() }
    }

    /// `mark` says how a known figure is not exact.
    pub fn figure(mark: &str, value: Option<u64>, show: impl Fn(u64) -> String) -> Self {
        let text = or_unknown(value, |value| format!("{mark}{}", show(value)));
        Self { text, value, is_alarming: false }
    }

    pub fn alarming(self, is_alarming: bool) -> Self {
        Self { is_alarming, ..self }
    }
}

pub struct Row {
    /// Stays the same from one update to the next, so that a selection can follow the row.
    pub key: String,
    pub cells: Vec<Cell>,
}

pub struct Table {
    pub columns: &'static [Column],
    pub rows: Vec<Row>,
    /// This many rows stay first, however the table is sorted.
    pub pinned: usize,
}

/// How one table is sorted, and which row is selected.
#[derive(Default)]
pub struct Cursor {
    pub sorted_by: usize,
    pub is_reversed: bool,
    /// Of the selected row. `None` selects whichever row is first.
    pub key: Option<String>,
}

impl Cursor {
    /// Figures go down and all else goes up, unless reversed.
    pub fn descends(&self, table: &Table) -> bool {
        (table.columns[self.sorted_by].kind == ColumnKind::Figure) != self.is_reversed
    }

    pub fn sort(&self, table: &mut Table) {
        let descends = self.descends(table);
        table.rows[table.pinned..].sort_by(|one, other| {
            let [one, other] = [one, other].map(|row| &row.cells[self.sorted_by]);
            let order = (one.value, &one.text).cmp(&(other.value, &other.text));
            if descends { order.reverse() } else { order }
        });
    }

    pub fn index(&self, table: &Table) -> usize {
        table.rows.iter().position(|row| Some(&row.key) == self.key.as_ref()).unwrap_or(0)
    }

    pub fn selected<'a>(&self, table: &'a Table) -> Option<&'a Row> {
        table.rows.get(self.index(table))
    }

    pub fn step(&mut self, table: &Table, rows: isize) {
        let last = table.rows.len().saturating_sub(1);
        let index = self.index(table).saturating_add_signed(rows).min(last);
        self.key = table.rows.get(index).map(|row| row.key.clone());
    }

    pub fn sort_by_next(&mut self, table: &Table, columns: isize) {
        let next = self.sorted_by as isize + columns;
        self.sorted_by = next.rem_euclid(table.columns.len() as isize) as usize;
        self.is_reversed = false;
    }
}
