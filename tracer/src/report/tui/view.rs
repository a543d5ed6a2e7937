//! What the user has chosen, and how keys change it.

use wildmatch::WildMatch;

use super::keys::Key;
use super::model::{RECENT_NS, TopModel};
use super::panes;
use super::table::{Cursor, Table};
use crate::model::summary::ApiRow;

pub const PROCESSES: usize = 0;
pub const APIS: usize = 1;
pub const MEMORY: usize = 2;
pub const KERNELS: usize = 3;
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
    pub budget: f64,
    pub mode: Mode,
    pub focus: usize,
    pub cursors: [Cursor; 4],
    pub filter: String,
    pub is_recent: bool,
    pub is_paused: bool,
    pub wants_to_quit: bool,
}

/// What the view shows of the latest summary.
pub struct Content {
    pub tables: [Table; 4],
    pub selected_api: Option<ApiRow>,
}

impl View {
    pub fn new(budget: f64) -> Self {
        Self {
            budget,
            mode: Mode::Tables,
            focus: APIS,
            cursors: panes::FIRST_ORDER.map(|sorted_by| Cursor { sorted_by, ..Cursor::default() }),
            filter: String::new(),
            is_recent: false,
            is_paused: false,
            wants_to_quit: false,
        }
    }

    pub fn content(&mut self, watch: &TopModel) -> Content {
        let processes = panes::processes(watch);
        let chosen = processes.rows.get(self.cursors[PROCESSES].index(&processes));
        let process = chosen.and_then(|row| row.key.parse().ok());
        let apis = if self.is_recent {
            watch.recent_apis(process, RECENT_NS).0
        } else {
            watch.apis(process)
        };
        let mut tables = [
            processes,
            panes::apis(watch, process, &apis),
            panes::memory(watch, process),
            panes::kernels(watch, process),
        ];
        let filter = WildMatch::new_case_insensitive(&format!("*{}*", self.filter));
        for pane in [APIS, KERNELS] {
            tables[pane].rows.retain(|row| filter.matches(&row.cells[0].text));
        }
        for (cursor, table) in self.cursors.iter_mut().zip(&mut tables) {
            // The column of device times can go again, with the last process that had any.
            cursor.sorted_by = cursor.sorted_by.min(table.columns.len() - 1);
            cursor.sort(table);
        }
        let selected = tables[APIS].rows.get(self.cursors[APIS].index(&tables[APIS]));
        let selected_api = selected.and_then(|row| apis.into_iter().find(|it| *it.name == row.key));
        Content { tables, selected_api }
    }

    pub fn press(&mut self, key: Key, watch: &TopModel) {
        match (self.mode, key) {
            (_, Key::Control('C' | '\\')) => self.wants_to_quit = true,
            (Mode::Tables, _) => self.press_in_tables(key, watch),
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
            Key::Escape => (self.filter, self.mode) = (String::new(), Mode::Tables),
            _ => self.mode = Mode::Tables,
        }
    }

    fn press_in_tables(&mut self, key: Key, watch: &TopModel) {
        let content = self.content(watch);
        let (table, cursor) = (&content.tables[self.focus], &mut self.cursors[self.focus]);
        let panes = content.tables.len();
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
            Key::Tab => self.focus = (self.focus + 1) % panes,
            Key::BackTab => self.focus = (self.focus + panes - 1) % panes,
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
