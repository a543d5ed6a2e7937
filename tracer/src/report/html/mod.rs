//! `report --html`: one file that needs no network, and whose size does not grow with the calls.
//!
//! All of it is drawn here. The script only sorts, zooms and switches, so the page can be read
//! where scripts are blocked.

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
pub use series::Series;
use series::Who;

use super::merged;
use crate::model::summary::{ApiRow, PerProcess, Summary};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

struct Page<'a> {
    summary: &'a Summary,
    series: &'a Series,
    period: Period,
    apis: Vec<ApiRow>,
    process_names: BTreeMap<Who, String>,
}

pub fn render(summary: &Summary, series: &Series) -> String {
    let page = Page {
        summary,
        series,
        period: series.period.unwrap_or_default(),
        apis: merged::apis(summary.apis.iter().map(|of| &of.row)),
        process_names: summary.processes.iter().map(|of| (who(of), summary.name_of(of))).collect(),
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
    let (mut links, mut main) = (String::new(), page.heading());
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

fn who<T>(of: &PerProcess<T>) -> Who {
    (of.origin.as_ref().map_or(0, |origin| origin.recording), of.pid)
}

impl Page<'_> {
    /// `None` where there is only one.
    fn process_name(&self, who: Who) -> Option<&str> {
        self.process_names.get(&who).filter(|_| self.process_names.len() > 1).map(String::as_str)
    }

    fn about<T>(&self, of: &PerProcess<T>, text: &str) -> String {
        self.process_name(who(of)).map_or(text.to_owned(), |name| format!("{name}: {text}"))
    }

    fn process_cell<T>(&self, of: &PerProcess<T>) -> Cell {
        Cell::text(self.process_name(who(of)).unwrap_or_default())
    }
}
