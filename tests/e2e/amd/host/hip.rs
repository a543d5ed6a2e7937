//! The real HIP runtime, joined late and without the helper.

use npu_trace_tests::{Value, json, number, of_type, row, rows};

use super::rig::{
    assert_summary_counts, between_gates, built, calls_by_id, executed, hip_tour, in_order,
    is_hips_own, pair,
};
use crate::support::{assert_contains, assert_each_contains, has_note};

/// The program's kernels are those that it expects, each under the call that launched it.
#[track_caller]
pub fn assert_launches(records: &[Value], answers: &[Value]) {
    let (kernels, calls) = (in_order(records), calls_by_id(records));
    let programs: Vec<_> = kernels.into_iter().filter(|kernel| !is_hips_own(kernel)).collect();
    let wanted = of_type(answers, "kernel");
    assert_each_contains(&programs, &wanted);
    for (kernel, wanted) in programs.iter().zip(wanted) {
        let call = calls[&number(&kernel["correlation_id"])];
        // One of the symbols is mangled.
        let name = call["name"].as_str().unwrap();
        assert!(name.contains(wanted["call"].as_str().unwrap()), "{call}\nfor {wanted}");
        assert_eq!([&call["tid"], &call["stream"]], [&kernel["tid"], &kernel["stream"]], "{call}");
    }
}

#[test]
fn a_late_attach_sees_what_the_program_did() {
    let trace = between_gates(&mut hip_tour(), &[]);
    let (summary, answers, records) = (&trace.summary, &trace.answers, trace.records());
    for record_type in ["memory", "copy", "memset"] {
        assert_each_contains(&of_type(&records, record_type), &of_type(answers, record_type));
    }
    assert_launches(&records, answers);

    let kernels = in_order(&records);
    pair(&kernels, &executed(answers, false));
    assert_summary_counts(summary, &kernels);
    for kernel in &kernels {
        assert_contains(kernel, &json!({"device": 0, "target": "gfx90a", "device_start_ns": null}));
    }
    let counts = json!({"decoded": kernels.len(), "gaps": 0, "failed_reads": 0, "hidden": 0});
    assert_contains(row(summary, "dispatches", json!({})), &counts);

    // HSA's allocations under HIP's are calls, and no more.
    assert!(
        number(&row(summary, "apis", json!({"name": "hsa_amd_memory_pool_free"}))["calls"]) > 0
    );
    assert_eq!(rows(summary, "memory", json!({})).len(), 2, "{}", summary["memory"]);
    let device =
        json!({"kind": "device", "device": 0, "live_bytes": 5000, "peak_bytes": (3 << 20) + 5000});
    row(summary, "memory", device);
    row(summary, "memory", json!({"kind": "host", "live_bytes": 0, "peak_bytes": 1 << 20}));
    row(summary, "apis", json!({"name": "hipMalloc", "error_counts": {"hipErrorOutOfMemory": 1}}));
    row(summary, "graphs", json!({"captured_launches": null, "replays": 2}));
    row(summary, "graphs", json!({"captured_launches": 2, "replays": 3}));
    for kind in ["stream", "event"] {
        row(summary, "resources", json!({"kind": kind, "created": 1, "destroyed": 1}));
    }
    row(summary, "processes", json!({"vendors": ["AMD"], "attached_late": true}));
}

#[test]
fn another_tools_intercept_queue_is_reported() {
    let trace = between_gates(hip_tour().env("HSA_TOOLS_LIB", built("libother_tool.so")), &[]);
    assert!(has_note(&trace.summary, "intercept queue"), "{}", trace.summary["coverage"]);

    // What is left are the arguments of direct launches.
    let (records, wanted) = (trace.records(), of_type(&trace.answers, "kernel"));
    let direct = wanted.iter().filter(|kernel| kernel["call"] != "hipGraphLaunch");
    let shapes: Vec<_> =
        direct.map(|launch| json!({"grid": launch["grid"], "block": launch["block"]})).collect();
    assert_each_contains(&in_order(&records), &shapes.iter().collect::<Vec<_>>());
    row(&trace.summary, "dispatches", json!({"decoded": 0, "hidden": shapes.len()}));
}
