//! `report --memory`: live bytes by library and by call site.

use std::collections::BTreeMap;

use super::table::{cells, table};
use crate::base::text::printable;
use crate::base::units;
use crate::model::record::MemoryKind;
use crate::model::summary::{AllocationSiteRow, PerProcess, Summary};

const SITES: usize = 15;
const OUTER_FRAMES: usize = 3;

pub fn render(summary: &Summary) -> String {
    let mut text = String::new();
    for process in &summary.processes {
        let own = summary.allocation_sites.iter().filter(|it| it.process == process.process);
        let sites: Vec<_> =
            own.map(|it| &it.row).filter(|it| it.kind != MemoryKind::Reserved).collect();
        if sites.is_empty() {
            continue;
        }
        let since = if process.row.attached_late {
            "; only what was allocated since the attach"
        } else {
            ""
        };
        text += &format!("{}{since}\n", printable(&summary.name_of(process)));
        for PerProcess { row, .. } in
            summary.out_of_memory.iter().filter(|it| it.process == process.process)
        {
            let asked = row.requested_bytes.map_or("?".into(), units::bytes);
            let after = units::duration(row.time_ns.saturating_sub(summary.meta.trace.start_ns));
            let line = format!(
                "First out of memory after {after}: {} asked for {asked} with {} live",
                row.name,
                units::bytes(row.live_bytes)
            );
            text += &(printable(&line) + "\n");
        }
        text += &["", &by_library(&sites), &by_site(&sites), &advice(&sites)].join("\n");
    }
    if text.is_empty() {
        text = "No allocation is known by its caller.\n".to_owned();
    }
    text + &summary.coverage.notes.iter().map(|note| printable(note) + "\n").collect::<String>()
}

fn by_library(sites: &[&AllocationSiteRow]) -> String {
    let has_pool = sites.iter().any(|site| site.in_pool);
    let mut libraries = BTreeMap::<_, u64>::new();
    for site in sites {
        let live = libraries
            .entry((site.caller.library.as_deref().unwrap_or("?"), site.kind, site.in_pool))
            .or_default();
        *live = live.saturating_add(site.live_bytes);
    }
    let mut libraries = Vec::from_iter(libraries);
    libraries.sort_by_key(|(_, live)| std::cmp::Reverse(*live));
    let row = |((library, kind, in_pool), live): ((&str, MemoryKind, bool), u64)| {
        let remark = match (in_pool, has_pool && live > 0) {
            (true, _) => "the framework's pool",
            (false, true) => "<- outside the framework's allocator",
            (false, false) => "",
        };
        cells![library, kind.name(), units::bytes(live), remark]
    };
    table(
        "llrl",
        &[cells!["LIBRARY", "kind", "live"]]
            .into_iter()
            .chain(libraries.into_iter().map(row))
            .collect::<Vec<_>>(),
    )
}

fn by_site(sites: &[&AllocationSiteRow]) -> String {
    let has_oom = sites.iter().any(|site| site.bytes_at_oom.is_some());
    let mut rows = vec![cells![
        "live",
        "blocks",
        "oldest",
        "growth",
        "at peak",
        if has_oom { "at OOM" } else { "" },
        "CALL SITE"
    ]];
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
        let outer = site
            .stacks
            .stack
            .iter()
            .skip(1)
            .take(OUTER_FRAMES)
            .filter(|frame| frame.function.is_some())
            .map(|frame| format!("  from {frame}"));
        let role = if site.in_pool { " (trigger, not owner)" } else { "" };
        let python = site.python.iter().map(|frame| format!("  at {frame}{role}"));
        rows.extend(outer.chain(python).map(|line| cells!["", "", "", "", "", "", line]));
    }
    let more =
        sites.len().checked_sub(SITES + 1).map(|more| format!("{} more (--json)\n", more + 1));
    table("rrrrrrl", &rows) + &more.unwrap_or_default()
}

fn advice(sites: &[&AllocationSiteRow]) -> String {
    let pool = "In the framework's pool a line is the trigger, not owner: it made the pool grow, and other code may hold\n\
                the tensors. For owners take the framework's own memory snapshot (torch.npu.memory._dump_snapshot, or torch.cuda's).\n";
    let stacks = "Record with --stacks to see the functions inside each library.\n";
    let due = [
        (sites.iter().any(|site| site.in_pool), pool),
        (sites.iter().all(|site| site.stacks.stack.is_empty()), stacks),
    ];
    due.into_iter().filter_map(|(is_due, text)| is_due.then_some(text)).collect()
}
