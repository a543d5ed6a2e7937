//! Each call is seen once, with the arguments and the result that the caller saw.

use std::collections::BTreeSet;
use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

fn assert_tour(mut tour: Command, library: &str) {
    let trace = trace(&mut tour, &["--api", "acl*"]);
    let (summary, records) = (&trace.summary, trace.records());
    let calls = of_type(&records, "call");
    assert_eq!(calls.len(), trace.answers.len(), "{}", summary["apis"]);
    let mut previous_end = number(&summary["meta"]["start_ns"]);
    for (call, own) in calls.iter().zip(&trace.answers) {
        let expected = json!({"name": own["name"], "result": own["result"], "domain": "acl"});
        assert_fields(call, expected);
        assert_fields(&call["args"], own["args"].clone());
        assert_eq!(call["error"].is_null(), own["result"] == 0, "{call}");
        assert_eq!(call["parent_id"], Value::Null, "{call}");
        let (start, end) = (number(&call["start_ns"]), number(&call["end_ns"]));
        assert!(previous_end <= start && start <= end, "{call}");
        previous_end = end;
    }

    let errors: Vec<_> = calls.iter().filter_map(|call| call["error"].as_str()).collect();
    let expected = [
        "ACL_ERROR_RT_CONTEXT_NULL",
        "ACL_ERROR_RT_INVALID_DEVICEID",
        "ACL_ERROR_RT_STREAM_SYNC_TIMEOUT",
        "ACL_ERROR_RT_MEMORY_ALLOCATION",
        "ACL_ERROR_INVALID_PARAM",
    ];
    assert_eq!(errors, expected);
    let ids: BTreeSet<_> = calls.iter().map(|call| number(&call["correlation_id"])).collect();
    assert_eq!(ids.len(), calls.len());

    let catalog = parsed(npu_trace().args(["list", "--json", "--domain", "acl"]));
    assert_eq!(names(summary), names(&catalog), "tour.c must make every call in the catalog");
    for name in names(summary) {
        let own = trace.answers.iter().filter(|own| own["name"] == name);
        assert_eq!(api(summary, name)["calls"], own.count(), "{name}");
    }
    let libraries = rows(&summary["processes"][0], "libraries", json!({}));
    let runtime = libraries.iter().find(|row| row["path"].as_str().unwrap().ends_with(library));
    assert!(runtime.is_some_and(|row| row["build_id"].is_string()), "{libraries:?}");
    assert_complete(summary);
}

#[test]
fn every_call_of_the_classic_layout_is_decoded() {
    assert_tour(classic("tour"), "/libascendcl.so");
}

#[test]
fn smoke_every_call_of_the_split_layout_is_decoded() {
    assert_tour(split("tour"), "/libacl_rt.so");
}

#[test]
fn eight_threads_are_counted_and_timed_exactly() {
    let trace = trace(split("threads").arg("100"), &[]);
    assert_threads(&trace.summary, &trace.answers[0]);

    // The kernel's totals and the events are two accounts of the same calls.
    let records = trace.records();
    let calls = of_type(&records, "call");
    let threads: BTreeSet<_> = calls.iter().map(|call| number(&call["tid"])).collect();
    assert_eq!(threads.len(), 1 + 8);
    for name in names(&trace.summary) {
        let api = api(&trace.summary, name);
        let own = calls.iter().filter(|call| call["name"] == name);
        let mut times: Vec<_> =
            own.map(|call| number(&call["end_ns"]) - number(&call["start_ns"])).collect();
        times.sort_unstable();
        assert_fields(api, json!({"calls": times.len(), "total_ns": times.iter().sum::<u64>()}));
        let counts = rows(api, "histogram", json!({})).into_iter().map(|row| number(&row["count"]));
        assert_eq!(api["calls"], counts.sum::<u64>(), "{api}");

        let figures =
            [("min_ns", 0), ("p50_ns", 50), ("p90_ns", 90), ("p99_ns", 99), ("max_ns", 100)];
        for (figure, percent) in figures {
            // Definitions of a percentile differ by one rank, and a bucket is about 6% wide.
            let rank = times.len() * percent / 100;
            let (low, high) = (times[rank.saturating_sub(1)], times[rank.min(times.len() - 1)]);
            let allowed = low * 93 / 100..=high * 107 / 100;
            assert!(allowed.contains(&number(&api[figure])), "{figure} {allowed:?} in {api}");
        }
    }
}
