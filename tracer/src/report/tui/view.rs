//! What the user has chosen, and how keys change it.

use wildmatch::WildMatch;

use super::keys::Key;
use super::model::TopModel;
use super::panes::{self, Pane, PerPane};
use super::table::{Cursor, Table};
use crate::model::summary::ApiRow;

const PAGE_ROWS: isize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Tables,
    TypingFilter,
    Help,
    /// With the lines that have been scrolled past.
    Notes(u16),
}

pub struct View {
    /// A share of time, such as 0.01. It is only shown.
    pub budget: f64,
    pub mode: Mode,
    pub focus: Pane,
    pub cursors: PerPane<Cursor>,
    pub filter: String,
    /// The API pane shows only the latest calls, and not all since the start.
    pub is_recent: bool,
    pub is_paused: bool,
    pub wants_to_quit: bool,
}

/// What the view shows of the latest summary.
pub struct Content {
    pub tables: PerPane<Table>,
    pub selected_api: Option<ApiRow>,
}

impl View {
    pub fn new(budget: f64) -> Self {
        Self {
            budget,
            mode: Mode::Tables,
            focus: Pane::Apis,
            cursors: PerPane(
                Pane::ALL
                    .map(|pane| Cursor { sorted_by: pane.first_sorted_by(), ..Cursor::default() }),
            ),
            filter: String::new(),
            is_recent: false,
            is_paused: false,
            wants_to_quit: false,
        }
    }

    pub fn content(&mut self, model: &TopModel) -> Content {
        let processes = panes::processes(model);
        let selected_process = self.cursors[Pane::Processes].selected(&processes);
        // The row of all processes has no number for its key, and so narrows nothing.
        let process = selected_process.and_then(|row| row.key.parse().ok());
        let apis = if self.is_recent { model.recent_apis(process) } else { model.apis(process) };
        let mut tables = PerPane([
            processes,
            panes::apis(model, process, &apis),
            panes::memory(model, process),
            panes::kernels(model, process),
        ]);
        let filter = WildMatch::new_case_insensitive(&format!("*{}*", self.filter));
        for pane in Pane::ALL {
            let table = &mut tables[pane];
            if pane.is_filtered() {
                table.rows.retain(|row| filter.matches(&row.cells[0].text));
            }
            let cursor = &mut self.cursors[pane];
            // The column of device times can go again, with the last process that had any.
            cursor.sorted_by = cursor.sorted_by.min(table.columns.len() - 1);
            cursor.sort(table);
        }
        let selected = self.cursors[Pane::Apis].selected(&tables[Pane::Apis]);
        let selected_api =
            selected.and_then(|row| apis.into_iter().find(|api| *api.name == row.key));
        Content { tables, selected_api }
    }

    pub fn press(&mut self, key: Key, model: &TopModel) {
        match (self.mode, key) {
            (_, Key::Control('C' | '\\')) => self.wants_to_quit = true,
            (Mode::Tables, _) => self.press_in_tables(key, model),
            (Mode::TypingFilter, _) => self.type_filter(key),
            (Mode::Notes(line), Key::Down | Key::Char('j')) => {
                self.mode = Mode::Notes(line.saturating_add(1))
            }
            (Mode::Notes(line), Key::Up | Key::Char('k')) => {
                self.mode = Mode::Notes(line.saturating_sub(1))
            }
            (Mode::Help | Mode::Notes(_), _) => self.mode = Mode::Tables,
        }
    }

    fn type_filter(&mut self, key: Key) {
        match key {
            Key::Char(character) => self.filter.push(character),
            Key::Backspace => _ = self.filter.pop(),
            Key::Control('U') => self.filter.clear(),
            Key::Escape => {
                self.filter.clear();
                self.mode = Mode::Tables;
            }
            _ => self.mode = Mode::Tables,
        }
    }

    fn press_in_tables(&mut self, key: Key, model: &TopModel) {
        let content = self.content(model);
        let table = &content.tables[self.focus];
        let cursor = &mut self.cursors[self.focus];
        match key {
            Key::Up | Key::Char('k') => cursor.step(table, -1),
            Key::Down | Key::Char('j') => cursor.step(table, 1),
            Key::PageUp => cursor.step(table, -PAGE_ROWS),
            Key::PageDown => cursor.step(table, PAGE_ROWS),
            Key::Home => cursor.key = None,
            Key::End => cursor.step(table, isize::MAX),
            Key::Left | Key::Char('<') => cursor.sort_by_next(table, -1),
            Key::Right | Key::Char('>' | 's') => cursor.sort_by_next(table, 1),
            Key::Char('r') => cursor.is_reversed ^= true,
            Key::Tab => self.focus = self.focus.step(1),
            Key::BackTab => self.focus = self.focus.step(-1),
            Key::Char('/') => self.mode = Mode::TypingFilter,
            Key::Escape => self.filter.clear(),
            Key::Char('w') => self.is_recent ^= true,
            Key::Char(' ') => self.is_paused ^= true,
            Key::Char('n') => self.mode = Mode::Notes(0),
            Key::Char('?' | 'h') => self.mode = Mode::Help,
            Key::Char('q') => self.wants_to_quit = true,
            _ => {}
        }
    }
}
