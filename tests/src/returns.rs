//! Checking how returns are caught.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::{
    Child, TempDir, Trace, Tracer, npu_trace, number, of_type, repository, rows, select, text,
};

/// The kernel maps this page into a process the first time that it single-steps a probe there.
pub fn has_been_stepped(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().contains("[uprobes]")
}

/// Traces the same calls twice at once, at exit sites and on the return instructions, and asserts
/// that both tell of the same calls, parents, results and outputs. Gives the first trace.
#[track_caller]
pub fn trace_both_ways(workload: &mut Command, options: &[&str]) -> Trace {
    let mut target = Child::ready(workload);
    let tracers = ["auto", "safe"]
        .map(|returns| Tracer::attach(target.pid(), &[options, &["--returns", returns]].concat()));
    let (status, stdout, stderr) = target.finish();
    assert!(status.success(), "the workload ended with {status}:\n{stdout}\n{stderr}");
    let [mut auto, safe] = tracers.map(Tracer::wait);
    let (at_sites, on_returns) = (outcomes(&auto), outcomes(&safe));
    for (at_site, on_return) in at_sites.iter().zip(&on_returns) {
        assert_eq!(at_site, on_return, "under auto, and under safe");
    }
    assert!(!at_sites.is_empty() && at_sites.len() == on_returns.len());
    auto.answers = crate::tracer::objects(&stdout);
    auto
}

/// Thread by thread, in order.
fn outcomes(trace: &Trace) -> Vec<Value> {
    let records = trace.records();
    let mut calls = of_type(&records, "call");
    calls.sort_by_key(|call| (number(&call["tid"]), number(&call["correlation_id"])));
    let outcome = |call: &Value| {
        let (is_nested, has_ended) = (!call["parent_id"].is_null(), !call["end_ns"].is_null());
        json!([call["name"], call["args"], call["result"], is_nested, has_ended])
    };
    calls.into_iter().map(outcome).collect()
}

/// `tests/workloads/calls_by_name.c` on a vendor's library, which must find no device.
pub fn calls_by_name(folder: &TempDir, library: &Path, names: &[&str]) -> Command {
    let (source, program) =
        (repository().join("tests/workloads/calls_by_name.c"), folder.path().join("calls"));
    text(Command::new("gcc").arg(source).arg("-o").arg(&program));
    let mut command = Command::new(program);
    command
        .arg(library)
        .args(names)
        .env("CUDA_VISIBLE_DEVICES", "")
        .env("ROCR_VISIBLE_DEVICES", "");
    command
}

/// The outermost calls have the results that `calls_by_name` got.
#[track_caller]
pub fn assert_results_by_name(trace: &Trace) {
    let records = trace.records();
    let calls = select(&records, json!({"type": "call", "parent_id": null}));
    let seen = |call: &&Value| json!({"name": call["name"], "result": call["result"].as_i64().map(|it| it as i32)});
    assert_eq!(Vec::from_iter(calls.iter().map(seen)), trace.answers);
    assert!(!calls.is_empty());
}

/// What `list -p` says of a process that has only loaded these libraries.
pub fn list_loaded(libraries: &[PathBuf], library_path: &[PathBuf]) -> Value {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", "echo ready; read line"])
        .env("LD_PRELOAD", std::env::join_paths(libraries).unwrap());
    let target =
        Child::ready(shell.env("LD_LIBRARY_PATH", std::env::join_paths(library_path).unwrap()));
    text(npu_trace().args(["list", "--json", "-p", &target.pid().to_string()])).parse().unwrap()
}

/// The APIs in a list whose returns are not all caught.
pub fn without_times(list: &Value) -> Vec<&str> {
    let apis = ["none", "partial"]
        .into_iter()
        .flat_map(|returns| rows(list, "apis", json!({"returns": returns})));
    apis.map(|api| api["name"].as_str().unwrap()).collect()
}
