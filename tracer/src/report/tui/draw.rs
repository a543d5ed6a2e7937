//! Paints the view. Only the terminal's own colours are used, so it suits light and dark themes.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{self, Block, Clear, Padding, Paragraph, TableState, Wrap};

use super::chart;
use super::model::{RECENT_NS, TopModel};
use super::table::{Cell, Column, Holds, Table};
use super::view::{APIS, Content, KERNELS, MEMORY, Mode, PROCESSES, View};
use crate::base::text::printable;
use crate::base::units;
use crate::model::summary::Summary;
use crate::report::merged;

const LEAST_SIZE: (u16, u16) = (50, 14);
const KEYS: [(&str, &str); 7] = [
    ("q", "quit"),
    ("?", "help"),
    ("Tab", "pane"),
    ("←→", "sort"),
    ("/", "filter"),
    ("w", "last 10 s"),
    ("n", "notes"),
];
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

pub fn draw(frame: &mut Frame, view: &mut View, watch: &TopModel, messages: &[String]) {
    let (area, summary) = (frame.area(), &watch.summary);
    if area.width < LEAST_SIZE.0 || area.height < LEAST_SIZE.1 {
        let text =
            format!("Enlarge the terminal to {}x{}, or press q.", LEAST_SIZE.0, LEAST_SIZE.1);
        return frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: true }), area);
    }
    let content = view.content(watch);
    let rows = |pane: usize| content.tables[pane].rows.len().clamp(1, 999) as u16 + 1;
    let findings = findings(summary);
    let [heading, found, processes, apis, details, footer] = Layout::vertical([
        Length(1),
        Length((findings.len() as u16).min(area.height.saturating_sub(22) / 4)),
        Length(rows(PROCESSES).min(area.height / 4)),
        Fill(1),
        Length((area.height * 3 / 8).min(16)),
        Length(1),
    ])
    .areas(area);
    let [latency, side] = Layout::horizontal([Percentage(50), Fill(1)]).spacing(1).areas(details);
    let [memory, kernels] =
        Layout::vertical([Length(rows(MEMORY).min(side.height / 2)), Fill(1)]).areas(side);

    draw_heading(frame, heading, view, summary);
    frame.render_widget(Paragraph::new(findings.clone()).yellow(), found);
    for (pane, area) in [(PROCESSES, processes), (APIS, apis), (MEMORY, memory), (KERNELS, kernels)]
    {
        draw_table(frame, area, view, &content, pane);
    }
    draw_latency(frame, latency, &content);
    frame.render_widget(footer_line(view), footer);
    match view.mode {
        Mode::Help => {
            let lines = HELP.map(|(key, text)| {
                Line::from(vec![format!("{key:10}").cyan().bold(), text.into()])
            });
            draw_popup(frame, " Help ", 66, HELP.len() as u16, Paragraph::new(lines.to_vec()));
        }
        Mode::Notes(line) => {
            let lines = notes(findings, summary, messages);
            let text = Paragraph::new(lines).wrap(Wrap { trim: false }).scroll((line, 0));
            draw_popup(frame, " Notes (↑↓ scroll) ", 100, area.height - 4, text);
        }
        Mode::Tables | Mode::TypingFilter => {}
    }
}

fn findings(summary: &Summary) -> Vec<Line<'static>> {
    let is_single = summary.processes.len() == 1;
    let lines = summary.findings.iter().map(|of| match is_single {
        true => printable(&of.row.text),
        false => format!("pid {}: {}", of.pid, printable(&of.row.text)),
    });
    lines.map(Line::from).collect()
}

fn notes(
    findings: Vec<Line<'static>>,
    summary: &Summary,
    messages: &[String],
) -> Vec<Line<'static>> {
    let lines = |texts: &[String]| texts.iter().map(|it| printable(it.trim()).into()).collect();
    let verdict =
        if summary.coverage.complete { "Coverage: complete" } else { "Coverage: incomplete" };
    let mut all = Vec::new();
    for (title, lines) in [
        (verdict, lines(&summary.coverage.notes)),
        ("Findings", findings),
        ("Messages", lines(messages)),
    ] {
        if all.is_empty() || !Vec::is_empty(&lines) {
            all.extend(
                [title.cyan().bold().into()].into_iter().chain(lines).chain([Line::default()]),
            );
        }
    }
    all
}

fn draw_heading(frame: &mut Frame, area: Rect, view: &View, summary: &Summary) {
    let Summary { meta, coverage, .. } = summary;
    let seconds = meta.duration_ns / 1_000_000_000;
    let clock = format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let verdict = match coverage {
        _ if coverage.complete => "complete".green(),
        _ if coverage.lost_events > 0 => {
            format!("{} lost", units::counted(coverage.lost_events, "event")).red()
        }
        _ if coverage.sampled_apis > 0 => "~ sampled".yellow(),
        _ => "incomplete".yellow(),
    };
    let status = Line::from(vec![
        if view.is_paused { " paused ".yellow().reversed() } else { "".into() },
        format!("  {clock}  budget {}%  ", (view.budget * 1e4).round() / 100.0).into(),
        verdict.bold(),
    ]);
    let [left, right] = Layout::horizontal([Fill(1), Length(status.width() as u16)]).areas(area);
    let span = match view.is_recent {
        true => format!("APIs of the last {}", units::duration(RECENT_NS)).yellow(),
        false => "host times".dim(),
    };
    let host = format!("  {}", printable(&meta.trace.host));
    frame.render_widget(Line::from(vec!["npu-trace  ".bold(), span, host.into()]), left);
    frame.render_widget(status, right);
}

fn title_style(has_focus: bool) -> Style {
    if has_focus { Style::new().cyan().reversed().bold() } else { Style::new().underlined().bold() }
}

/// The columns that fit, each with its width. Only text is ever cut.
fn fitted(table: &Table, sorted_by: usize, room: u16) -> Vec<(usize, usize)> {
    let fits =
        |index: &usize| table.columns[*index].least_pane_width <= room || *index == sorted_by;
    let measured = (0..table.columns.len()).filter(fits).map(|index| {
        let Column { title, holds, .. } = table.columns[index];
        let texts = table.rows.iter().map(|row| row.cells[index].text.chars().count());
        (index, (holds != Holds::Text).then(|| 1 + texts.fold(title.len(), usize::max)))
    });
    let columns = Vec::from_iter(measured);
    let taken: usize = columns.iter().map(|(_, width)| 1 + width.unwrap_or(0)).sum();
    let texts = columns.iter().filter(|(_, width)| width.is_none()).count();
    let share = usize::from(room).saturating_sub(taken) / texts.max(1);
    columns.into_iter().map(|(index, width)| (index, width.unwrap_or(share))).collect()
}

fn cut(text: String, width: usize) -> String {
    match text.chars().count() > width {
        true => text.chars().take(width.saturating_sub(1)).chain(['…']).collect(),
        false => text,
    }
}

fn draw_table(frame: &mut Frame, area: Rect, view: &View, content: &Content, pane: usize) {
    let (table, cursor) = (&content.tables[pane], &view.cursors[pane]);
    let (selected, has_focus) = (cursor.index(table), view.focus == pane);
    let columns = fitted(table, cursor.sorted_by, area.width);
    let aligned = |&(index, width): &(usize, usize), text: &str| match table.columns[index].holds {
        Holds::Text if index == 0 => Line::from(cut(text.to_owned(), width)),
        Holds::Text => Line::from(cut(format!(" {text}"), width)),
        _ => Line::from(text.to_owned()).right_aligned(),
    };
    let first_text = table.columns.iter().position(|it| it.holds == Holds::Text);
    let titles = columns.iter().map(|column @ &(index, _)| {
        let arrow = if cursor.descends(table) { "▼" } else { "▲" };
        let arrow = if index == cursor.sorted_by { arrow } else { "" };
        let has_place = first_text == Some(index) && table.rows.len() >= area.height.into();
        let place = has_place.then(|| format!(" {}/{}", selected + 1, table.rows.len()));
        aligned(
            column,
            &format!("{arrow}{}{}", table.columns[index].title, place.unwrap_or_default()),
        )
    });
    let rows = table.rows.iter().map(|row| {
        widgets::Row::new(columns.iter().map(|column @ &(index, _)| {
            aligned(column, &row.cells[index].text).style(style_of(&row.cells[index]))
        }))
    });
    let widths = columns.iter().map(|&(index, width)| match table.columns[index].holds {
        Holds::Text => Fill(1),
        _ => Length(width as u16),
    });
    // Elsewhere a selection changes nothing, and only shows while it is being moved.
    let is_marked = has_focus || pane == APIS || (pane == PROCESSES && table.rows.len() > 1);
    let widget = widgets::Table::new(rows, widths)
        .header(widgets::Row::new(titles).style(title_style(has_focus)))
        .highlight_symbol(if is_marked { "›" } else { " " })
        .highlight_spacing(widgets::HighlightSpacing::Always)
        .row_highlight_style(if is_marked { Style::new().cyan().bold() } else { Style::new() });
    frame.render_stateful_widget(widget, area, &mut TableState::new().with_selected(selected));
    if table.rows.is_empty() {
        let text = match pane {
            APIS | KERNELS if !view.filter.is_empty() => " Nothing matches the filter.",
            PROCESSES => " No process has loaded an accelerator runtime yet.",
            APIS => " No calls yet. The job may be idle, or inside one long call.",
            MEMORY => " No allocations yet.",
            _ => " No launches yet.",
        };
        frame.render_widget(text.dim(), Layout::vertical([Length(1), Fill(1)]).split(area)[1]);
    }
}

fn style_of(cell: &Cell) -> Style {
    match cell.text.starts_with(['~', '≥']) {
        _ if cell.is_alarming => Style::new().red(),
        true => Style::new().yellow(),
        false => Style::new(),
    }
}

fn draw_latency(frame: &mut Frame, area: Rect, content: &Content) {
    let [title, body] = Layout::vertical([Length(1), Fill(1)]).areas(area);
    let api = content.selected_api.as_ref();
    let name = api.map_or("LATENCY".to_owned(), |api| {
        let seen = if api.sampled.is_some() { " (sampled)" } else { "" };
        let room = usize::from(area.width).saturating_sub(1 + seen.len());
        cut(printable(&merged::api_name(&api.name)), room) + seen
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
    let filter = |end| vec![format!("Filter: {}{end}  ", printable(&view.filter)).yellow().bold()];
    Line::from(match view.mode {
        Mode::TypingFilter => [filter("_"), hints(&[("Enter", "keep"), ("Esc", "clear")])].concat(),
        Mode::Help | Mode::Notes(_) => hints(&[("Esc", "back")]),
        Mode::Tables if view.filter.is_empty() => hints(&KEYS),
        Mode::Tables => [filter(""), hints(&[("Esc", "clear")]), hints(&KEYS[..4])].concat(),
    })
}

fn draw_popup(frame: &mut Frame, title: &str, width: u16, lines: u16, text: Paragraph) {
    let area = frame.area().centered(Length(width), Length(lines + 2));
    frame.render_widget(Clear, area);
    frame.render_widget(
        text.block(Block::bordered().title(title).padding(Padding::horizontal(1))),
        area,
    );
}
