//! Sampling as such. How well it keeps the budget and estimates is for `cargo xtask bench budget`.

use npu_trace_tests::*;

use crate::support::rank;

/// Waits until the recording, which is still being written, has windows with calls in them.
fn wait_for_estimate(tracer: &Tracer, api: &str) {
    wait_until("calls between windows have been estimated", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        let output =
            npu_trace().args(["report", "--json"]).arg(&tracer.recording).output().unwrap();
        let Ok(summary) = serde_json::from_slice(&output.stdout) else { return false };
        rows(&summary, "apis", json!({"name": api})).iter().any(|row| {
            row["sampled"]["estimated_calls"].as_u64() > Some(number(&row["calls"]) + 2000)
        })
    });
}

fn hot_then_cool(without: &str) {
    let mut target = Child::ready(&mut rank("gate malloc=2 hot gate sync copy=7"));
    let mut attach = npu_trace();
    attach.env("NPU_TRACE_WITHOUT", without).args(["attach", "--budget=2%", "--ring-size=64M"]);
    let mut tracer = Tracer::start(attach.args(["-p", &target.pid().to_string()]));
    target.go();
    wait_for_estimate(&tracer, "aclrtMemcpy");
    target.go();
    let made = number(&target.answer()["calls"]) + 7;
    tracer.child.stderr_line(|line| line.ends_with("tracing 1 function in full again"));
    assert!(target.finish().0.success());

    let trace = tracer.wait();
    let summary = &trace.summary;
    let copies = row(summary, "apis", json!({"name": "aclrtMemcpy"}));
    assert!(number(&copies["calls"]) < made, "{copies} of {made}");
    row(summary, "apis", json!({"name": "aclrtMalloc", "calls": 2, "sampled": null}));
    row(summary, "memory", json!({"live_bytes": 2 << 20}));
    assert_eq!(summary["in_flight"], json!([]));
    assert_eq!(summary["coverage"]["complete"], false);
    assert_eq!(summary["coverage"]["sampled_apis"], 1);
    assert!(number(&summary["processes"][0]["added_ns"]) > 0);
    assert_eq!(report(&trace.recording)["apis"], summary["apis"]);
    assert!(text(npu_trace().arg("report").arg(&trace.recording)).contains("aclrtMemcpy sampled"));
    let diff = || {
        let mut diff = npu_trace();
        diff.arg("diff").args([&trace.recording; 2]);
        diff
    };
    let compared: Value = text(diff().arg("--json")).parse().unwrap();
    let estimate = number(&copies["sampled"]["estimated_calls"]) as f64;
    row(&compared, "apis", json!({"calls": [estimate, estimate], "estimated": [true, true]}));
    assert!(text(&mut diff()).contains("aclrtMemcpy sampled"));

    let records = trace.records();
    let names = of_type(&records, "call").into_iter().rev().map(|call| &call["name"]);
    assert_eq!(names.take_while(|name| *name != "aclrtSynchronizeStream").count(), 7);
}

#[test]
fn a_hot_function_is_sampled_until_it_cools_and_the_rest_stays_exact() {
    hot_then_cool("");
}

mod host {
    use super::*;

    #[test]
    fn the_same_through_tracefs() {
        hot_then_cool("uprobe_multi");
    }

    #[test]
    fn sampled_allocations_leave_live_memory_unknown() {
        let mut target = Child::ready(&mut rank("gate malloc churn"));
        let tracer =
            Tracer::attach(target.pid(), &["--budget=1%", "--returns=safe", "--ring-size=64M"]);
        target.go();
        wait_for_estimate(&tracer, "aclrtMalloc");
        let summary = tracer.stop().summary;
        row(&summary, "memory", json!({"live_bytes": null, "peak_bytes": null}));
        assert!(target.finish().0.success());
    }

    #[test]
    fn a_quiet_process_is_traced_in_full() {
        let summary = run(&rank("malloc=3 copy=9"), &["--budget=1%"]).summary;
        row(&summary, "apis", json!({"name": "aclrtMemcpy", "calls": 9, "sampled": null}));
        assert_eq!(summary["coverage"]["complete"], true);
    }

    #[test]
    fn a_budget_is_a_percentage() {
        for budget in ["1", "0%", "101%", "NaN%"] {
            let output = npu_trace().args(["run", "--budget", budget, "true"]).output().unwrap();
            assert_eq!(output.status.code(), Some(2), "{budget}");
        }
    }
}
