//! `report --memory`: live bytes by library and by call site.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::table::{cells, more_line, section, table};
use crate::base::text::printable;
use crate::base::units;
use crate::model::record::MemoryKind;
use crate::model::summary::{AllocationSiteRow, OutOfMemoryRow, PerProcess, ProcessRow, Summary};
use crate::report::names::or_unknown;

const SITES: usize = 15;
const OUTER_FRAMES: usize = 3;

const POOL_ADVICE: &str = "\
    In the framework's pool a line is the trigger, not owner: it made the pool grow, and other code may hold\n\
    the tensors. For owners take the framework's own memory snapshot (torch.npu.memory._dump_snapshot, or torch.cuda's).\n";
const STACKS_ADVICE: &str = "Record with --stacks to see the functions inside each library.\n";

pub fn render(summary: &Summary) -> String {
    let mut text: String =
        summary.processes.iter().map(|process| of_process(summary, process)).collect();
    if text.is_empty() {
        text += "No allocation is known by its caller.\n";
    }
    text.extend(summary.coverage.notes.iter().map(|note| printable(note) + "\n"));
    text
}

fn of_process(summary: &Summary, process: &PerProcess<ProcessRow>) -> String {
    let sites: Vec<_> = summary
        .allocation_sites
        .iter()
        .filter(|site| site.process == process.process && site.row.kind != MemoryKind::Reserved)
        .map(|site| &site.row)
        .collect();
    if sites.is_empty() {
        return String::new();
    }
    let mut heading = printable(&summary.name_of(process));
    if process.row.attached_late {
        heading += "; only what was allocated since the attach";
    }
    heading += "\n";
    for failure in summary.out_of_memory.iter().filter(|failure| failure.process == process.process)
    {
        heading += &out_of_memory(&failure.row, summary.meta.trace.start_ns);
    }
    [heading, by_library(&sites), by_site(&sites), advice(&sites)].join("\n")
}

fn out_of_memory(failure: &OutOfMemoryRow, start_ns: u64) -> String {
    format!(
        "First out of memory after {}: {} asked for {} with {} live\n",
        units::duration(failure.time_ns.saturating_sub(start_ns)),
        printable(&failure.name),
        or_unknown(failure.requested_bytes, units::bytes),
        units::bytes(failure.live_bytes)
    )
}

/// What the table of libraries has a row for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Owner<'a> {
    library: &'a str,
    kind: MemoryKind,
    in_pool: bool,
}

fn by_library(sites: &[&AllocationSiteRow]) -> String {
    let mut live_by_owner = BTreeMap::<_, u64>::new();
    for site in sites {
        let library = site.caller.library.as_deref().unwrap_or("?");
        let owner = Owner { library, kind: site.kind, in_pool: site.in_pool };
        let live_bytes = live_by_owner.entry(owner).or_default();
        *live_bytes = live_bytes.saturating_add(site.live_bytes);
    }
    let mut owners = Vec::from_iter(live_by_owner);
    owners.sort_by_key(|&(_, live_bytes)| Reverse(live_bytes));
    let has_pool = sites.iter().any(|site| site.in_pool);
    let rows = owners.into_iter().map(|(owner, live_bytes)| {
        let remark = if owner.in_pool {
            "the framework's pool"
        } else if has_pool && live_bytes > 0 {
            "<- outside the framework's allocator"
        } else {
            ""
        };
        cells![owner.library, owner.kind.name(), units::bytes(live_bytes), remark]
    });
    section("llrl", cells!["LIBRARY", "kind", "live"], rows, usize::MAX)
}

fn by_site(sites: &[&AllocationSiteRow]) -> String {
    let at_oom = if sites.iter().any(|site| site.bytes_at_oom.is_some()) { "at OOM" } else { "" };
    let mut rows =
        vec![cells!["live", "blocks", "oldest", "growth", "at peak", at_oom, "CALL SITE"]];
    for site in sites.iter().take(SITES) {
        rows.push(cells![
            units::bytes(site.live_bytes),
            units::count(site.live_blocks),
            site.age_ns.map_or("-".into(), units::duration),
            units::bytes(site.growth_bytes_per_second) + "/s",
            units::bytes(site.bytes_at_peak),
            site.bytes_at_oom.map(units::bytes).unwrap_or_default(),
            site.caller,
        ]);
        rows.extend(outer_callers(site).map(|line| cells!["", "", "", "", "", "", line]));
    }
    table("rrrrrrl", &rows) + &more_line(sites.len(), SITES, "--json")
}

/// The lines under a call site: the native functions that led to it, and then the Python line.
fn outer_callers(site: &AllocationSiteRow) -> impl Iterator<Item = String> {
    let frames = site.stacks.stack.iter().skip(1).take(OUTER_FRAMES);
    let native =
        frames.filter(|frame| frame.function.is_some()).map(|frame| format!("  from {frame}"));
    let role = if site.in_pool { " (trigger, not owner)" } else { "" };
    native.chain(site.python.iter().map(move |frame| format!("  at {frame}{role}")))
}

fn advice(sites: &[&AllocationSiteRow]) -> String {
    let mut advice = String::new();
    if sites.iter().any(|site| site.in_pool) {
        advice += POOL_ADVICE;
    }
    if sites.iter().all(|site| site.stacks.stack.is_empty()) {
        advice += STACKS_ADVICE;
    }
    advice
}
