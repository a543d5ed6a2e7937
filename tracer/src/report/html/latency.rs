//! The API table, and each API's histogram and heat map.

use std::collections::BTreeMap;

use super::Page;
use super::markup::{Cell, Row, escape, note, table};
use super::plot::{Patch, Plot, round_ticks, time_ticks};
use super::series::{Heat, ROWS_PER_OCTAVE};
use crate::base::units;
use crate::model::latency::Latency;
use crate::model::summary::ApiRow;
use crate::report::log_scale::LogScale;
use crate::report::names::{api_name, estimate_mark};

/// A heat map takes up to 60 KB, so only the APIs with the most time get charts.
const CHARTED_APIS: usize = 40;
const HEIGHT: f64 = 250.0;
const MAX_HEAT_BANDS: u32 = 48;

impl Page<'_> {
    pub(super) fn latency(&self) -> String {
        let apis = Vec::from_iter(self.apis.iter().filter(|api| self.series.is_chosen(&api.name)));
        if apis.is_empty() {
            return note(
                "No calls were recorded. The job may have been idle, or `npu-trace ps` may name another process.",
            );
        }
        let latencies = Vec::from_iter(apis.iter().map(|api| api.latency()));
        let mut options = "<option value=all>All APIs".to_owned();
        let mut charts = self.charts("all", &latencies, Some(&self.series.heat_of_all));
        for (index, api) in apis.iter().take(CHARTED_APIS).enumerate() {
            options += &format!("<option value={index}>{}", escape(&api_name(&api.name)));
            let heat = self.series.heat.get(&api.name);
            charts += &self.charts(&index.to_string(), &latencies[index..=index], heat);
        }
        let scale = LogScale::of(&latencies);
        let rows = apis.iter().zip(&latencies).map(|(api, latency)| api_row(api, latency, scale));
        format!(
            "<select id=chosen-api aria-label=API>{options}</select>{charts}{}{}",
            table("apis", rows),
            note(&self.latency_remarks(&apis))
        )
    }

    fn latency_remarks(&self, apis: &[&ApiRow]) -> String {
        let mut remarks =
            "Host times: how long each call took to return. Click a row to chart it.".to_owned();
        if let Some(cost) = self.summary.meta.trace.probe_cost {
            remarks += &format!(
                " Probes add about {} to most latencies.",
                units::duration(cost.in_latency_ns)
            );
        }
        if apis.len() < self.apis.len() {
            remarks += &format!(
                " This section and the flame graph hold the {} of {} APIs that --api chose.",
                apis.len(),
                self.apis.len()
            );
        }
        if apis.len() > CHARTED_APIS {
            remarks += &format!(
                " The first {CHARTED_APIS} have charts; `report --api GLOB --html` charts others."
            );
        }
        if apis.iter().any(|api| api.sampled.is_some()) {
            remarks += " A count marked ~ is an estimate; the rest of its row covers the calls that were seen.";
        }
        remarks
    }

    /// The script shows the charts whose `key` is chosen in the list.
    fn charts(&self, key: &str, latencies: &[Latency], heat: Option<&Heat>) -> String {
        let hidden = if key == "all" { "" } else { " hidden" };
        let heat_map = heat.and_then(|heat| self.heat_map(heat));
        format!(
            "\n<div class=charts data-api={key}{hidden}>{}{}</div>",
            histogram(latencies).unwrap_or_else(|| note("No call was seen to return.")),
            heat_map
                .unwrap_or_else(|| note("No single calls were recorded, so there is no heat map."))
        )
    }

    fn heat_map(&self, heat: &Heat) -> Option<String> {
        let columns = heat.over(self.period);
        let used_rows = columns.values().flat_map(BTreeMap::keys);
        let octaves = used_rows.map(|&row| u32::from(row) / ROWS_PER_OCTAVE);
        let scale = LogScale::covering(1 << octaves.clone().min()?, 1 << octaves.max()?);
        // A long axis has more rows than can be seen, so several are drawn as one band.
        let all_rows = scale.octaves() * ROWS_PER_OCTAVE;
        let rows_per_band = all_rows.div_ceil(MAX_HEAT_BANDS).next_power_of_two();
        let band_of = |row: u8| (u32::from(row) - scale.low * ROWS_PER_OCTAVE) / rows_per_band;
        let edge = |band: u32| (f64::from(band * rows_per_band) / f64::from(all_rows)).min(1.0);

        let mut plot = Plot::new(720.0, HEIGHT);
        plot.axes(time_ticks(self.period), scale.ticks(7));
        let mut patches = Vec::new();
        let mut tooltips = Vec::new();
        for (column, calls_by_row) in columns {
            let edges = self.period.edges(column);
            let mut calls_by_band = BTreeMap::<u32, u64>::new();
            for (row, calls) in calls_by_row {
                *calls_by_band.entry(band_of(row)).or_default() += calls;
            }
            for (&band, &calls) in &calls_by_band {
                let outline = plot.rectangle(edges, [edge(band), edge(band + 1)]);
                patches.push(Patch { outline, calls });
            }
            let highest_band = calls_by_band.keys().next_back()?;
            let tooltip = format!(
                "{} at {}, all under {}",
                units::counted(calls_by_band.values().sum(), "call"),
                units::duration(self.period.offset_ns(column)),
                units::duration(scale.duration_at(edge(highest_band + 1))),
            );
            tooltips.push((plot.rectangle(edges, [0.0, 1.0]), tooltip));
        }
        let key = plot.shaded(&patches);
        for (outline, tooltip) in &tooltips {
            plot.path("column", outline, tooltip);
        }
        let caption = match self.summary.meta.trace.slower_than_ns {
            Some(ns) => format!("Latency over time, of calls from {}", units::duration(ns)),
            None => format!(
                "Latency over time, in columns of {}",
                units::duration(self.period.column_ns())
            ),
        };
        Some(plot.finish(&caption, &key))
    }
}

fn histogram(latencies: &[Latency]) -> Option<String> {
    let scale = LogScale::of(latencies)?;
    let bins_per_octave = (64 / scale.octaves()).clamp(1, 8);
    let counts = scale.bins(latencies, (scale.octaves() * bins_per_octave) as usize);
    let tallest = counts.iter().copied().max()?.max(1);
    let mut plot = Plot::new(420.0, HEIGHT);
    plot.axes(scale.ticks(6), round_ticks(tallest, 4, 1, units::count));
    for (bin, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
        let edges = [bin, bin + 1].map(|bin| bin as f64 / counts.len() as f64);
        let [low, high] = edges.map(|edge| units::duration(scale.duration_at(edge)));
        // A bar has a least height, so that a single slow call shows beside millions of fast ones.
        let outline = plot.rectangle(edges, [0.0, (count as f64 / tallest as f64).max(0.015)]);
        plot.path(
            "bar",
            &outline,
            &format!("{} of {low} to {high}", units::counted(count, "call")),
        );
    }
    Some(plot.finish("Calls by latency", ""))
}

/// On the same axis in every row, so that APIs can be compared down the table.
fn small_histogram(latency: &Latency, scale: LogScale) -> String {
    let counts = scale.bins(std::slice::from_ref(latency), 48);
    let tallest = counts.iter().copied().max().unwrap_or(0) as f64;
    let bars = counts.iter().enumerate().filter(|(_, count)| **count > 0).map(|(bin, &count)| {
        format!("M{} 16h3v-{:.0}h-3z", 3 * bin, (16.0 * count as f64 / tallest).max(1.0))
    });
    format!(
        "<svg class=small viewBox=\"0 0 144 16\"><path d=\"{}\"/></svg>",
        String::from_iter(bars)
    )
}

fn api_row(api: &ApiRow, latency: &Latency, scale: Option<LogScale>) -> Row {
    let time = |ns| Cell::figure(ns, units::duration);
    vec![
        ("API", Cell::code(api_name(&api.name))),
        ("calls", Cell::count(api.all_calls()).marked(estimate_mark(api.sampled.is_some()))),
        ("errors", Cell::count(api.errors).alarming(api.errors > 0)),
        ("total", time(api.total_ns)),
        ("p50", time(api.p50_ns)),
        ("p90", time(api.p90_ns)),
        ("p99", time(api.p99_ns)),
        ("max", time(api.max_ns)),
        (
            "fast to slow",
            Cell::drawing(scale.map(|scale| small_histogram(latency, scale)).unwrap_or_default()),
        ),
    ]
}
