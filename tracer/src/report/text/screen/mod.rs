//! The default summary. It aims to fit one screen, and leaves out sections with nothing to say.

mod apis;
mod causes;
mod closing;
mod heading;
mod memory;
mod work;

use std::fmt::Display;

use wildmatch::WildMatch;

use super::histogram;
use crate::model::summary::{PerProcess, Summary};

/// The rows of a table that has no limit of its own.
const ROWS: usize = 8;

#[derive(Default)]
pub struct Style {
    pub histograms: bool,
    /// If there are any, exactly the APIs that match are shown.
    pub apis: Vec<WildMatch>,
}

pub fn render(summary: &Summary, style: &Style) -> String {
    let screen = Screen { summary };
    let apis = screen.chosen_apis(style);
    let mut sections = vec![screen.heading(), screen.findings(), screen.apis(&apis, style)];
    if style.histograms {
        sections.extend(apis.iter().map(histogram::draw));
    }
    sections.extend([
        screen.waits(),
        screen.slow_calls(),
        screen.memory(),
        screen.kernels(),
        screen.collectives(),
        screen.heaps(),
        screen.closing_lines(&apis),
    ]);
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

/// Each file of this folder adds the methods that draw its sections.
struct Screen<'a> {
    summary: &'a Summary,
}

impl Screen<'_> {
    /// Puts the name of the row's process before `text`, where there are several.
    fn label<T>(&self, row: &PerProcess<T>, text: impl Display) -> String {
        if self.summary.processes.len() > 1 {
            format!("{} {text}", self.summary.name_of(row))
        } else {
            text.to_string()
        }
    }
}
