//! Paints one pane's table, with as many of its columns as fit.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{self, HighlightSpacing, TableState};

use super::panes::Pane;
use super::table::{Cell, ColumnKind, Cursor, Table};
use super::view::View;
use crate::report::width::{cut, width_of};

/// A column that there is room for.
struct ShownColumn {
    /// Among all the table's columns.
    index: usize,
    is_text: bool,
    width: usize,
}

impl ShownColumn {
    fn aligned(&self, text: &str) -> Line<'static> {
        if !self.is_text {
            return Line::from(text.to_owned()).right_aligned();
        }
        // Text would otherwise stand too close to a figure on its left.
        let gap = if self.index == 0 { "" } else { " " };
        Line::from(cut(format!("{gap}{text}"), self.width, "…"))
    }
}

pub fn draw_table(frame: &mut Frame, area: Rect, view: &View, pane: Pane, table: &Table) {
    let cursor = &view.cursors[pane];
    let has_focus = view.focus == pane;
    let columns = shown_columns(table, cursor.sorted_by, area.width);
    let must_scroll = table.rows.len() >= area.height.into();
    let titles = columns
        .iter()
        .map(|column| column.aligned(&title(table, cursor, column.index, must_scroll)));
    let rows = table.rows.iter().map(|row| {
        widgets::Row::new(columns.iter().map(|column| {
            let cell = &row.cells[column.index];
            column.aligned(&cell.text).style(cell_style(cell))
        }))
    });
    let widths = columns
        .iter()
        .map(|column| if column.is_text { Fill(1) } else { Length(column.width as u16) });
    // The selected API is charted and the selected process narrows the other panes. Any other
    // selection changes nothing, so it only shows while its pane has the focus.
    let is_marked =
        has_focus || pane == Pane::Apis || (pane == Pane::Processes && table.rows.len() > 1);
    let widget = widgets::Table::new(rows, widths)
        .header(widgets::Row::new(titles).style(title_style(has_focus)))
        .highlight_symbol(if is_marked { "›" } else { " " })
        .highlight_spacing(HighlightSpacing::Always)
        .row_highlight_style(if is_marked { Style::new().cyan().bold() } else { Style::new() });
    let mut state = TableState::new().with_selected(cursor.index(table));
    frame.render_stateful_widget(widget, area, &mut state);
    if table.rows.is_empty() {
        let [_, body] = Layout::vertical([Length(1), Fill(1)]).areas(area);
        frame.render_widget(why_empty(pane, view).dim(), body);
    }
}

/// Figures get the width that they need, and the columns of text share the rest.
fn shown_columns(table: &Table, sorted_by: usize, room: u16) -> Vec<ShownColumn> {
    let mut shown = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        if column.least_pane_width <= room || index == sorted_by {
            let is_text = column.kind == ColumnKind::Text;
            let cell_widths = table.rows.iter().map(|row| width_of(&row.cells[index].text));
            // One more is for the arrow of the sorted column.
            let width =
                if is_text { 0 } else { 1 + cell_widths.fold(column.title.len(), usize::max) };
            shown.push(ShownColumn { index, is_text, width });
        }
    }
    let taken: usize = shown.iter().map(|column| 1 + column.width).sum();
    let text_columns = shown.iter().filter(|column| column.is_text).count();
    for column in shown.iter_mut().filter(|column| column.is_text) {
        column.width = usize::from(room).saturating_sub(taken) / text_columns;
    }
    shown
}

/// If the table must scroll, the title of its first column of text says where the selection is.
fn title(table: &Table, cursor: &Cursor, index: usize, must_scroll: bool) -> String {
    let mut title = table.columns[index].title.to_owned();
    if index == cursor.sorted_by {
        title.insert(0, if cursor.descends(table) { '▼' } else { '▲' });
    }
    let first_text = table.columns.iter().position(|column| column.kind == ColumnKind::Text);
    if must_scroll && first_text == Some(index) {
        title += &format!(" {}/{}", cursor.index(table) + 1, table.rows.len());
    }
    title
}

fn why_empty(pane: Pane, view: &View) -> &'static str {
    if pane.is_filtered() && !view.filter.is_empty() {
        return " Nothing matches the filter.";
    }
    match pane {
        Pane::Processes => " No process has loaded an accelerator runtime yet.",
        Pane::Apis => " No calls yet. The job may be idle, or inside one long call.",
        Pane::Memory => " No allocations yet.",
        Pane::Kernels => " No launches yet.",
    }
}

pub fn title_style(has_focus: bool) -> Style {
    if has_focus { Style::new().cyan().reversed().bold() } else { Style::new().underlined().bold() }
}

fn cell_style(cell: &Cell) -> Style {
    if cell.is_alarming {
        Style::new().red()
    } else if cell.text.starts_with(['~', '≥']) {
        Style::new().yellow()
    } else {
        Style::new()
    }
}
