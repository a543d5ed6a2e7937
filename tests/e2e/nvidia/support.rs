//! Comparing a trace with the records and the books that its workload printed.

use std::process::Command;

use npu_trace_tests::{Value, assert_has, json, of_type, row, rows, workload};

pub fn over_standins(name: &str) -> Command {
    workload(&format!("nvidia/{name}"), &["nvidia/lib"])
}

#[track_caller]
pub fn assert_each_contains(found: &[&Value], wanted: &[&Value]) {
    for (found, wanted) in found.iter().zip(wanted) {
        assert_has(found, Value::clone(wanted));
    }
    let rest = found.get(wanted.len()).or(wanted.get(found.len()));
    assert_eq!(found.len(), wanted.len(), "the first without a partner is {rest:?}");
}

/// The calls that the program itself made.
pub fn outermost(records: &[Value]) -> Vec<&Value> {
    of_type(records, "call").into_iter().filter(|call| call["parent_id"].is_null()).collect()
}

/// The records of these types are those that the workload expects, in its order.
#[track_caller]
pub fn assert_activity(records: &[Value], answers: &[Value], types: &[&str]) {
    for record_type in types {
        assert_each_contains(&of_type(records, record_type), &of_type(answers, record_type));
    }
}

#[track_caller]
pub fn answer<'a>(answers: &'a [Value], answer_type: &str) -> &'a Value {
    let found = of_type(answers, answer_type);
    assert_eq!(found.len(), 1, "answers of type {answer_type}");
    found[0]
}

/// The summary says what the stand-in driver counted, and nothing else. `shown` gives the start
/// of a kernel's demangled name.
#[track_caller]
pub fn assert_books(summary: &Value, answers: &[Value], shown: fn(&str) -> &str) {
    let books = answer(answers, "books");
    for table in ["memory", "copies", "kernels"] {
        let (found, wanted) = (rows(summary, table, json!({})), rows(books, table, json!({})));
        assert_eq!(
            found.len(),
            wanted.len(),
            "expected {}\nfound {}",
            books[table],
            summary[table]
        );
    }
    for table in ["memory", "copies"] {
        for wanted in rows(books, table, json!({})) {
            row(summary, table, wanted.clone());
        }
    }
    for wanted in rows(books, "kernels", json!({})) {
        let name = shown(wanted["name"].as_str().unwrap());
        let found = rows(summary, "kernels", json!({"launches": wanted["launches"]}));
        let is_it = |kernel: &&Value| kernel["name"].as_str().unwrap().starts_with(name);
        assert!(found.iter().any(is_it), "no {wanted} in {}", summary["kernels"]);
    }
    assert_has(&summary["coverage"], json!({"complete": true, "lost_events": 0}));
}
