//! The names that people see for things, which are the same in every view.

use super::width::cut;
use crate::base::text::demangle;
use crate::model::record::MemoryKind;
use crate::model::summary::{CollectiveRow, Coverage, MemoryRow};

const MAX_COMMAND_COLUMNS: usize = 40;

/// Demangled, and without its parameters.
pub fn api_name(symbol: &str) -> String {
    demangle(symbol).split('(').next().unwrap_or_default().to_owned()
}

/// A path without its folder.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The program without its folder, and the start of its arguments.
pub fn short_command(command: &str) -> String {
    let words = command.split(' ').map(|word| match file_name(word) {
        "" => word,
        name => name,
    });
    cut(words.collect::<Vec<_>>().join(" "), MAX_COMMAND_COLUMNS, "...")
}

/// Such as `device 0 (inferred), managed`.
pub fn memory_place(row: &MemoryRow) -> String {
    let device =
        row.device.map_or("unknown device".to_owned(), |device| format!("device {device}"));
    let inferred = if row.device_source == Some("inferred") { " (inferred)" } else { "" };
    match row.kind {
        MemoryKind::Host => "host".to_owned(),
        MemoryKind::Pool => "HSA pools".to_owned(),
        MemoryKind::Device => format!("{device}{inferred}"),
        kind => format!("{device}{inferred}, {}", kind.name()),
    }
}

/// The id that all ranks share, or else this process's handle.
pub fn communicator(row: &CollectiveRow) -> String {
    or_unknown(row.communicator_id.or(row.communicator), |handle| handle.to_string())
}

/// What follows a rank that came from the launcher, and may differ from that in the communicator.
pub fn rank_remark(row: &CollectiveRow) -> &'static str {
    if row.rank_source == Some("environment") { " (launcher's)" } else { "" }
}

pub fn verdict(coverage: &Coverage) -> &'static str {
    if coverage.complete { "complete" } else { "incomplete" }
}

/// An unknown figure is shown as `?`, and never as zero.
pub fn or_unknown<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "?".to_owned(), show)
}

/// What stands before a figure that was scaled up from samples.
pub fn estimate_mark(is_estimate: bool) -> &'static str {
    if is_estimate { "~" } else { "" }
}

/// What stands before a figure that counts only what was seen.
pub fn lower_bound_mark(is_lower_bound: bool) -> &'static str {
    if is_lower_bound { "≥" } else { "" }
}
