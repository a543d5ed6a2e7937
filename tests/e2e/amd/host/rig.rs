//! Starting workloads on the real runtimes, and reading the packet processor's own record.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Once;

use npu_trace_tests::{
    Child, Trace, Tracer, Value, installed, json, number, of_type, repository, rows, text,
};

use crate::support::assert_contains;

pub const OLD: &str = "5.2.3";
pub const NEW: &str = "6.1.0";

/// A file of `make rocm`, which the first caller runs.
pub fn built(name: &str) -> PathBuf {
    static MAKE: Once = Once::new();
    let folder = repository().join("target/standins/rocm");
    MAKE.call_once(|| {
        fs::create_dir_all(&folder).unwrap();
        let lock = File::create(folder.join("lock")).unwrap();
        lock.lock().unwrap();
        let mut make = Command::new("make");
        make.args(["--silent", "rocm"]).arg(format!("ROCM={}", installed("rocm").display()));
        text(make.current_dir(repository().join("tests/standins")));
    });
    folder.join(name)
}

/// A workload, with its arguments, on one version of ROCr.
pub fn on(version: &str, words: &[&str]) -> Command {
    let libraries = [built("lib"), installed(&format!("rocm/{version}/lib"))];
    let mut command = Command::new(built(words[0]));
    command.args(&words[1..]).env("LD_LIBRARY_PATH", std::env::join_paths(libraries).unwrap());
    command
}

pub fn hip_tour() -> Command {
    on(OLD, &["hip_tour", built("code/kernels.co").to_str().unwrap()])
}

/// Lets a workload run to its successful end, and gives the objects that it printed.
#[track_caller]
pub fn answers(target: &mut Child) -> Vec<Value> {
    let (status, stdout, stderr) = target.finish();
    assert!(status.success(), "the workload ended with {status}:\n{stderr}");
    let lines = stdout.lines().filter(|line| line.starts_with('{'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Traces a workload from its first gate to its second, so that its code objects outlive the trace.
#[track_caller]
pub fn between_gates(workload: &mut Command, options: &[&str]) -> Trace {
    let mut target = Child::ready(workload);
    let tracer = Tracer::attach(target.pid(), options);
    target.go();
    target.at_gate();
    let mut trace = tracer.stop();
    trace.answers = answers(&mut target);
    trace
}

/// The `kernel` records in the order in which one thread submitted them.
pub fn in_order(records: &[Value]) -> Vec<&Value> {
    let mut kernels = of_type(records, "kernel");
    kernels.sort_by_key(|kernel| (number(&kernel["start_ns"]), kernel["queue_index"].as_u64()));
    kernels
}

/// The `copy` records in the order of their calls. With the helper they come as they complete.
pub fn copies(records: &[Value]) -> Vec<&Value> {
    let mut copies = of_type(records, "copy");
    copies.sort_by_key(|copy| number(&copy["start_ns"]));
    copies
}

pub fn is_hips_own(kernel: &Value) -> bool {
    kernel["name"].as_str().unwrap().starts_with("__amd_rocclr_")
}

pub fn calls_by_id(records: &[Value]) -> HashMap<u64, &Value> {
    let calls = of_type(records, "call").into_iter();
    calls.map(|call| (number(&call["correlation_id"]), call)).collect()
}

/// What the packet processor ran: for the runtime's own copies and fills, or for others.
pub fn executed(answers: &[Value], internal: bool) -> Vec<&Value> {
    let all = of_type(answers, "executed").into_iter();
    all.filter(|line| line["internal"] == u8::from(internal)).collect()
}

/// Pairs each record with the execution of the same shape, and leaves none of either over.
#[track_caller]
pub fn pair<'a>(kernels: &[&'a Value], executed: &[&'a Value]) -> Vec<(&'a Value, &'a Value)> {
    let shape = |kernel: &&Value| {
        ["global_size", "block", "shared_bytes", "scratch_bytes"].map(|key| kernel[key].to_string())
    };
    let (mut kernels, mut executed) = (kernels.to_vec(), executed.to_vec());
    kernels.sort_by_cached_key(|kernel| (shape(kernel), kernel["device_start_ns"].as_u64()));
    executed.sort_by_cached_key(|line| (shape(line), line["start_boot_ns"].as_u64()));
    for (kernel, execution) in kernels.iter().zip(&executed) {
        assert_eq!(shape(kernel), shape(execution), "traced {kernel}\nexecuted {execution}");
    }
    assert_eq!(kernels.len(), executed.len(), "traced and executed");
    kernels.into_iter().zip(executed).collect()
}

fn now(clock: libc::clockid_t) -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// Each record has the duration that the packet processor stamped, and its start on our clock.
#[track_caller]
pub fn assert_device_times(pairs: &[(&Value, &Value)]) {
    // A delay between the two readings only ever makes the difference smaller.
    let readings = (0..100).map(|_| now(libc::CLOCK_BOOTTIME) - now(libc::CLOCK_MONOTONIC));
    let suspended_ns = readings.max().unwrap();
    for (record, execution) in pairs {
        let [start, end] = ["device_start_ns", "device_end_ns"].map(|key| record[key].as_i64());
        let (Some(start), Some(end)) = (start, end) else { panic!("no device times in {record}") };
        let [stamped_start, stamped_end] =
            ["start_boot_ns", "end_boot_ns"].map(|key| execution[key].as_i64().unwrap());
        assert_eq!(end - start, stamped_end - stamped_start, "{record}\n{execution}");
        assert!((start + suspended_ns - stamped_start).abs() < 1_000_000, "{record}\n{execution}");
        assert_eq!(record["device"], execution["device"], "{record}\n{execution}");
    }
}

/// The summary counts these kernels under their names, and has no gap.
#[track_caller]
pub fn assert_summary_counts(summary: &Value, kernels: &[&Value]) {
    let mut launches = HashMap::<&str, u64>::new();
    for kernel in kernels {
        *launches.entry(kernel["name"].as_str().unwrap()).or_default() += 1;
    }
    let found = rows(summary, "kernels", json!({})).into_iter();
    let found = found.map(|row| (row["name"].as_str().unwrap(), number(&row["launches"])));
    assert_eq!(found.collect::<HashMap<_, _>>(), launches);
    assert_contains(&summary["coverage"], &json!({"complete": true, "lost_events": 0}));
}
