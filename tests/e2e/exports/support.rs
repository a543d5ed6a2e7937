//! Tracing the job, and exporting what it left.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use npu_trace_tests::*;

pub const FORMATS: [&str; 6] = ["jsonl", "csv", "perfetto", "kineto", "sqlite", "folded"];

pub const HOSTILE_NAMES: [&[u8]; 6] = [
    b"'); DROP TABLE kernels; --",
    b"=cmd|' /C calc'!A0",
    b"\"rank\": 7, \\\"}]",
    b"one;two 5\nthree,\r\x1b[2J\x7f",
    b"not \xff\xfe UTF-8",
    "\u{9b}31m \u{202e}é".as_bytes(),
];

pub fn hostile_names() -> [String; 6] {
    HOSTILE_NAMES.map(|name| String::from_utf8_lossy(name).into_owned())
}

pub fn job(rank: u32, mode: &str) -> Command {
    let mut job = workload("exports/job", &["nvidia/lib"]);
    job.args([&rank.to_string(), mode]).env("RANK", rank.to_string());
    job
}

pub fn hostile_job() -> Trace {
    trace(job(0, "profiled").args(HOSTILE_NAMES.map(OsStr::from_bytes)), &[])
}

pub fn two_ranks() -> [Trace; 2] {
    [0, 1].map(|rank| trace(&mut job(rank, "profiled"), &[]))
}

/// What the job says of itself.
pub fn facts(trace: &Trace) -> &Value {
    of_type(&trace.answers, "job")[0]
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

/// The launches and the device time of each kernel, as the job counts them.
pub fn kernels(trace: &Trace) -> BTreeMap<&str, (u64, u64)> {
    let mut kernels = BTreeMap::<_, (u64, u64)>::new();
    for kernel in of_type(&trace.answers, "kernel") {
        let (launches, ns) = kernels.entry(string(&kernel["name"])).or_default();
        (*launches, *ns) = (*launches + 1, *ns + number(&kernel["ns"]));
    }
    kernels
}

pub fn launches_in(trace: &Trace, half: &str) -> usize {
    of_type(&trace.answers, "kernel").iter().filter(|kernel| kernel["half"] == half).count()
}

/// The moment between the job's halves, as `--from` and `--to` take it.
pub fn middle(trace: &Trace) -> String {
    format!("{}ns", number(&facts(trace)["middle_ns"]) - number(&trace.summary["meta"]["start_ns"]))
}

/// Device times pass through two clocks. The job's differ by whole milliseconds.
#[track_caller]
pub fn assert_device_time(found_ns: f64, wanted_ns: u64) {
    assert!((found_ns - wanted_ns as f64).abs() < 400_000.0, "{found_ns} ns for {wanted_ns}");
}

pub fn exporting(recordings: &[&Path], format: &str) -> Command {
    let mut export = npu_trace();
    export.args(["export", "--format", format]).args(recordings);
    export
}

/// Writes the export beside the first recording.
#[track_caller]
pub fn exported(recordings: &[&Path], format: &str, options: &[&str]) -> PathBuf {
    let path = recordings[0].with_extension(format);
    assert_eq!(text(exporting(recordings, format).args(options).arg("-o").arg(&path)), "");
    path
}

pub fn stderr_of(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{command:?}: {stderr}");
    stderr
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn json_file(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

pub fn sample_in(folder: &TempDir) -> PathBuf {
    let path = folder.path().join("sample.npt");
    std::fs::write(&path, include_bytes!("../../recordings/v1/acl.npt")).unwrap();
    path
}
