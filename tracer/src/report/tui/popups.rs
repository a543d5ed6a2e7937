//! The help and the notes, which are drawn over the panes.

use ratatui::Frame;
use ratatui::layout::Constraint::Length;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, Clear, Padding, Paragraph, Wrap};

use crate::base::text::printable;
use crate::model::summary::Coverage;
use crate::report::names::verdict;

const HELP: [(&str, &str); 18] = [
    ("Tab", "Next pane: processes, APIs, memory, kernels"),
    ("↑ ↓", "Select. A process narrows the other panes to itself"),
    ("← →", "Sort the pane by another column; r reverses"),
    ("/", "Filter APIs and kernels by name; Esc clears"),
    ("w", "APIs of the last 10 s, or since the start"),
    ("n", "Findings, and notes on what the trace misses"),
    ("Space", "Pause the screen; tracing goes on"),
    ("q", "Quit, and print the summary"),
    ("", ""),
    ("calls/s", "Over the last 2 s"),
    ("busy", "Time in calls that ended then; 100% is one thread"),
    ("p50, p99", "Host times: how long calls took to return"),
    ("growth", "Memory allocated since top began, and not freed"),
    ("cost", "Time that the probes have added"),
    ("", ""),
    ("~", "Estimated from samples, to keep the budget"),
    ("≥", "At least: only what was seen is counted"),
    ("?", "Cannot be known"),
];

pub fn draw_help(frame: &mut Frame) {
    let lines =
        HELP.map(|(key, text)| Line::from(vec![format!("{key:10}").cyan().bold(), text.into()]));
    draw_popup(frame, " Help ", 66, HELP.len() as u16, Paragraph::new(lines.to_vec()));
}

/// `messages` are the lines that would have gone to stderr.
pub fn draw_notes(
    frame: &mut Frame,
    coverage: &Coverage,
    findings: &[String],
    messages: &[String],
    scrolled_lines: u16,
) {
    let mut lines = titled(format!("Coverage: {}", verdict(coverage)), &coverage.notes);
    for (title, texts) in [("Findings", findings), ("Messages", messages)] {
        if !texts.is_empty() {
            lines.extend(titled(title.to_owned(), texts));
        }
    }
    let text = Paragraph::new(lines).wrap(Wrap { trim: false }).scroll((scrolled_lines, 0));
    draw_popup(frame, " Notes (↑↓ scroll) ", 100, frame.area().height - 4, text);
}

fn titled(title: String, texts: &[String]) -> Vec<Line<'static>> {
    let mut lines = vec![title.cyan().bold().into()];
    lines.extend(texts.iter().map(|text| Line::from(printable(text.trim()))));
    lines.push(Line::default());
    lines
}

fn draw_popup(frame: &mut Frame, title: &str, width: u16, lines: u16, text: Paragraph) {
    let area = frame.area().centered(Length(width), Length(lines + 2));
    frame.render_widget(Clear, area);
    frame.render_widget(
        text.block(Block::bordered().title(title).padding(Padding::horizontal(1))),
        area,
    );
}
