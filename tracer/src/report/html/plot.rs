//! The frame of a chart: its axes, and the marks inside them. Positions go from 0 to 1.

use super::columns::Period;
use super::markup::escape;
use crate::base::units;

const MARGIN_LEFT: f64 = 64.0;
const MARGIN_RIGHT: f64 = 20.0;
const MARGIN_TOP: f64 = 10.0;
const MARGIN_BOTTOM: f64 = 24.0;
const SHADES: f64 = 8.0;

pub type Ticks = Vec<(f64, String)>;

pub struct Plot {
    width: f64,
    height: f64,
    svg: String,
}

impl Plot {
    pub fn new(width: f64, height: f64) -> Self {
        Self { width, height, svg: String::new() }
    }

    /// As high as `rows` rows of text.
    pub fn with_rows(width: f64, rows: usize) -> Self {
        Self::new(width, MARGIN_TOP + 18.0 * rows as f64 + MARGIN_BOTTOM)
    }

    pub fn x(&self, position: f64) -> f64 {
        (MARGIN_LEFT + position * (self.width - MARGIN_LEFT - MARGIN_RIGHT)).round()
    }

    pub fn y(&self, position: f64) -> f64 {
        (MARGIN_TOP + (1.0 - position) * (self.height - MARGIN_TOP - MARGIN_BOTTOM)).round()
    }

    pub fn axes(&mut self, across: Ticks, up: Ticks) {
        let (left, right, bottom) = (self.x(0.0), self.x(1.0), self.y(0.0));
        let mut lines = format!("M{left} {bottom}H{right}");
        for (position, label) in across {
            let x = self.x(position);
            lines += &format!("M{x} {bottom}v5");
            self.svg +=
                &format!("<text x={x} y={} class=across>{}</text>", bottom + 18.0, escape(&label));
        }
        for (position, label) in up {
            let y = self.y(position);
            lines += &format!("M{left} {y}H{right}");
            self.svg +=
                &format!("<text x={} y={} class=up>{}</text>", left - 6.0, y + 4.0, escape(&label));
        }
        self.path("grid", &lines, "");
    }

    /// The outline of a rectangle, at least one unit wide and high.
    pub fn rectangle(&self, [left, right]: [f64; 2], [bottom, top]: [f64; 2]) -> String {
        let (x, y) = (self.x(left), self.y(bottom));
        let (width, height) = ((self.x(right) - x).max(1.0), (y - self.y(top)).max(1.0));
        format!("M{x} {y}h{width}v-{height}h-{width}z")
    }

    pub fn path(&mut self, class: &str, outline: &str, tooltip: &str) {
        let title = if tooltip.is_empty() {
            String::new()
        } else {
            format!("<title>{}</title>", escape(tooltip))
        };
        self.svg += &format!("<path class=\"{class}\" d=\"{outline}\">{title}</path>");
    }

    /// Outlines with their counts, darker by the logarithm. One path a shade keeps the page small.
    pub fn shaded(&mut self, cells: &[(String, u64)]) -> String {
        let most = cells.iter().map(|(_, count)| *count).max().unwrap_or(1);
        let shade = |count: u64| {
            (1.0 + (SHADES - 1.0) * (count as f64).ln() / (most.max(2) as f64).ln()) as u32
        };
        for level in 1..=SHADES as u32 {
            let outlines = cells.iter().filter(|(_, count)| shade(*count) == level);
            let outlines: String = outlines.map(|(outline, _)| outline.as_str()).collect();
            self.path(&format!("shade{level}"), &outlines, "");
        }
        format!("<span class=key>1<i></i>{}</span>", units::counted(most.max(2), "call"))
    }

    /// `key` is HTML.
    pub fn finish(self, caption: &str, key: &str) -> String {
        let Self { width, height, svg, .. } = self;
        let caption = escape(caption);
        format!(
            "<figure><figcaption>{caption}{key}</figcaption>\
             <svg viewBox=\"0 0 {width} {height}\" role=img aria-label=\"{caption}\">{svg}</svg></figure>"
        )
    }
}

/// The multiples of a round step, from zero to `top`.
pub fn round_ticks(top: u64, most: u64, unit: u64, show: impl Fn(u64) -> String) -> Ticks {
    let steps =
        (0..19).flat_map(|power| [1, 2, 5].map(|it| unit.saturating_mul(it * 10u64.pow(power))));
    let step = steps.into_iter().find(|step| top / step <= most).unwrap_or(u64::MAX);
    let label = |value| if value == 0 { "0".to_owned() } else { show(value).replace(".0 ", " ") };
    (0..=top / step)
        .map(|index| ((index * step) as f64 / top.max(1) as f64, label(index * step)))
        .collect()
}

impl Period {
    pub fn ticks(self) -> Ticks {
        const MINUTE_NS: u64 = 60_000_000_000;
        match self.length_ns() {
            ns if ns > 5 * MINUTE_NS => {
                round_ticks(ns, 8, MINUTE_NS, |ns| format!("{} min", ns / MINUTE_NS))
            }
            ns => round_ticks(ns, 8, 1, units::duration),
        }
    }

    /// Where a column begins and ends.
    pub fn edges(self, column: u64) -> [f64; 2] {
        [column, column + 1].map(|it| self.offset_ns(it) as f64 / self.length_ns() as f64)
    }
}
