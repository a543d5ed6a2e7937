//! Memory over time, and who holds it at the end.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::flame::{Tree, frames};
use super::markup::{Cell, escape, list, note, table, titled};
use super::plot::{Plot, round_ticks};
use super::series::Level;
use super::{Page, who};
use crate::base::units;
use crate::model::record::MemoryKind;
use crate::model::summary::{MemoryRow, PerProcess};
use crate::report::merged;

/// As many as the style sheet has colours.
const LINES: usize = 8;

impl Page<'_> {
    pub(super) fn is_late(&self) -> bool {
        self.summary.processes.iter().any(|it| it.row.attached_late)
    }

    pub(super) fn memory(&self) -> String {
        if self.summary.memory.is_empty() {
            return String::new();
        }
        let live = if self.is_late() { "growth since attach" } else { "live at the end" };
        let rows = self.summary.memory.iter().map(|of| {
            let row = &of.row;
            vec![
                ("process", self.process_cell(of)),
                ("where", Cell::text(merged::memory_place(row))),
                (live, Cell::figure(row.live_bytes, units::bytes)),
                ("peak", Cell::figure(row.peak_bytes, units::bytes)),
                ("allocations", Cell::count(row.allocations)),
                ("frees", Cell::count(row.frees)),
                ("frees of older memory", Cell::count(row.unknown_frees)),
            ]
        });
        let refusals = self.summary.out_of_memory.iter().map(|of| {
            let asked = of.row.requested_bytes.map_or("?".to_owned(), units::bytes);
            let live = units::bytes(of.row.live_bytes);
            self.about(of, &format!("{} asked for {asked} with {live} live", of.row.name))
        });
        [
            self.memory_chart().unwrap_or_else(|| {
                note("No live size is known, so there is no chart; see Coverage.")
            }),
            table("memory-pools", rows),
            titled("First out of memory", list(refusals)),
            titled("Live at the end, by caller", self.holders()),
        ]
        .concat()
    }

    fn memory_chart(&self) -> Option<String> {
        // A missed free must not look like a leak, and address space would dwarf real memory.
        let is_drawn = |of: &&PerProcess<MemoryRow>| {
            of.row.peak_bytes.is_some() && of.row.kind != MemoryKind::Reserved
        };
        let known = self.summary.memory.iter().filter(is_drawn).filter_map(|of| {
            Some((
                of,
                self.series.memory.get(&(who(of), of.row.kind, of.row.device))?.over(self.period),
            ))
        });
        let mut pools: Vec<_> = known.filter(|(of, _)| of.row.allocations > 0).collect();
        pools.sort_by_key(|(of, _)| Reverse(of.row.peak_bytes));
        let has_more = pools.len() > LINES;
        pools.truncate(LINES);
        let top =
            pools.iter().flat_map(|(_, levels)| levels.values()).map(|it| it.highest).max()?.max(1);

        let mut plot = Plot::new(1150.0, 240.0);
        plot.axes(
            self.period.ticks(),
            round_ticks(top, 5, 1 << ((top / 4).max(1).ilog2() / 10 * 10), units::bytes),
        );
        let mut key = String::new();
        for (index, (of, levels)) in pools.iter().enumerate() {
            let end_ns = self.series.ends.get(&who(of)).copied().unwrap_or(self.period.end_ns);
            let (line, peaks) = self.outlines(&plot, levels, top, end_ns);
            let name = self.about(of, &merged::memory_place(&of.row));
            let highest = levels.values().map(|it| it.highest).max().unwrap_or(0);
            let last = levels.values().next_back().map_or(0, |it| it.last);
            let tooltip = format!(
                "{name}: up to {}, and {} at the end",
                units::bytes(highest),
                units::bytes(last)
            );
            plot.path(&format!("peaks colour{index}"), &peaks, &tooltip);
            plot.path(&format!("line colour{index}"), &line, &tooltip);
            key += &format!("<span class=\"swatch colour{index}\">{}</span>", escape(&name));
        }
        let subject = if self.is_late() { "Growth since attach" } else { "Live memory" };
        let more = if has_more { format!(", for the {LINES} largest") } else { String::new() };
        Some(
            plot.finish(
                &format!("{subject} over time{more}: the line is the least at each moment, and the shading the most"),
                "",
            ) + &format!("<p class=legend>{key}</p>"),
        )
    }

    /// The line of the least that was live in each column, in which a leak shows however much
    /// comes and goes above it, and the area up to the most.
    fn outlines(
        &self,
        plot: &Plot,
        levels: &BTreeMap<u64, Level>,
        top: u64,
        end_ns: u64,
    ) -> (String, String) {
        let height = |bytes: u64| bytes as f64 / top as f64;
        let first = levels.keys().next().map_or(0.0, |&column| self.period.edges(column)[0]);
        let (mut line, mut peaks) = (format!("M{} {}", plot.x(first), plot.y(0.0)), String::new());
        let (mut before, mut reached) = (0, first);
        for (&column, level) in levels {
            let edges = self.period.edges(column);
            let [least, most] = [level.lowest.min(before), level.highest.max(before)].map(height);
            line += &format!("H{}V{}H{}", plot.x(edges[0]), plot.y(least), plot.x(edges[1]));
            if !levels.contains_key(&(column + 1)) {
                line += &format!("V{}", plot.y(height(level.last)));
            }
            peaks += &plot.rectangle(edges, [least, most]);
            (before, reached) = (level.last, edges[1]);
        }
        let end =
            end_ns.saturating_sub(self.period.start_ns) as f64 / self.period.length_ns() as f64;
        (line + &format!("H{}", plot.x(end.max(reached))), peaks)
    }

    fn holders(&self) -> String {
        let mut tree = Tree::default();
        let sites =
            self.summary.allocation_sites.iter().filter(|of| of.row.kind != MemoryKind::Reserved);
        for of @ PerProcess { row, .. } in sites.clone() {
            let caller = row.stacks.stack.is_empty().then(|| ("native", row.caller.to_string()));
            let path =
                self.process_frame(who(of)).into_iter().chain(frames(&row.stacks)).chain(caller);
            tree.add(path.chain([("api", row.kind.name().to_owned())]), row.live_bytes);
        }
        let mut graph = tree.draw("memory-flame", units::bytes);
        if !graph.is_empty() && sites.into_iter().any(|of| of.row.in_pool) {
            graph += &note(
                "In a framework's pool, a caller made the pool grow; other code may hold the tensors.",
            );
        }
        graph
    }
}
