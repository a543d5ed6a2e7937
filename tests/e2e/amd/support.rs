//! Comparing a trace with what its workload printed.

use npu_trace_tests::{Value, number, of_type};

/// Keys of a workload's lines that are hints to the test, and no fields of a record.
const HINTS: [&str; 3] = ["type", "call", "code"];

#[track_caller]
pub fn assert_contains(found: &Value, wanted: &Value) {
    let mut fields =
        wanted.as_object().unwrap().iter().filter(|(key, _)| !HINTS.contains(&&***key));
    assert!(fields.all(|(key, value)| found[key] == *value), "expected {wanted}\nfound {found}");
}

#[track_caller]
pub fn assert_each_contains(found: &[&Value], wanted: &[&Value]) {
    for (found, wanted) in found.iter().zip(wanted) {
        assert_contains(found, wanted);
    }
    let rest = found.get(wanted.len()).or(wanted.get(found.len()));
    assert_eq!(found.len(), wanted.len(), "the first without a partner is {rest:?}");
}

/// The `kernel` lines or records, in the order of each queue.
pub fn by_queue(lines: &[Value]) -> Vec<&Value> {
    let mut kernels = of_type(lines, "kernel");
    kernels.sort_by_key(|kernel| (number(&kernel["queue"]), number(&kernel["queue_index"])));
    kernels
}

pub fn has_note(summary: &Value, text: &str) -> bool {
    let notes = summary["coverage"]["notes"].as_array().unwrap();
    notes.iter().any(|note| note.as_str().unwrap().contains(text))
}
