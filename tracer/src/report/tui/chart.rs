//! The selected API's latency histogram.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::Sparkline;

use crate::base::units;
use crate::model::summary::ApiRow;
use crate::report::log_scale::LogScale;

const COLUMNS_PER_TICK: u16 = 10;

pub fn draw(frame: &mut Frame, area: Rect, api: &ApiRow) {
    let Some(scale) = LogScale::of(api.histogram.iter()) else {
        return frame.render_widget("No call has returned.".dim(), area);
    };
    let [figures, bars, axis] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)])
            .areas(area);
    let named = [("p50 ", api.p50_ns), ("  p99 ", api.p99_ns), ("  max ", api.max_ns)];
    let spans = named.map(|(name, ns)| [name.dim(), ns.map_or("?".into(), units::duration).into()]);
    frame.render_widget(Line::from_iter(spans.into_iter().flatten()), figures);

    let counts = scale.bins(&api.histogram, bars.width.into());
    let (tallest, eighths) =
        (counts.iter().copied().max().unwrap_or(0).max(1), 8 * u64::from(bars.height));
    // Rounded up, so that a single slow call shows.
    let heights = counts.iter().map(|count| count.saturating_mul(eighths).div_ceil(tallest));
    frame.render_widget(Sparkline::default().data(heights).max(eighths).cyan(), bars);

    let mut labels = String::new();
    for (position, label) in scale.ticks((axis.width / COLUMNS_PER_TICK).into()) {
        let column = (position * f64::from(axis.width)) as usize;
        let gap = column.checked_sub(labels.chars().count());
        if let Some(gap) = gap.filter(|_| column + label.len() < axis.width.into()) {
            labels += &format!("{}└{label}", " ".repeat(gap));
        }
    }
    frame.render_widget(labels.dim(), axis);
}
