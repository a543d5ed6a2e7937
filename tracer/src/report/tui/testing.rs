//! What `top` would show of a model when it has just started, for tests without a terminal.

use std::collections::BTreeMap;

use ratatui::Terminal;
use ratatui::backend::TestBackend;

pub use super::panes::Pane;
use super::{TopModel, View, draw};

/// The unrounded figures in the column with this title, by the text of each row's first cell.
pub fn figures(model: &TopModel, pane: Pane, title: &str) -> BTreeMap<String, Option<u64>> {
    let content = View::new(0.01).content(model);
    let table = &content.tables[pane];
    let column = table.columns.iter().position(|column| column.title == title);
    let column = column.expect("the pane has a column with that title");
    table.rows.iter().map(|row| (row.cells[0].text.clone(), row.cells[column].value)).collect()
}

pub fn screen_text(model: &TopModel, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw::draw(frame, &mut View::new(0.01), model, &[])).unwrap();
    terminal.backend().to_string()
}
