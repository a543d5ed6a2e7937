//! The selected API's latency histogram.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Sparkline;

use crate::base::units;
use crate::model::summary::ApiRow;
use crate::report::log_scale::{LogScale, Tick};
use crate::report::names::or_unknown;
use crate::report::width::width_of;

const COLUMNS_PER_TICK: u16 = 10;

pub fn draw(frame: &mut Frame, area: Rect, api: &ApiRow) {
    let latency = [api.latency()];
    let Some(scale) = LogScale::of(&latency) else {
        return frame.render_widget("No call has returned.".dim(), area);
    };
    let [figures, bars, axis] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)])
            .areas(area);
    let named = [("p50 ", api.p50_ns), ("  p99 ", api.p99_ns), ("  max ", api.max_ns)];
    let spans = named.map(|(name, ns)| [name.dim(), or_unknown(ns, units::duration).into()]);
    frame.render_widget(Line::from_iter(spans.into_iter().flatten()), figures);
    draw_bars(frame, bars, &scale.bins(&latency, bars.width.into()));
    frame.render_widget(axis_labels(scale, axis.width).dim(), axis);
}

fn draw_bars(frame: &mut Frame, area: Rect, counts: &[u64]) {
    let tallest = counts.iter().copied().max().unwrap_or(0).max(1);
    // A cell can be filled in eighths. Heights are rounded up, so that a single slow call shows.
    let eighths = 8 * u64::from(area.height);
    let heights = counts.iter().map(|count| count.saturating_mul(eighths).div_ceil(tallest));
    frame.render_widget(Sparkline::default().data(heights).max(eighths).cyan(), area);
}

/// A label that would overlap the one before it, or pass the edge, is left out.
fn axis_labels(scale: LogScale, width: u16) -> String {
    let mut labels = String::new();
    for Tick { position, label } in scale.ticks((width / COLUMNS_PER_TICK).into()) {
        let column = (position * f64::from(width)) as usize;
        if let Some(gap) = column.checked_sub(width_of(&labels))
            && column + label.len() < width.into()
        {
            labels += &format!("{}└{label}", " ".repeat(gap));
        }
    }
    labels
}
