//! mstx markers, and the records of an MSPTI that the target runs itself.

use npu_trace_tests::{
    Value, assert_has, call_with_id, json, number, of_type, only, row, select, trace,
};

use crate::support::{ascend, assert_complete, launches};

/// The starts and ends of all markers, in order of time.
fn edges(records: &[Value]) -> Vec<String> {
    let mut edges = vec![];
    for marker in of_type(records, "marker") {
        let text = marker["text"].as_str().unwrap();
        let (start, end) = (number(&marker["start_ns"]), number(&marker["end_ns"]));
        if start == end {
            edges.push((start, text.to_owned()));
        } else {
            edges.extend([(start, format!("+{text}")), (end, format!("-{text}"))]);
        }
    }
    edges.sort();
    edges.into_iter().map(|(_, edge)| edge).collect()
}

#[test]
fn ranges_pair_by_id_and_by_thread_when_all_ids_are_the_same() {
    let nested = ["+step", "+forward", "loss \"é\"", "-forward", "reduced", "-step"];
    let threads = ["+ours", "+theirs", "-ours", "-theirs"];
    let same_ids = trace(ascend("markers").env_remove("MSTX_INJECTION_PATH"), &[]);
    assert_eq!(edges(&same_ids.records()), [&nested[..], &threads].concat());

    let overlapping = ["+first", "+second", "-first", "-second"];
    let unique_ids = trace(ascend("markers").env("MSTX_INJECTION_PATH", "a tool"), &[]);
    assert_eq!(edges(&unique_ids.records()), [&nested[..], &threads, &overlapping].concat());
}

fn span(record: &Value, start: &str, end: &str) -> u64 {
    number(&record[end]) - number(&record[start])
}

#[test]
fn smoke_records_of_the_targets_own_mspti_give_device_times() {
    let trace = trace(&mut ascend("profiled"), &["--also", "aclrtLaunchKernelWithHostArgs"]);
    let (summary, records) = (&trace.summary, trace.records());
    assert_complete(summary);
    assert_eq!(summary["meta"]["device_times"], true);

    let harvested = of_type(&records, "profiler");
    assert_eq!(harvested.len(), trace.answers.len());
    for (record, told) in harvested.iter().zip(&trace.answers) {
        assert_has(record, told.clone());
    }
    let profiler = row(summary, "profilers", json!({"name": "MSPTI"}));
    assert_has(
        profiler,
        json!({"subscribed": true, "records": harvested.len(), "implausible": 0, "clock": "realtime"}),
    );
    assert_eq!(profiler["activities"].as_array().unwrap().len(), 6);
    assert_has(
        row(summary, "apis", json!({"name": "msptiActivityGetNextRecord"})),
        json!({"errors": 0}),
    );

    // Every task has another length, so a record joined to the wrong call would show.
    for (kind, task, record_type, api) in [
        ("kernel", "Relu_kernel", "kernel", "aclnnRelu"),
        ("communication", "hcom_allReduce_", "collective", "HcclAllReduce"),
    ] {
        let tasks = select(&trace.answers, json!({"kind": kind, "fields": {"name": task}}));
        let mut joined = select(&records, json!({"type": record_type, "name": api}));
        joined.sort_by_key(|record| number(&record["start_ns"]));
        assert_eq!((tasks.len(), joined.len()), (5, 5));
        for (task, record) in tasks.iter().zip(joined) {
            let (task, call) = (&task["fields"], call_with_id(&records, &record["correlation_id"]));
            assert_has(
                record,
                json!({"join": "exact", "profiler_correlation_id": task["correlation_id"]}),
            );
            assert_eq!(
                span(record, "device_start_ns", "device_end_ns"),
                span(task, "start", "end")
            );
            assert_eq!(call["name"], api);
            let during = number(&call["start_ns"])..number(&call["end_ns"]);
            assert!(during.contains(&number(&record["device_start_ns"])), "{record}\n{call}");
        }
    }

    assert_eq!(launches(summary), json!({"aclnnRelu": 5, "RunAicpuKernel": 1}));
    let tasks =
        select(&trace.answers, json!({"kind": "kernel", "fields": {"name": "Relu_kernel"}}));
    let busy: u64 = tasks.iter().map(|task| span(&task["fields"], "start", "end")).sum();
    assert_has(row(summary, "kernels", json!({"name": "aclnnRelu"})), json!({"device_ns": busy}));
    let unseen = only(&records, json!({"type": "kernel", "name": "RunAicpuKernel"}));
    assert_has(unseen, json!({"start_ns": null, "join": null}));
    assert_eq!(span(unseen, "device_start_ns", "device_end_ns"), 4321);

    // Neither MSPTI's wrappers nor its records count anything again.
    for (name, calls) in
        [("aclrtMalloc", 1), ("aclrtLaunchKernelWithHostArgs", 5), ("HcclAllReduce", 5)]
    {
        assert_has(row(summary, "apis", json!({"name": name})), json!({"calls": calls}));
    }
    assert_has(row(summary, "memory", json!({})), json!({"allocations": 1, "live_bytes": 4096}));
    assert_has(row(summary, "copies", json!({})), json!({"count": 1, "bytes": 4096}));
    assert_has(row(summary, "collectives", json!({})), json!({"calls": 5, "bytes": 4 * 510}));
    // Its times of a copy are those of the host call.
    assert_has(only(&records, json!({"type": "copy"})), json!({"device_start_ns": null}));
}
