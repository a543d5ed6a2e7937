//! What this binary's tests share.

use std::collections::BTreeMap;
use std::process::Command;

use npu_trace_tests::{Value, json, number, workload};

/// A workload of `standins/ascend`, over the ACL layout of current releases.
pub fn ascend(name: &str) -> Command {
    workload(&format!("ascend/{name}"), &["ascend/lib", "acl/split"])
}

pub fn matches(actual: &Value, expected: &Value) -> bool {
    match expected.as_object() {
        Some(fields) => {
            fields.iter().all(|(key, value)| actual.get(key).is_some_and(|x| matches(x, value)))
        }
        None => actual == expected,
    }
}

/// Asserts the fields that `expected` names, at any depth, and ignores the rest.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    assert!(matches(actual, &expected), "expected {expected}\n     got {actual}");
}

pub fn select(records: &[Value], filter: Value) -> Vec<&Value> {
    records.iter().filter(|record| matches(record, &filter)).collect()
}

#[track_caller]
pub fn only(records: &[Value], filter: Value) -> &Value {
    let found = select(records, filter.clone());
    assert_eq!(found.len(), 1, "records matching {filter}: {found:?}");
    found[0]
}

pub fn calls<'a>(records: &'a [Value], name: &str) -> Vec<&'a Value> {
    select(records, json!({"type": "call", "name": name}))
}

#[track_caller]
pub fn call_with_id<'a>(records: &'a [Value], id: &Value) -> &'a Value {
    only(records, json!({"type": "call", "correlation_id": id}))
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
