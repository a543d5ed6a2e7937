//! The frame of a chart: its axes, and the marks inside them. Positions go from 0 to 1.

use super::columns::Period;
use super::markup::escape;
use crate::base::units;
use crate::report::log_scale::Tick;

const MARGIN_LEFT: f64 = 64.0;
const MARGIN_RIGHT: f64 = 20.0;
const MARGIN_TOP: f64 = 10.0;
const MARGIN_BOTTOM: f64 = 24.0;
const SHADES: f64 = 8.0;

pub struct Plot {
    width: f64,
    height: f64,
    svg: String,
}

/// A cell of a heat map.
pub struct Patch {
    pub outline: String,
    pub calls: u64,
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

    pub fn axes(&mut self, across: Vec<Tick>, up: Vec<Tick>) {
        let [left, right] = [self.x(0.0), self.x(1.0)];
        let bottom = self.y(0.0);
        let mut lines = format!("M{left} {bottom}H{right}");
        for Tick { position, label } in across {
            let x = self.x(position);
            lines += &format!("M{x} {bottom}v5");
            self.svg +=
                &format!("<text x={x} y={} class=across>{}</text>", bottom + 18.0, escape(&label));
        }
        for Tick { position, label } in up {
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
        let width = (self.x(right) - x).max(1.0);
        let height = (y - self.y(top)).max(1.0);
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

    /// Draws patches darker by the logarithm of their calls, and returns the HTML of the key.
    /// All patches of one shade make one path, which keeps the page small.
    pub fn shaded(&mut self, patches: &[Patch]) -> String {
        let most = patches.iter().map(|patch| patch.calls).max().unwrap_or(1);
        let shade = |count: u64| {
            (1.0 + (SHADES - 1.0) * (count as f64).ln() / (most.max(2) as f64).ln()) as u32
        };
        for level in 1..=SHADES as u32 {
            let of_level = patches.iter().filter(|patch| shade(patch.calls) == level);
            let outlines: String = of_level.map(|patch| patch.outline.as_str()).collect();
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

/// Ticks from zero to `top`, at most `most` steps of a round number of `unit`s.
pub fn round_ticks(top: u64, most: u64, unit: u64, show: impl Fn(u64) -> String) -> Vec<Tick> {
    let mut steps = units::round_numbers(&[1, 2, 5]).map(|units| unit.saturating_mul(units));
    let step = steps.find(|step| top / step <= most).unwrap_or(u64::MAX);
    let tick = |value: u64| Tick {
        position: value as f64 / top.max(1) as f64,
        label: if value == 0 { "0".to_owned() } else { show(value).replace(".0 ", " ") },
    };
    (0..=top / step).map(|index| tick(index * step)).collect()
}

pub fn time_ticks(period: Period) -> Vec<Tick> {
    const MINUTE_NS: u64 = 60_000_000_000;
    let length_ns = period.length_ns();
    if length_ns > 5 * MINUTE_NS {
        round_ticks(length_ns, 8, MINUTE_NS, |ns| format!("{} min", ns / MINUTE_NS))
    } else {
        round_ticks(length_ns, 8, 1, units::duration)
    }
}
