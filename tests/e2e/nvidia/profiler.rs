//! The records that the target's own profiler walks, here through a stand-in CUPTI.

use std::process::Command;

use npu_trace_tests::{
    Child, Trace, Tracer, Value, assert_has, call_with_id, calls_named, json, npu_trace, number,
    of_type, row, text,
};

use crate::support::{answer, assert_activity, assert_each_contains, outermost, over_standins};

/// Half of the workload's pause, so that no instant can be mistaken for the next.
const CLOCK_TOLERANCE_NS: u64 = 5_000_000;

/// The workload read the monotonic clock on both sides of each reading of the profiler's.
#[track_caller]
fn assert_converted(answers: &[Value], raw: &Value, converted: &Value) {
    let instant = of_type(answers, "instant").into_iter().find(|instant| instant["raw"] == *raw);
    let instant = instant.unwrap();
    let earliest = number(&instant["after_ns"]) - CLOCK_TOLERANCE_NS;
    let latest = number(&instant["before_ns"]) + CLOCK_TOLERANCE_NS;
    assert!((earliest..latest).contains(&number(converted)), "{converted} for {instant}");
}

/// Each kernel, copy and memset comes once, with its call and its record's times.
fn assert_joined(records: &[Value], answers: &[Value]) {
    let harvested = of_type(records, "profiler");
    for kind in ["kernel", "copy", "memset"] {
        let mut found: Vec<Value> = of_type(records, kind).into_iter().cloned().collect();
        found.sort_by_key(|activity| {
            (activity["profiler_correlation_id"].as_u64(), activity["grid"][0].as_u64())
        });
        for activity in found.iter_mut().filter(|activity| !activity["correlation_id"].is_null()) {
            activity["caused_by"] =
                call_with_id(records, &activity["correlation_id"])["name"].clone();
        }
        assert_activity(&found, answers, &[kind]);
        for (activity, source) in
            found.iter().zip(harvested.iter().filter(|source| source["kind"] == kind))
        {
            assert_converted(answers, &source["fields"]["start"], &activity["device_start_ns"]);
            assert_converted(answers, &source["fields"]["end"], &activity["device_end_ns"]);
        }
    }
}

/// The tracer is stopped while the workload runs. That is the worst case for the ring, and it makes
/// the walk one burst however the two are scheduled.
pub fn trace_in_one_burst(workload: &mut Command) -> Trace {
    let mut target = Child::ready(workload);
    let tracer = Tracer::attach(target.pid(), &[]);
    tracer.child.signal(libc::SIGSTOP);
    target.go();
    let mut answers = vec![target.answer()];
    while answers.last().is_some_and(|answer| answer["type"] != "end") {
        answers.push(target.answer());
    }
    tracer.child.signal(libc::SIGCONT);
    let mut trace = tracer.stop();
    trace.answers = answers;
    trace
}

/// Everything that holds for the `profiled` workload, whichever CUPTI it ran on.
pub fn assert_harvest(trace: &Trace, clock: &str) {
    let (summary, answers, records) = (&trace.summary, &trace.answers, trace.records());
    let (found, wanted) = (of_type(&records, "profiler"), of_type(answers, "profiler"));
    assert_each_contains(&found, &wanted);
    for (found, wanted) in found.iter().zip(&wanted) {
        assert_eq!(found["fields"], wanted["fields"]);
        if let Some(timestamp) = wanted["fields"].get("timestamp") {
            assert_converted(answers, timestamp, &found["start_ns"]);
        }
    }
    assert_joined(&records, answers);

    let is_control = |call: &&Value| {
        call["domain"] == "cupti" && !call["name"].as_str().unwrap().contains("GetNextRecord")
    };
    let control: Vec<_> = outermost(&records).into_iter().filter(is_control).collect();
    assert_each_contains(&control, &of_type(answers, "call"));

    let end = answer(answers, "end");
    let totals = json!({"clock": clock, "records": end["walked"]});
    assert_has(row(summary, "profilers", json!({"name": "CUPTI"})), totals);
    assert_eq!(summary["meta"]["device_times"], true);
    for (name, launches) in [("scale(float*, int)", 2), ("gemm()", 1), ("in_graph", 2)] {
        let runs = of_type(&records, "kernel").into_iter().filter(|kernel| kernel["name"] == name);
        let lengths =
            runs.map(|run| number(&run["device_end_ns"]) - number(&run["device_start_ns"]));
        let device_ns: u64 = lengths.sum();
        row(
            summary,
            "kernels",
            json!({"name": name, "launches": launches, "device_ns": device_ns}),
        );
    }
    assert_eq!(summary["kernels"].as_array().unwrap().len(), 4, "{}", summary["kernels"]);
    row(summary, "copies", json!({"direction": "host_to_device", "count": 1, "bytes": 4096}));
    row(summary, "memory", json!({"allocations": 1, "live_bytes": 1 << 16}));
}

#[test]
fn smoke_records_in_ticks_are_harvested_once_and_joined_exactly() {
    let trace = trace_in_one_burst(over_standins("profiled").args(["ticks", "v2"]));
    assert_harvest(&trace, "ticks");
    let end = answer(&trace.answers, "end");
    let profiler = json!({
        "client": "profiled", "activities": ["concurrent_kernel", "memcpy"],
        "dropped": end["dropped"], "joined": 9, "unjoined": 1, "implausible": 1,
    });
    assert_has(row(&trace.summary, "profilers", json!({})), profiler);
    // The last step finds the end of the buffer, which is no error.
    let steps = number(&end["walked"]) + 1;
    let walk = json!({"name": "cuptiActivityGetNextRecord_v2", "calls": steps, "errors": 0});
    row(&trace.summary, "apis", walk);
    assert_eq!(calls_named(&trace.records(), "cuptiSubscribe").len(), 1);

    let screen = text(npu_trace().arg("report").arg(&trace.recording));
    for fact in ["CUPTI", "concurrent_kernel", "dropped"] {
        assert!(screen.contains(fact), "no {fact} in\n{screen}");
    }
}

#[test]
fn without_api_records_the_join_is_inferred() {
    let trace = trace_in_one_burst(over_standins("profiled").arg("no-api"));
    assert_harvest(&trace, "realtime");
    row(&trace.summary, "profilers", json!({"joined": 6, "unjoined": 4, "implausible": 0}));
}
