//! `report --html`: one file that needs no network, and whose size does not grow with the calls.
//!
//! All of it is drawn here. The script only sorts, zooms and switches, so the page can be read
//! where scripts are blocked.

mod collectives;
mod columns;
mod flame;
mod latency;
mod markup;
mod memory;
mod overview;
mod plot;
mod series;
mod work;

use std::collections::BTreeMap;

use columns::Period;
use markup::{Cell, escape};
use series::ProcessKey;
pub use series::Series;

use super::merged;
use crate::model::summary::{ApiRow, PerProcess, Summary};

/// Lets the page load nothing, whatever text a recording may have put into it.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The other files of this folder add the methods that draw its sections.
struct Page<'a> {
    summary: &'a Summary,
    series: &'a Series,
    period: Period,
    /// Added up over the processes, with the most time first.
    apis: Vec<ApiRow>,
    process_names: BTreeMap<ProcessKey, String>,
}

pub fn render(summary: &Summary, series: &Series) -> String {
    let page = Page {
        summary,
        series,
        period: series.period.unwrap_or_default(),
        apis: merged::apis(summary.apis.iter().map(|api| &api.row)),
        process_names: summary
            .processes
            .iter()
            .map(|process| (ProcessKey::of(process), summary.name_of(process)))
            .collect(),
    };
    let sections = [
        ("findings", "Findings", page.findings()),
        ("latency", "Latency", page.latency()),
        ("flame-graph", "Flame graph", page.flame_graph()),
        ("waits", "Waits", page.waits()),
        ("memory", "Memory", page.memory()),
        ("kernels", "Kernels", page.kernels()),
        ("copies", "Copies", page.copies()),
        ("collectives", "Collectives", page.collectives()),
        ("processes", "Processes", page.processes()),
        ("coverage", "Coverage", page.coverage()),
    ];
    let mut links = String::new();
    let mut main = page.heading();
    for (id, title, body) in sections.iter().filter(|(.., body)| !body.is_empty()) {
        links += &format!("<a href=#{id}>{title}</a>");
        main += &format!("\n<section id={id}><h2>{title}</h2>{body}</section>");
    }
    format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8>\n\
         <meta http-equiv=Content-Security-Policy content=\"{POLICY}\">\n\
         <meta name=viewport content=\"width=device-width,initial-scale=1\">\n\
         <title>{} · npu-trace</title>\n<style>\n{STYLE}</style>\n\
         <nav><b>npu-trace</b>{links}</nav>\n<main>{main}</main>\n<script>\n{SCRIPT}</script></html>\n",
        escape(&page.title())
    )
}

impl Page<'_> {
    /// `None` where there is only one.
    fn process_name(&self, process: ProcessKey) -> Option<&str> {
        let name = self.process_names.get(&process)?;
        (self.process_names.len() > 1).then_some(name)
    }

    /// Puts the name of the row's process before `text`, where there are several.
    fn about<T>(&self, row: &PerProcess<T>, text: &str) -> String {
        match self.process_name(ProcessKey::of(row)) {
            Some(name) => format!("{name}: {text}"),
            None => text.to_owned(),
        }
    }

    fn process_cell<T>(&self, row: &PerProcess<T>) -> Cell {
        Cell::text(self.process_name(ProcessKey::of(row)).unwrap_or_default())
    }

    fn is_attached_late(&self) -> bool {
        self.summary.processes.iter().any(|process| process.row.attached_late)
    }
}
