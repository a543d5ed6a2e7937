//! Memory over time, and who holds it at the end.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Page;
use super::flame::{Label, Tree, frames};
use super::markup::{Cell, escape, list, note, table, titled};
use super::plot::{Plot, round_ticks, time_ticks};
use super::series::{Level, PoolKey, ProcessKey};
use crate::base::units;
use crate::model::record::MemoryKind;
use crate::model::summary::{MemoryRow, PerProcess};
use crate::report::names::{memory_place, or_unknown};

/// As many as the style sheet has colours.
const LINES: usize = 8;

/// One pool's line in the chart.
struct Curve<'a> {
    pool: &'a PerProcess<MemoryRow>,
    /// By column.
    levels: BTreeMap<u64, Level>,
}

impl Curve<'_> {
    fn highest(&self) -> u64 {
        self.levels.values().map(|level| level.highest).max().unwrap_or(0)
    }
}

/// A curve as SVG paths.
struct Outlines {
    /// The least that was live in each column. A leak shows here however much comes and goes above.
    line: String,
    /// The area from there up to the most.
    peaks: String,
}

impl Page<'_> {
    pub(super) fn memory(&self) -> String {
        if self.summary.memory.is_empty() {
            return String::new();
        }
        let live = if self.is_attached_late() { "growth since attach" } else { "live at the end" };
        let rows = self.summary.memory.iter().map(|pool| {
            let row = &pool.row;
            vec![
                ("process", self.process_cell(pool)),
                ("where", Cell::text(memory_place(row))),
                (live, Cell::figure(row.live_bytes, units::bytes)),
                ("peak", Cell::figure(row.peak_bytes, units::bytes)),
                ("allocations", Cell::count(row.allocations)),
                ("frees", Cell::count(row.frees)),
                ("frees of older memory", Cell::count(row.unknown_frees)),
            ]
        });
        let failures = self.summary.out_of_memory.iter().map(|failure| {
            let asked = or_unknown(failure.row.requested_bytes, units::bytes);
            let live = units::bytes(failure.row.live_bytes);
            self.about(failure, &format!("{} asked for {asked} with {live} live", failure.row.name))
        });
        [
            self.memory_chart().unwrap_or_else(|| {
                note("No live size is known, so there is no chart; see Coverage.")
            }),
            table("memory-pools", rows),
            titled("First out of memory", list(failures)),
            titled("Live at the end, by caller", self.holders()),
        ]
        .concat()
    }

    /// With the highest peak first.
    fn curves(&self) -> Vec<Curve<'_>> {
        let mut curves = Vec::new();
        for pool in &self.summary.memory {
            let row = &pool.row;
            // A pool without a peak may have missed a free, which would look like a leak. Reserved
            // address space would dwarf real memory.
            let is_drawn =
                row.peak_bytes.is_some() && row.kind != MemoryKind::Reserved && row.allocations > 0;
            let key = PoolKey { process: ProcessKey::of(pool), kind: row.kind, device: row.device };
            if is_drawn && let Some(levels) = self.series.memory.get(&key) {
                curves.push(Curve { pool, levels: levels.over(self.period) });
            }
        }
        curves.sort_by_key(|curve| Reverse(curve.pool.row.peak_bytes));
        curves
    }

    fn memory_chart(&self) -> Option<String> {
        let mut curves = self.curves();
        let more =
            if curves.len() > LINES { format!(", for the {LINES} largest") } else { String::new() };
        curves.truncate(LINES);
        let top = curves.iter().map(Curve::highest).max()?.max(1);

        let mut plot = Plot::new(1150.0, 240.0);
        // The largest of B, KiB, MiB and so on that gives the axis four steps.
        let unit = 1 << ((top / 4).max(1).ilog2() / 10 * 10);
        plot.axes(time_ticks(self.period), round_ticks(top, 5, unit, units::bytes));
        let mut legend = String::new();
        for (index, curve) in curves.iter().enumerate() {
            let Outlines { line, peaks } = self.outlines(&plot, curve, top);
            let name = self.about(curve.pool, &memory_place(&curve.pool.row));
            let last = curve.levels.values().next_back().map_or(0, |level| level.last);
            let tooltip = format!(
                "{name}: up to {}, and {} at the end",
                units::bytes(curve.highest()),
                units::bytes(last)
            );
            plot.path(&format!("peaks colour{index}"), &peaks, &tooltip);
            plot.path(&format!("line colour{index}"), &line, &tooltip);
            legend += &format!("<span class=\"swatch colour{index}\">{}</span>", escape(&name));
        }
        let subject = if self.is_attached_late() { "Growth since attach" } else { "Live memory" };
        let caption = format!(
            "{subject} over time{more}: the line is the least at each moment, and the shading the most"
        );
        Some(format!("{}<p class=legend>{legend}</p>", plot.finish(&caption, "")))
    }

    fn outlines(&self, plot: &Plot, curve: &Curve, top: u64) -> Outlines {
        let height = |bytes: u64| bytes as f64 / top as f64;
        let mut reached =
            curve.levels.keys().next().map_or(0.0, |&first| self.period.edges(first)[0]);
        let mut line = format!("M{} {}", plot.x(reached), plot.y(0.0));
        let mut peaks = String::new();
        // A column begins with what the one before it left.
        let mut carried_bytes = 0;
        for (&column, level) in &curve.levels {
            let [left, right] = self.period.edges(column);
            let least = height(level.lowest.min(carried_bytes));
            let most = height(level.highest.max(carried_bytes));
            line += &format!("H{}V{}H{}", plot.x(left), plot.y(least), plot.x(right));
            if !curve.levels.contains_key(&(column + 1)) {
                line += &format!("V{}", plot.y(height(level.last)));
            }
            peaks += &plot.rectangle([left, right], [least, most]);
            carried_bytes = level.last;
            reached = right;
        }
        // The line goes on for as long as its process did.
        let end_ns =
            self.series.ends.get(&ProcessKey::of(curve.pool)).unwrap_or(&self.period.end_ns);
        let end =
            end_ns.saturating_sub(self.period.start_ns) as f64 / self.period.length_ns() as f64;
        line += &format!("H{}", plot.x(end.max(reached)));
        Outlines { line, peaks }
    }

    fn holders(&self) -> String {
        let mut tree = Tree::default();
        let mut has_pool = false;
        let sites = self.summary.allocation_sites.iter();
        for site in sites.filter(|site| site.row.kind != MemoryKind::Reserved) {
            let row = &site.row;
            let mut path = Vec::from_iter(self.process_frame(ProcessKey::of(site)));
            path.extend(frames(&row.stacks));
            if row.stacks.stack.is_empty() {
                path.push(Label::Native(row.caller.to_string()));
            }
            path.push(Label::Api(row.kind.name().to_owned()));
            tree.add(path.into_iter(), row.live_bytes);
            has_pool |= row.in_pool;
        }
        let mut graph = tree.draw("memory-flame", units::bytes);
        if has_pool && !graph.is_empty() {
            graph += &note(
                "In a framework's pool, a caller made the pool grow; other code may hold the tensors.",
            );
        }
        graph
    }
}
