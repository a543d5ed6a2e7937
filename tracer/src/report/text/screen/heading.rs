//! The first lines of the screen: what was traced, and when.

use std::collections::BTreeSet;

use super::{ROWS, Screen};
use crate::base::text::printable;
use crate::base::units;
use crate::model::summary::{PerProcess, ProcessRow, Summary};
use crate::report::names::short_command;

impl Screen<'_> {
    pub(super) fn heading(&self) -> String {
        let processes = &self.summary.processes;
        let mut lines =
            Vec::from_iter(processes.iter().take(ROWS).map(|process| self.process_line(process)));
        if processes.len() > ROWS {
            lines.push(format!("{} more processes (--json)", processes.len() - ROWS));
        }
        lines.push(self.trace_line());
        lines.iter().map(|line| printable(line) + "\n").collect()
    }

    fn process_line(&self, process: &PerProcess<ProcessRow>) -> String {
        let mut line = format!("{}  pid {}", short_command(&process.row.command), process.pid);
        if let Some(pid) = process.row.container_pid {
            line += &format!(" ({pid} in its container)");
        }
        if let Some(rank) = process.row.rank {
            line += &format!("  rank {rank}");
        }
        let only_host = &*self.summary.meta.trace.host;
        line + "  " + process.origin.as_ref().map_or(only_host, |origin| &origin.host)
    }

    fn trace_line(&self) -> String {
        let Summary { meta, processes, .. } = self.summary;
        let vendors: BTreeSet<_> =
            processes.iter().flat_map(|process| process.row.vendors.clone()).collect();
        let mut line = Vec::from_iter(vendors).join(", ");
        if !line.is_empty() {
            line += "   ";
        }
        let time_of_day = meta.trace.start_utc.get(11..19).unwrap_or("?");
        line += &format!("{} from {time_of_day} UTC", units::duration(meta.duration_ns));
        if processes.iter().any(|process| process.row.attached_late) {
            line += ", attached late";
        }
        line + if meta.device_times {
            "; API times are host times"
        } else {
            "; times are host times"
        }
    }
}
