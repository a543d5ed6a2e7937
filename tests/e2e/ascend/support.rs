//! What this binary's tests share.

use std::collections::BTreeMap;
use std::process::Command;

use npu_trace_tests::{Value, assert_has, json, number, workload};

/// A workload of `standins/ascend`, over the ACL layout of current releases.
pub fn ascend(name: &str) -> Command {
    workload(&format!("ascend/{name}"), &["ascend/lib", "acl/split"])
}

/// The whole table of kernels, as an object from name to launches.
pub fn launches(summary: &Value) -> Value {
    let mut by_name = BTreeMap::new();
    for kernel in summary["kernels"].as_array().unwrap() {
        *by_name.entry(kernel["name"].as_str().unwrap()).or_insert(0) +=
            number(&kernel["launches"]);
    }
    json!(by_name)
}

#[track_caller]
pub fn assert_complete(summary: &Value) {
    assert_has(&summary["coverage"], json!({"complete": true, "lost_events": 0}));
}
