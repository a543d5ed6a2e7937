//! What the tests of counters and thread trace share.

use std::collections::BTreeMap;
use std::process::Command;

use npu_trace_tests::{Trace, Value, number, of_type, run};

use super::rig::{assert_device_times, built, executed, on, pair};

/// Of each of `hsa_measured`'s three kernels.
pub const DISPATCHES: u64 = 12;

/// A workload that finds a stand-in aqlprofile, and no definitions of a real ROCm.
pub fn with_library(folder: &str, version: &str, words: &[&str]) -> Command {
    let mut command = on(version, words);
    let (_, path) = command.get_envs().find(|(name, _)| *name == "LD_LIBRARY_PATH").unwrap();
    let folders = std::env::split_paths(path.unwrap()).chain([built(folder)]);
    let path = std::env::join_paths(folders).unwrap();
    command.env("LD_LIBRARY_PATH", path).env("ROCM_PATH", built("code"));
    command.env_remove("ROCPROFILER_METRICS_PATH");
    command
}

pub fn three_kernels(version: &str, chip: &str) -> Command {
    with_library("aqlprofile", version, &["hsa_measured", chip])
}

pub struct Measured {
    pub trace: Trace,
    /// The records of the kernels that ran.
    pub kernels: Vec<Value>,
}

/// A dispatch's kernel or queue, and its number there.
pub fn place(line: &Value) -> (u64, u64) {
    (number(&line["global_size"][1]), number(&line["global_size"][0]))
}

/// Also checks that each dispatch ran once and has its times.
#[track_caller]
pub fn measure(workload: &Command, options: &[&str]) -> Measured {
    let trace = run(workload, &[&["--hsa-helper", "--ring-size", "64M"], options].concat());
    let mut kernels = trace.records();
    // `hsa_measured` destroys the queue of one dispatch before its turn.
    let was_abandoned =
        |record: &Value| place(record) == (1, 999) && record["device_start_ns"].is_null();
    kernels.retain(|record| record["type"] == "kernel" && !was_abandoned(record));
    assert_device_times(&pair(&Vec::from_iter(&kernels), &executed(&trace.answers, false)));
    assert_eq!(trace.summary["coverage"]["complete"], true, "{}", trace.stderr);
    Measured { trace, kernels }
}

impl Measured {
    /// Each record that has `field`, with the packet processor's line. Neither has any left over.
    #[track_caller]
    pub fn pairs(&self, field: &str) -> Vec<(&Value, &Value)> {
        let lines = of_type(&self.trace.answers, "measured");
        let seen: BTreeMap<_, _> = lines.iter().map(|&line| (place(line), line)).collect();
        let records = self.kernels.iter().filter(|record| !record[field].is_null());
        let records: BTreeMap<_, _> = records.map(|record| (place(record), record)).collect();
        assert_eq!(seen.len(), lines.len());
        assert!(records.keys().eq(seen.keys()), "{:?}\n{}", records.keys(), self.trace.stderr);
        assert!(lines.iter().all(|line| line["kernels"] == 1));
        records.into_values().zip(seen.into_values()).collect()
    }

    #[track_caller]
    pub fn places(&self, field: &str) -> Vec<(u64, u64)> {
        self.pairs(field).into_iter().map(|(record, _)| place(record)).collect()
    }

    /// The message came at once and is in the summary.
    #[track_caller]
    pub fn assert_told(&self, text: &str) {
        let Trace { stderr, summary, .. } = &self.trace;
        let is_it = |line: &str| line.starts_with("npu-trace: ") && line.contains(text);
        assert!(stderr.lines().any(is_it), "{stderr}");
        assert!(crate::support::has_note(summary, text), "{}", summary["coverage"]);
    }
}
