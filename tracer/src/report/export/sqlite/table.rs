//! The rows that wait to be inserted into one table.
//!
//! Running a statement costs SQLite more than storing a row, so one statement inserts many.

use std::ops::Range;

use anyhow::Result;
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::scratch;
use crate::model::record::fields::{Field, ToField};
use crate::report::export::fields::Entries;
use crate::report::export::fields::json::{self, Json, Style};

const ROWS_AT_ONCE: usize = 32;

enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    /// A part of [`Cells::text`].
    Text(Range<usize>),
}

/// The cells of the waiting rows, one after another.
pub struct Cells {
    cells: Vec<Cell>,
    text: Vec<u8>,
    json: Json,
}

/// Adds a cell for each value.
macro_rules! cells {
    ($cells:expr; $($value:expr),* $(,)?) => {{ $($cells.add(&$value);)* }};
}
pub(super) use cells;

impl Cells {
    #[inline]
    pub fn add(&mut self, value: &impl ToField) {
        let cell = match value.to_field() {
            Field::Unknown => Cell::Null,
            Field::Bool(truth) => Cell::Integer(truth.into()),
            Field::Signed(number) => Cell::Integer(number),
            // SQLite's integers are signed. A larger number becomes a float, which keeps its size.
            Field::Unsigned(number) => {
                number.try_into().map_or(Cell::Real(number as f64), Cell::Integer)
            }
            Field::Float(number) => Cell::Real(number.into()),
            Field::Double(number) => Cell::Real(number),
            Field::Handle(handle) => return self.add_text(|out, _| json::hexadecimal(out, handle)),
            Field::Text(text) => {
                return self.add_text(|out, _| out.extend_from_slice(text.as_bytes()));
            }
            nested => return self.add_text(|out, json| json.value(out, nested)),
        };
        self.cells.push(cell);
    }

    /// Adds a cell with the text that `write` appends.
    pub fn add_text(&mut self, write: impl FnOnce(&mut Vec<u8>, &mut Json)) {
        let start = self.text.len();
        write(&mut self.text, &mut self.json);
        self.cells.push(Cell::Text(start..self.text.len()));
    }
}

pub struct Table {
    name: &'static str,
    columns: Vec<String>,
    pub row: Cells,
}

impl Table {
    /// The table must exist.
    pub fn new(database: &Connection, name: &'static str) -> rusqlite::Result<Self> {
        let mut query = database.prepare("SELECT name FROM pragma_table_info(?) ORDER BY cid")?;
        let columns = query.query_map([name], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let row = Cells { cells: Vec::new(), text: Vec::new(), json: Json::new(Style::Sorted) };
        Ok(Self { name, columns, row })
    }

    /// Each column takes the field of its name, except the last, which takes all the others.
    pub fn add_fields(&mut self, mut fields: Entries) {
        for column in &self.columns[..self.columns.len() - 1] {
            self.row.add(&fields.take(column));
        }
        self.row.add_text(|out, json| json.sorted_object(out, fields));
    }

    /// To be called after the last cell of each row.
    pub fn end_row(&mut self, database: &Connection) -> Result<()> {
        debug_assert!(self.row.cells.len().is_multiple_of(self.columns.len()));
        if self.row.cells.len() < ROWS_AT_ONCE * self.columns.len() {
            return Ok(());
        }
        self.flush(database)
    }

    pub fn flush(&mut self, database: &Connection) -> Result<()> {
        if !self.row.cells.is_empty() {
            self.insert(database).map_err(scratch::explain)?;
            self.row.cells.clear();
            self.row.text.clear();
        }
        Ok(())
    }

    fn insert(&self, database: &Connection) -> rusqlite::Result<()> {
        let Cells { cells, text, .. } = &self.row;
        let row = format!(",(?{})", ",?".repeat(self.columns.len() - 1));
        let rows = row.repeat(cells.len() / self.columns.len());
        // By default a statement is undone when it fails, for which SQLite would keep a journal.
        let sql = format!("INSERT OR FAIL INTO {} VALUES {}", self.name, &rows[1..]);
        let mut statement = database.prepare_cached(&sql)?;
        for (cell, parameter) in cells.iter().zip(1usize..) {
            let value = match cell {
                // A statement comes from the cache with all its parameters null.
                Cell::Null => continue,
                Cell::Integer(number) => ValueRef::Integer(*number),
                Cell::Real(number) => ValueRef::Real(*number),
                Cell::Text(range) => ValueRef::Text(&text[range.clone()]),
            };
            statement.raw_bind_parameter(parameter, value)?;
        }
        statement.raw_execute().map(drop)
    }
}
