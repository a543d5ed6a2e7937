//! Huawei's real torch-npu, in each mode of its task queue.

mod host {
    use npu_trace_tests::{
        Value, assert_has, call_with_id, calls_named, json, number, row, rows, run, select,
        torch_npu,
    };

    use crate::support::{assert_complete, launches};

    /// `on_main_thread` says where the two phases of an operator run in this mode.
    fn matches_the_script(mode: &str, on_main_thread: [bool; 2]) {
        let mut job = torch_npu("torch_operators.py");
        let trace = run(job.env("TASK_QUEUE_ENABLE", mode), &["--also", "*GetWorkspaceSize"]);
        let (summary, records, told) = (&trace.summary, trace.records(), &trace.answers[0]);
        assert_complete(summary);

        assert_eq!(launches(summary), told["executed"]);
        for name in told["executed"].as_object().unwrap().keys() {
            for operator in calls_named(&records, name) {
                let plan = call_with_id(&records, &operator["prepared_by"]);
                assert_eq!(plan["name"], format!("{name}GetWorkspaceSize"));
                assert_eq!([plan, operator].map(|call| call["tid"] == call["pid"]), on_main_thread);
            }
        }

        let bytes = number(&told["all_reduces"]) * number(&told["tensor_bytes"]);
        assert_has(
            row(summary, "collectives", json!({})),
            json!({"name": "HcclAllReduce", "calls": told["all_reduces"], "bytes": bytes,
                "rank": 0, "ranks": 1, "sequence_from": "init", "last_sequence": told["all_reduces"]}),
        );

        let captured = select(&records, json!({"domain": "aclnn", "captured": true}));
        let captured: Vec<_> = captured.iter().map(|call| &call["name"]).collect();
        assert_eq!(json!(captured), told["captured"]);
        if captured.is_empty() {
            assert!(rows(summary, "graphs", json!({})).is_empty());
        } else {
            let graph = json!({"captured_launches": captured.len(), "replays": told["replays"]});
            assert_has(row(summary, "graphs", json!({})), graph);
        }

        assert_out_of_memory_is_only_an_error(summary, &records, told);
    }

    fn assert_out_of_memory_is_only_an_error(summary: &Value, records: &[Value], told: &Value) {
        // PyTorch tries once more after emptying its cache.
        let refused = select(records, json!({"error": "ACL_ERROR_RT_MEMORY_ALLOCATION"}));
        assert_eq!(refused.len(), 2);
        for call in refused {
            let args = json!({"bytes": told["refused_bytes"], "address": null});
            assert_has(call, json!({"name": "aclrtMallocAlign32", "result": 207001, "args": args}));
        }
        let memory = row(summary, "memory", json!({"kind": "device", "device": 1}));
        assert_eq!(memory["peak_bytes"], told["peak_bytes"]);
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn by_default_an_operator_is_one_call_with_no_single_step() {
        use npu_trace_tests::{Child, Tracer, has_been_stepped, npu_trace, text};

        let mut target = Child::ready(&mut torch_npu("torch_steps.py"));
        let listed = text(npu_trace().args(["list", "--json", "-p", &target.pid().to_string()]));
        let nested = json!({"name": "aclrtLaunchKernelWithHostArgs"});
        assert_has(
            row(&listed.parse().unwrap(), "apis", nested),
            json!({"returns": "elsewhere", "offset": null}),
        );

        let tracer = Tracer::attach(target.pid(), &[]);
        target.say("calls 5 1");
        target.stdout_line(|line| line.parse::<u64>().is_ok());
        assert!(!has_been_stepped(target.pid()));
        let summary = tracer.stop().summary;
        assert_complete(&summary);
        // Each step has eight layers.
        assert_eq!(launches(&summary), json!({"aclnnAdd": 40, "aclnnMatmul": 40, "aclnnRelu": 40}));
        assert_eq!(rows(&summary, "apis", json!({"domain": "aclnn"})).len(), 3);
    }

    #[test]
    fn without_a_task_queue() {
        matches_the_script("0", [true, true]);
    }

    #[test]
    fn with_operators_run_by_the_queue() {
        matches_the_script("1", [true, false]);
    }

    #[test]
    fn with_operators_planned_and_run_by_the_queue() {
        matches_the_script("2", [false, false]);
    }
}
