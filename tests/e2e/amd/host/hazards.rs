//! Measuring must neither hang a job nor lose results, whatever else the job does.

use std::fs;

use npu_trace_tests::{Trace, json, of_type, row, run, tempdir};

use super::measuring::with_library;
use super::rig::{NEW, OLD, built};

fn scene(version: &str, words: &[&str], options: &[&str]) -> Trace {
    let workload = with_library("aqlprofile", version, &[&["hsa_hazards"], words].concat());
    run(&workload, &[&["--hsa-helper", "--ring-size", "64M"], options].concat())
}

#[test]
fn a_job_that_ends_at_once_on_its_signal_has_its_trace() {
    for version in [OLD, NEW] {
        let folder = tempdir().unwrap();
        let trace = scene(version, &["exit"], &["--thread-trace", folder.path().to_str().unwrap()]);
        let records = trace.records();
        let kernel = of_type(&records, "kernel")[0];
        assert_eq!(kernel["thread_trace"]["files"], 8, "{kernel}");
        // Those, and the code object.
        assert_eq!(fs::read_dir(folder.path().join(kernel["pid"].to_string())).unwrap().count(), 9);
    }
}

#[test]
fn a_forked_child_waits_for_no_lock_of_its_parents() {
    let trace = scene(NEW, &["fork"], &["--counters", "SQ_WAVES"]);
    row(&trace.summary, "dispatches", json!({"counted": 600}));
}

#[test]
fn a_dispatch_does_not_need_the_loaders_lock() {
    let library = built("libunloading.so");
    let options = ["--counters", "SQ_WAVES", "--kernel", "scale<float>"];
    let trace = scene(NEW, &["loader", library.to_str().unwrap()], &options);
    row(&trace.summary, "dispatches", json!({"counted": 1}));
}
