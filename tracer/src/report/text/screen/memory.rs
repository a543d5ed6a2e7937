//! The tables of memory and of symmetric heaps.

use super::{ROWS, Screen};
use crate::base::units;
use crate::model::summary::Summary;
use crate::report::names::{memory_place, or_unknown};
use crate::report::text::table::{cells, section};

impl Screen<'_> {
    pub(super) fn memory(&self) -> String {
        let Summary { memory, processes, .. } = self.summary;
        // After a late attach the older blocks are unknown, so a size is only a growth.
        let mut late_processes = processes.iter().filter(|process| process.row.attached_late);
        let is_growth =
            late_processes.any(|late| memory.iter().any(|pool| pool.process == late.process));
        let sign = if is_growth { "+" } else { "" };
        let size = |bytes| or_unknown(bytes, |bytes| format!("{sign}{}", units::bytes(bytes)));
        let rows = memory.iter().map(|pool| {
            let row = &pool.row;
            let older = match row.unknown_frees {
                0 => String::new(),
                frees => units::counted(frees, "free") + " of older memory",
            };
            cells![
                self.label(pool, memory_place(row)),
                size(row.live_bytes),
                size(row.peak_bytes),
                format!("{}/{}", units::count(row.allocations), units::count(row.frees)),
                older
            ]
        });
        let live = if is_growth { "growth since attach" } else { "live" };
        section("lrrrl", cells!["MEMORY", live, "peak", "allocations/frees"], rows, 2 * ROWS)
    }

    pub(super) fn heaps(&self) -> String {
        let rows = self.summary.heaps.iter().map(|heap| {
            let row = &heap.row;
            let name =
                row.entity.map_or("aclshmem".to_owned(), |entity| format!("entity {entity}"));
            cells![
                self.label(heap, name),
                or_unknown(row.rank, |rank| rank.to_string()),
                row.state,
                units::bytes(row.live_bytes),
                units::bytes(row.peak_bytes),
                units::bytes(row.registered_bytes),
            ]
        });
        let titles = cells!["SYMMETRIC HEAP", "rank", "state", "live", "peak", "registered"];
        section("lllrrr", titles, rows, ROWS)
    }
}
