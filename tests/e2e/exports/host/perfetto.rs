//! The timeline, decoded with Perfetto's own schema.

use npu_trace_tests::*;

use super::tools::timeline;
use crate::support::*;

fn timeline_of(trace: &Trace, options: &[&str]) -> Value {
    timeline(&exported(&[&trace.recording], "perfetto", options))
}

fn length_ns(slice: &Value) -> u64 {
    number(&slice["end_ns"]) - number(&slice["start_ns"])
}

fn levels(timeline: &Value) -> Vec<Value> {
    let levels = rows(timeline, "counters", json!({"track": "device memory on device 0"}));
    levels.iter().map(|level| level["value"].clone()).collect()
}

fn launching_call<'a>(trace: &'a Trace, kernel: &Value) -> &'a str {
    string(&trace.answers.iter().find(|answer| answer["name"] == kernel["name"]).unwrap()["call"])
}

#[track_caller]
fn assert_flows_from(timeline: &Value, work: &Value, call: &str) {
    let flow = rows(timeline, "slices", json!({"flows": work["flows"]}));
    assert_eq!(
        flow.iter().map(|slice| &slice["name"]).collect::<Vec<_>>(),
        [&json!(call), &work["name"]]
    );
}

#[test]
fn calls_nest_and_overlapping_device_work_keeps_its_times() {
    let trace = trace(&mut job(1, "profiled"), &[]);
    let timeline = timeline_of(&trace, &[]);
    let job = facts(&trace);
    let slices = |filter| rows(&timeline, "slices", filter);

    for api in rows(&trace.summary, "apis", json!({})) {
        let calls = slices(json!({"name": api["name"], "tid": job["pid"]}));
        assert_eq!(calls.len() as u64, number(&api["calls"]), "{api}");
        assert_eq!(calls.into_iter().map(length_ns).sum::<u64>(), number(&api["total_ns"]));
    }
    let inner = |parent| slices(json!({"name": "cuLaunchKernel", "parent": parent})).len();
    assert_eq!(inner("ncclAllReduce"), 1);
    assert_eq!(inner("cudaLaunchKernel"), of_type(&trace.answers, "kernel").len() - 1);
    assert_eq!(slices(json!({"name": "cudaMalloc"}))[0]["args"]["bytes"], job["live_bytes"][0]);

    for (name, (launches, ns)) in kernels(&trace) {
        let found = slices(json!({"name": name, "category": "kernel"}));
        assert_eq!(found.len() as u64, launches);
        for kernel in found {
            assert_device_time(length_ns(kernel) as f64, ns / launches);
            assert_flows_from(&timeline, kernel, launching_call(&trace, kernel));
        }
    }
    let gemm = slices(json!({"name": "gemm"}));
    let copy = slices(json!({"name": "Memcpy HtoD"}))[0];
    assert!(number(&gemm[1]["start_ns"]) < number(&gemm[0]["end_ns"]));
    assert_eq!(gemm[1]["args"]["grid"], "[2,1,1]");
    assert!(gemm.iter().all(|kernel| kernel["track"] == copy["track"]));
    assert_ne!(slices(json!({"name": "relu"}))[0]["track"], copy["track"]);
    assert_flows_from(&timeline, copy, "cudaMemcpyAsync");
    assert_eq!(json!(levels(&timeline)), job["live_bytes"]);
}

#[test]
fn a_window_without_device_times_has_enqueued_work_and_the_memory_held_before() {
    let trace = trace(&mut job(0, "plain"), &[]);
    let timeline = timeline_of(&trace, &["--from", &middle(&trace)]);
    let kernels = rows(&timeline, "slices", json!({"category": "kernel", "end_ns": null}));
    assert_eq!(kernels.len(), launches_in(&trace, "second"));
    for kernel in kernels {
        assert!(string(&kernel["track"]).ends_with("(enqueued)"), "{kernel}");
        assert_flows_from(&timeline, kernel, launching_call(&trace, kernel));
    }
    assert_eq!(levels(&timeline), facts(&trace)["live_bytes"].as_array().unwrap()[1..]);
}

#[test]
fn a_call_that_hangs_lasts_to_the_end_even_of_a_recording_cut_short() {
    let mut target = Child::ready(&mut job(0, "hang"));
    let tracer = Tracer::attach(target.pid(), &[]);
    target.go();
    target.at_gate();
    let trace = tracer.stop();
    let timeline = timeline_of(&trace, &[]);
    let sync = json!({"name": "cudaStreamSynchronize"});
    let meta = &trace.summary["meta"];
    let hung = row(&timeline, "slices", sync.clone());
    assert_eq!(hung["args"]["unfinished"], true);
    assert_eq!(hung["end_ns"], number(&meta["start_ns"]) + number(&meta["duration_ns"]));

    let mut target = Child::ready(&mut job(0, "hang"));
    let mut tracer = Tracer::attach(target.pid(), &[]);
    target.go();
    target.at_gate();
    wait_until("the sync is in the recording", || {
        rows(&report(&tracer.recording), "in_flight", sync.clone()).len() == 1
    });
    tracer.child.signal(libc::SIGKILL);
    tracer.child.wait();
    let timeline = super::tools::timeline(&exported(&[&tracer.recording], "perfetto", &[]));
    assert!(row(&timeline, "slices", sync)["end_ns"].is_u64());
    let notes = rows(&timeline, "slices", json!({"track": "npu-trace notes"}));
    assert!(notes.iter().any(|note| string(&note["name"]).contains("ends early")), "{notes:?}");
}

#[test]
fn ranges_that_overlap_are_all_kept() {
    let trace = trace(
        workload("ascend/markers", &["ascend/lib"]).env("MSTX_INJECTION_PATH", "a tool"),
        &[],
    );
    let timeline = timeline_of(&trace, &[]);
    let records = trace.records();
    for text in ["step", "forward", "ours", "theirs", "first", "second"] {
        let marker = records.iter().find(|record| record["text"] == text).unwrap();
        let slice = row(&timeline, "slices", json!({"name": text, "category": "marker"}));
        assert_eq!(
            ["start_ns", "end_ns"].map(|field| &slice[field]),
            ["start_ns", "end_ns"].map(|field| &marker[field])
        );
    }
    row(&timeline, "slices", json!({"name": "reduced", "end_ns": null}));
}

#[test]
fn hostile_names_stay_text() {
    let timeline = timeline_of(&hostile_job(), &[]);
    for name in hostile_names() {
        row(&timeline, "slices", json!({"name": name, "category": "kernel"}));
    }
}
