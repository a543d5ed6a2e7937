//! Operators and kernels by name, each execution counted once.

use std::collections::BTreeMap;

use npu_trace_tests::{
    Trace, Value, assert_has, call_with_id, calls_named, json, number, of_type, row, rows, select,
    trace,
};

use crate::support::{ascend, assert_complete, launches};

#[test]
fn smoke_operators_and_kernels_count_once_and_only_when_executed() {
    let trace = trace(&mut ascend("operators"), &[]);
    assert_executions(&trace);
    let is_an_operators_own = |call: &&Value| {
        !call["parent_id"].is_null() || call["name"].as_str().unwrap().ends_with("GetWorkspaceSize")
    };
    assert_eq!(of_type(&trace.records(), "call").into_iter().find(is_an_operators_own), None);
}

fn assert_executions(trace: &Trace) {
    let (summary, records, told) = (&trace.summary, trace.records(), &trace.answers[0]);
    assert_complete(summary);

    let unnamed = format!("{} (from operators)", told["unnamed"].as_str().unwrap());
    let executed = json!({"aclnnAdd": 4, "aclnnFusedRotary": told["queued"], "paged_attention": 5, unnamed: 1});
    assert_eq!(launches(summary), executed);
    let kernels = of_type(&records, "kernel");
    assert_eq!(kernels.len() as u64, 10 + number(&told["queued"]));
    for kernel in kernels {
        assert_has(kernel, json!({"stream": told["stream"], "device_start_ns": null}));
        let call = call_with_id(&records, &kernel["correlation_id"]);
        assert_has(call, json!({"parent_id": null, "captured": false}));
        if kernel["name"] == "paged_attention" {
            assert_eq!(kernel["grid"], json!([24, 1, 1]));
        }
    }
    let captured = |name| select(&records, json!({"name": name, "captured": true})).len();
    assert_eq!((captured("aclnnAdd"), captured("aclrtLaunchKernel")), (2, 1));
    assert_has(
        row(summary, "graphs", json!({})),
        json!({"graph": told["graph"], "captured_launches": 3, "replays": told["replays"]}),
    );
}

#[test]
fn also_brings_back_the_first_phase_and_the_launch_inside() {
    let trace =
        trace(&mut ascend("operators"), &["--also", "*GetWorkspaceSize,aclrtLaunchKernel*"]);
    assert_executions(&trace);
    let (summary, records) = (&trace.summary, trace.records());

    // The launch inside an operator is still a call, and the operator's child.
    for operator in calls_named(&records, "aclnnAdd") {
        let children = select(&records, json!({"parent_id": operator["correlation_id"]}));
        assert_eq!(children.len(), 1);
        assert_eq!(children[0]["name"], "aclrtLaunchKernelWithHostArgs");
        let plan = call_with_id(&records, &operator["prepared_by"]);
        assert_has(plan, json!({"name": "aclnnAddGetWorkspaceSize", "tid": operator["tid"]}));
    }

    // The workload passes each operator's place in the queue as its workspace size.
    let plans = calls_named(&records, "aclnnFusedRotaryGetWorkspaceSize");
    for operator in calls_named(&records, "aclnnFusedRotary") {
        let plan = plans[number(&operator["args"]["workspace_bytes"]) as usize];
        assert_eq!(operator["prepared_by"], plan["correlation_id"]);
        assert_ne!(operator["tid"], plan["tid"]);
    }

    for name in ["aclnnRelu", "aclnnReluGetWorkspaceSize"] {
        let failed = json!({"domain": "aclnn", "calls": 1, "errors": 1});
        assert_has(row(summary, "apis", json!({"name": name})), failed);
        assert_eq!(calls_named(&records, name)[0]["result"], 161001);
    }
    assert!(rows(summary, "apis", json!({"name": "aclnnInit"})).is_empty());
}

#[test]
fn each_of_a_thousand_operators_is_counted() {
    let trace = trace(&mut ascend("many_operators"), &[]);
    assert_complete(&trace.summary);
    let executed: BTreeMap<_, _> =
        (0..1000).map(|n| (format!("aclnnOp{n:03}"), 1 + n % 3)).collect();
    assert_eq!(launches(&trace.summary), json!(executed));
    assert_eq!(rows(&trace.summary, "apis", json!({"domain": "aclnn"})).len(), 1000);
}
