//! Other people's readers of the exports.

use std::path::Path;
use std::process::Command;

use npu_trace_tests::*;

pub fn python(script: &str) -> Command {
    let mut python = Command::new(installed("exports/bin/python"));
    python.arg("-I").arg(repository().join("tests/workloads").join(script));
    python
}

#[track_caller]
pub fn read_with(script: &str, path: &Path) -> Value {
    serde_json::from_str(&text(python(script).arg(path))).unwrap()
}

/// Its `slices` and `counters`. The script fails unless each slice is closed and nests.
#[track_caller]
pub fn timeline(path: &Path) -> Value {
    read_with("exports_perfetto.py", path)
}

/// The answer's rows, under `rows`.
#[track_caller]
pub fn query(database: &Path, sql: &str) -> Value {
    let mut shell = Command::new("sqlite3");
    shell.args(["-init", "/dev/null", "-bail", "-readonly", "-json"]).arg(database);
    let answer = text(shell.arg(format!(" {sql}")));
    json!({"rows": if answer.is_empty() { json!([]) } else { serde_json::from_str(&answer).unwrap() }})
}

#[track_caller]
pub fn count(database: &Path, what: &str) -> u64 {
    number(&query(database, &format!("SELECT count(*) AS n FROM {what}"))["rows"][0]["n"])
}
