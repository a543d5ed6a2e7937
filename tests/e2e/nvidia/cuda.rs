//! The CUDA driver and runtime, over stand-ins. On arm64 these cover that layout of arguments.

use npu_trace_tests::{
    Child, Trace, Tracer, Value, assert_has, call_with_id, calls_named, json, npu_trace, of_type,
    row, rows,
};
use npu_trace_tests::{run, text, trace};

use crate::support::{
    assert_activity, assert_books, assert_each_contains, outermost, over_standins,
};

const ACTIVITY: &[&str] = &["memory", "copy", "memset", "kernel"];

fn demangled(name: &str) -> &str {
    if name == "_Z5scalePfi" { "scale(float*, int)" } else { name }
}

/// What holds for the runtime workload through whichever layer it is seen.
#[track_caller]
fn assert_runtime_activity(trace: &Trace, records: &[Value]) {
    assert_activity(records, &trace.answers, ACTIVITY);
    assert_books(&trace.summary, &trace.answers, demangled);
    for (kind, created, destroyed) in [("stream", 1, 1), ("event", 1, 0), ("graph", 2, 1)] {
        let counts = json!({"kind": kind, "created": created, "destroyed": destroyed});
        row(&trace.summary, "resources", counts);
    }
    let mut graph = of_type(&trace.answers, "graph")[0].clone();
    graph.as_object_mut().unwrap().remove("type");
    row(&trace.summary, "graphs", graph);
}

#[test]
fn smoke_a_runtime_call_and_the_driver_call_under_it_are_one_activity() {
    let trace = trace(&mut over_standins("runtime"), &[]);
    let records = trace.records();
    // The workload does not expect the getters that it polls, because they are hot.
    assert_each_contains(&outermost(&records), &of_type(&trace.answers, "call"));
    assert_runtime_activity(&trace, &records);

    for (inner, outer) in [("cuMemAlloc_v2", "cudaMalloc"), ("cuGraphLaunch", "cudaGraphLaunch")] {
        let children = calls_named(&records, inner);
        assert_eq!(children.len(), 3);
        for child in children {
            assert_eq!(child["domain"], "cuda");
            let parent = json!({"name": outer, "domain": "cudart", "result": child["result"]});
            assert_has(call_with_id(&records, &child["parent_id"]), parent);
        }
    }
    let cause = |kernel: &Value| &call_with_id(&records, &kernel["correlation_id"])["name"];
    let causes: Vec<_> = of_type(&records, "kernel").into_iter().map(cause).collect();
    let launches = ["cudaLaunchKernel", "cudaLaunchKernelExC", "__cudaLaunchKernel"];
    assert_eq!(causes, [launches[0], launches[1], launches[2], launches[0]]);

    let captured = outermost(&records).into_iter().filter(|call| call["captured"] == true);
    let captured: Vec<_> = captured.map(|call| &call["name"]).collect();
    assert_eq!(captured, ["cudaLaunchKernel_ptsz", "cudaLaunchKernel", "cudaMemcpyAsync"]);

    for (name, error) in
        [("cudaMalloc", "cudaErrorMemoryAllocation"), ("cuMemAlloc_v2", "CUDA_ERROR_OUT_OF_MEMORY")]
    {
        row(&trace.summary, "apis", json!({"name": name, "calls": 3, "error_counts": {error: 1}}));
    }
    for memory in rows(&trace.summary, "memory", json!({})) {
        assert_eq!(memory["unknown_frees"], 0, "{memory}");
    }

    assert_eq!(trace.summary["meta"]["device_times"], false);
    row(&trace.summary, "kernels", json!({"device_ns": null}));
    let screen = text(npu_trace().arg("report").arg(&trace.recording));
    assert!(screen.contains("NVIDIA") && screen.contains("host times"), "{screen}");
}

#[test]
fn a_static_runtime_is_traced_like_a_shared_one() {
    let trace = run(&over_standins("runtime_static"), &[]);
    let records = trace.records();
    assert_each_contains(&outermost(&records), &of_type(&trace.answers, "call"));
    assert_runtime_activity(&trace, &records);
}

#[test]
fn the_driver_alone_gives_the_same_activity_when_the_runtime_is_stripped() {
    let trace = trace(&mut over_standins("runtime_stripped"), &[]);
    assert!(rows(&trace.summary, "apis", json!({"domain": "cudart"})).is_empty());
    assert_runtime_activity(&trace, &trace.records());
}

#[test]
fn hot_getters_are_traced_when_named_and_not_ready_is_no_error() {
    let names = ["cudaStreamQuery", "cuStreamQuery", "cudaGetDevice", "cudaGetLastError"];
    let trace = trace(&mut over_standins("runtime"), &["--api", &names.join(",")]);
    for name in names {
        row(&trace.summary, "apis", json!({"name": name, "calls": 5, "errors": 0}));
    }
    assert_eq!(calls_named(&trace.records(), "cudaStreamQuery")[0]["result"], 600);
}

#[test]
fn driver_contexts_pools_virtual_memory_and_struct_arguments() {
    let trace = trace(&mut over_standins("driver"), &[]);
    let records = trace.records();
    assert_each_contains(&outermost(&records), &of_type(&trace.answers, "call"));
    assert_activity(&records, &trace.answers, ACTIVITY);
    assert_books(&trace.summary, &trace.answers, demangled);
    assert_eq!(rows(&trace.summary, "memory", json!({"device_source": "inferred"})).len(), 0);
}

#[test]
fn kernels_get_their_true_names_or_none() {
    let mut target = Child::ready(&mut over_standins("names"));
    let tracer = Tracer::attach(target.pid(), &[]);
    target.go();
    let answers = std::iter::repeat_with(|| target.answer());
    let expected: Vec<_> = answers.take_while(|answer| answer["type"] != "end").collect();
    // The target stays alive, so a name that the probe could not read can still be fetched.
    let trace = tracer.stop();
    assert_activity(&trace.records(), &expected, &["kernel"]);
}
