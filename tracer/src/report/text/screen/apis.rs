//! The table of APIs, or what to try if it is empty.

use std::collections::BTreeSet;

use super::{ROWS, Screen, Style};
use crate::base::text::printable;
use crate::base::units;
use crate::model::summary::ApiRow;
use crate::report::merged;
use crate::report::names::{api_name, estimate_mark, or_unknown};
use crate::report::text::table::{cells, more_line, table};

const API_ROWS: usize = 10;

impl Screen<'_> {
    /// Added up over the processes, and under the names that people know.
    pub(super) fn chosen_apis(&self, style: &Style) -> Vec<ApiRow> {
        let is_chosen = |row: &&ApiRow| {
            style.apis.is_empty() || style.apis.iter().any(|glob| glob.matches(&row.name))
        };
        let mut apis = merged::apis(self.summary.apis.iter().map(|api| &api.row).filter(is_chosen));
        for api in &mut apis {
            api.name = api_name(&api.name).into();
        }
        apis
    }

    pub(super) fn apis(&self, chosen: &[ApiRow], style: &Style) -> String {
        if self.summary.apis.is_empty() {
            return self.no_calls();
        }
        if chosen.is_empty() {
            return "None of the APIs that were called matches --api.\n".to_owned();
        }
        let limit = if style.apis.is_empty() { API_ROWS } else { usize::MAX };
        let mut rows = vec![cells!["API", "calls", "errors", "total", "p50", "p99", "max"]];
        rows.extend(chosen.iter().take(limit).map(api_row));
        table("lrrrrrr", &rows) + &more_line(chosen.len(), limit, "--api GLOB")
    }

    fn no_calls(&self) -> String {
        let processes = self.summary.processes.iter().map(|process| &process.row);
        let probed = merged::sum(processes.clone().map(|process| process.probed_functions as u64));
        if probed == 0 {
            return "No calls were seen, and nothing was probed: no chosen API is in any mapped file.\n\
                    Try `npu-trace ps` to find the process that uses the accelerator, and `npu-trace list -p PID`.\n"
                .to_owned();
        }
        let libraries = processes.flat_map(|process| &process.libraries);
        let paths: BTreeSet<_> = libraries.map(|library| printable(&library.path)).collect();
        format!(
            "No calls were seen. Probed {} in:\n  {}\n\
             The job may be idle, or inside one call since before the trace. Try a longer --duration,\n\
             or `npu-trace ps` to find the process that does the work.\n",
            units::counted(probed, "function"),
            Vec::from_iter(paths.into_iter().take(ROWS)).join("\n  ")
        )
    }
}

fn api_row(api: &ApiRow) -> Vec<String> {
    let calls =
        format!("{}{}", estimate_mark(api.sampled.is_some()), units::count(api.all_calls()));
    let mut row = cells![api.name, calls, units::count(api.errors)];
    let times = [api.total_ns, api.p50_ns, api.p99_ns, api.max_ns];
    row.extend(times.map(|ns| or_unknown(ns, units::duration)));
    row
}
