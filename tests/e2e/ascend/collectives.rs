//! Four ranks under a launcher, each of which prints the collectives that it made.

use std::collections::{BTreeMap, BTreeSet};

use npu_trace_tests::{
    Trace, Value, assert_has, json, number, of_type, only, row, rows, run, trace,
};

use crate::support::{ascend, assert_complete};

/// Its counts are a matrix, which the tracer does not read.
const NEVER_SIZED: &str = "HcclAlltoAllVC";
/// Their counts are as many as the communicator has ranks.
const SIZED_BY_RANKS: [&str; 2] = ["HcclAlltoAllV", "HcclReduceScatterV"];

/// Compares the records and the summary with the ranks' own lines. `known` turns a line into what
/// the tracer can know of that call, and gives further fields of its row in the summary.
fn compare(trace: &Trace, known: impl Fn(&Value, &mut Value) -> Value) {
    let (summary, records) = (&trace.summary, trace.records());
    assert_complete(summary);
    assert_eq!(trace.answers.len(), 4 * 4 * 15);
    assert_eq!(of_type(&records, "collective").len(), trace.answers.len());

    let mut totals: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for told in &trace.answers {
        let mut call = told["record"].clone();
        if call["name"] == NEVER_SIZED {
            call["bytes"] = Value::Null;
        }
        let further = known(told, &mut call);
        let (pid, communicator) = (&call["pid"], &call["communicator"]);
        let place = json!({"type": "collective", "pid": pid, "communicator": communicator,
            "sequence": call["sequence"]});
        assert_has(only(&records, place), call.clone());

        let key = json!({"pid": pid, "communicator": communicator, "name": call["name"]});
        assert_has(row(summary, "collectives", key.clone()), further);
        totals.entry(key.to_string()).or_default().push(call);
    }

    assert_eq!(rows(summary, "collectives", json!({})).len(), totals.len());
    for (key, calls) in totals {
        let bytes: Option<u64> = calls.iter().map(|call| call["bytes"].as_u64()).sum();
        assert_has(
            row(summary, "collectives", key.parse().unwrap()),
            json!({"calls": calls.len(), "bytes": bytes, "rank": calls[0]["rank"]}),
        );
    }

    let all_reduces = rows(summary, "apis", json!({"name": "HcclAllReduce"}));
    assert_eq!(all_reduces.len(), 4);
    for api in all_reduces {
        assert_has(api, json!({"calls": 8, "errors": 4, "error_counts": {"HCCL_E_PTR": 4}}));
    }
}

#[test]
fn smoke_four_ranks_give_exact_bytes_sequences_and_shared_ids() {
    let trace = run(&ascend("ranks"), &[]);
    compare(&trace, |told, call| {
        call["sequence_from"] = json!("init");
        json!({"sequence_from": "init", "rank_source": "communicator", "ranks": told["ranks"]})
    });

    let mut groups: BTreeMap<_, (BTreeSet<_>, BTreeSet<_>)> = BTreeMap::new();
    for told in trace.answers.iter().filter(|told| told["record"]["name"] == "HcclBarrier") {
        let (pid, handle) = (&told["record"]["pid"], &told["record"]["communicator"]);
        let key = json!({"pid": pid, "communicator": handle, "name": "HcclBarrier"});
        let id = row(&trace.summary, "collectives", key)["communicator_id"].as_str().unwrap();
        let group = (told["kind"].as_str(), number(&told["number"]), number(&told["ranks"]));
        let (ids, handles) = groups.entry(group).or_default();
        ids.insert(id);
        handles.insert(handle.as_str());
    }
    for (group @ (_, _, ranks), (ids, handles)) in &groups {
        assert_eq!((ids.len(), handles.len() as u64), (1, *ranks), "{group:?}");
    }
    let distinct: BTreeSet<_> = groups.values().flat_map(|(ids, _)| ids).collect();
    assert_eq!(distinct.len(), 5, "{groups:?}");
}

#[test]
fn a_late_attach_marks_sequences_and_takes_the_rank_from_the_launcher() {
    let trace = trace(&mut ascend("ranks"), &[]);
    compare(&trace, |told, call| {
        call["sequence_from"] = json!("attach");
        call["communicator_id"] = Value::Null;
        // The ranks ask for their place in this communicator, and in no other.
        if told["kind"] == "pair" {
            return json!({"sequence_from": "attach", "rank_source": "communicator", "ranks": 2});
        }
        call["rank"] = told["world_rank"].clone();
        if SIZED_BY_RANKS.iter().any(|name| call["name"] == *name) {
            call["bytes"] = Value::Null;
        }
        json!({"sequence_from": "attach", "rank_source": "environment", "ranks": null})
    });
}
