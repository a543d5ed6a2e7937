//! Paints the view. Only the terminal's own colours are used, so it suits light and dark themes.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Padding, Paragraph, Wrap};

use super::draw_table::{draw_table, title_style};
use super::model::{RECENT_NS, TopModel};
use super::panes::{Pane, PerPane};
use super::view::{Content, Mode, View};
use super::{chart, popups};
use crate::base::text::printable;
use crate::base::units;
use crate::model::summary::{ApiRow, Coverage, Summary};
use crate::report::names::api_name;
use crate::report::width::cut;

const LEAST_WIDTH: u16 = 50;
const LEAST_HEIGHT: u16 = 14;
const KEYS: [(&str, &str); 7] = [
    ("q", "quit"),
    ("?", "help"),
    ("Tab", "pane"),
    ("←→", "sort"),
    ("/", "filter"),
    ("w", "last 10 s"),
    ("n", "notes"),
];

/// Where each part of the screen goes.
struct Areas {
    heading: Rect,
    findings: Rect,
    panes: PerPane<Rect>,
    latency: Rect,
    footer: Rect,
}

/// `messages` are the lines that would have gone to stderr, for the notes.
pub fn draw(frame: &mut Frame, view: &mut View, model: &TopModel, messages: &[String]) {
    let screen = frame.area();
    if screen.width < LEAST_WIDTH || screen.height < LEAST_HEIGHT {
        let text = format!("Enlarge the terminal to {LEAST_WIDTH}x{LEAST_HEIGHT}, or press q.");
        return frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: true }), screen);
    }
    let summary = &model.summary;
    let content = view.content(model);
    let findings = findings(summary);
    let areas = divide(screen, &content, findings.len());

    draw_heading(frame, areas.heading, view, summary);
    let finding_lines = Vec::from_iter(findings.iter().map(Line::raw));
    frame.render_widget(Paragraph::new(finding_lines).yellow(), areas.findings);
    for pane in Pane::ALL {
        draw_table(frame, areas.panes[pane], view, pane, &content.tables[pane]);
    }
    draw_latency(frame, areas.latency, content.selected_api.as_ref());
    frame.render_widget(footer_line(view), areas.footer);
    match view.mode {
        Mode::Help => popups::draw_help(frame),
        Mode::Notes(scrolled_lines) => {
            popups::draw_notes(frame, &summary.coverage, &findings, messages, scrolled_lines)
        }
        Mode::Tables | Mode::TypingFilter => {}
    }
}

/// The API pane gets what the others leave, and findings get room only on a tall screen.
fn divide(screen: Rect, content: &Content, findings: usize) -> Areas {
    let wanted_lines = |pane: Pane| content.tables[pane].rows.len().clamp(1, 999) as u16 + 1;
    let [heading, findings, processes, apis, details, footer] = Layout::vertical([
        Length(1),
        Length((findings as u16).min(screen.height.saturating_sub(22) / 4)),
        Length(wanted_lines(Pane::Processes).min(screen.height / 4)),
        Fill(1),
        Length((screen.height * 3 / 8).min(16)),
        Length(1),
    ])
    .areas(screen);
    let [latency, side] = Layout::horizontal([Percentage(50), Fill(1)]).spacing(1).areas(details);
    let memory_lines = wanted_lines(Pane::Memory).min(side.height / 2);
    let [memory, kernels] = Layout::vertical([Length(memory_lines), Fill(1)]).areas(side);
    Areas { heading, findings, panes: PerPane([processes, apis, memory, kernels]), latency, footer }
}

fn findings(summary: &Summary) -> Vec<String> {
    let lines = summary.findings.iter().map(|finding| {
        let text = printable(&finding.row.text);
        if summary.processes.len() == 1 { text } else { format!("pid {}: {text}", finding.pid) }
    });
    lines.collect()
}

fn draw_heading(frame: &mut Frame, area: Rect, view: &View, summary: &Summary) {
    let seconds = summary.meta.duration_ns / 1_000_000_000;
    let clock = format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let status = Line::from(vec![
        if view.is_paused { " paused ".yellow().reversed() } else { "".into() },
        format!("  {clock}  budget {}%  ", (view.budget * 1e4).round() / 100.0).into(),
        verdict(&summary.coverage).bold(),
    ]);
    let [left, right] = Layout::horizontal([Fill(1), Length(status.width() as u16)]).areas(area);
    let subject = if view.is_recent {
        format!("APIs of the last {}", units::duration(RECENT_NS)).yellow()
    } else {
        "host times".dim()
    };
    let host = format!("  {}", printable(&summary.meta.trace.host));
    frame.render_widget(Line::from(vec!["npu-trace  ".bold(), subject, host.into()]), left);
    frame.render_widget(status, right);
}

fn verdict(coverage: &Coverage) -> Span<'static> {
    if coverage.complete {
        "complete".green()
    } else if coverage.lost_events > 0 {
        format!("{} lost", units::counted(coverage.lost_events, "event")).red()
    } else if coverage.sampled_apis > 0 {
        "~ sampled".yellow()
    } else {
        "incomplete".yellow()
    }
}

fn draw_latency(frame: &mut Frame, area: Rect, api: Option<&ApiRow>) {
    let [title, body] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    let name = api.map_or("LATENCY".to_owned(), |api| {
        let remark = if api.sampled.is_some() { " (sampled)" } else { "" };
        let room = usize::from(area.width).saturating_sub(1 + remark.len());
        cut(printable(&api_name(&api.name)), room, "…") + remark
    });
    frame.render_widget(Paragraph::new(format!(" {name}")).style(title_style(false)), title);
    if let Some(api) = api {
        chart::draw(frame, Block::new().padding(Padding::left(1)).inner(body), api);
    }
}

fn footer_line(view: &View) -> Line<'static> {
    let hints = |keys: &[(&'static str, &str)]| -> Vec<Span> {
        keys.iter()
            .flat_map(|&(key, text)| [key.cyan().bold(), format!(" {text}  ").into()])
            .collect()
    };
    let filter =
        |caret| vec![format!("Filter: {}{caret}  ", printable(&view.filter)).yellow().bold()];
    Line::from(match view.mode {
        Mode::TypingFilter => [filter("_"), hints(&[("Enter", "keep"), ("Esc", "clear")])].concat(),
        Mode::Help | Mode::Notes(_) => hints(&[("Esc", "back")]),
        Mode::Tables if view.filter.is_empty() => hints(&KEYS),
        Mode::Tables => [filter(""), hints(&[("Esc", "clear")]), hints(&KEYS[..4])].concat(),
    })
}
