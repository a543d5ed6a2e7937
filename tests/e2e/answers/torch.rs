//! Huawei's real torch-npu. It is slow to start, so one process answers both questions.

mod host {
    use npu_trace_tests::*;

    use crate::support::*;

    const SCRIPT: &str = include_str!("../../workloads/answers_torch.py");

    fn line_of(code: &str) -> usize {
        SCRIPT.lines().position(|line| line.contains(code)).unwrap() + 1
    }

    #[test]
    fn hidden_waits_and_a_leak_inside_the_pool() {
        let mut target = Child::ready(&mut torch_npu("answers_torch.py"));
        let mut next_part = |options: &[&str]| {
            let tracer = Tracer::attach(target.pid(), options);
            target.go();
            target.at_gate();
            tracer.stop()
        };
        let (training, leaking) = (next_part(&[]), next_part(&["--stacks"]));
        let (status, stdout, stderr) = target.finish();
        assert!(status.success(), "{stderr}");
        let own: Value = line_with(&stdout, &["growth"]).parse().unwrap();

        assert_the_waiting_lines_are_named(&training);
        assert_no_line_is_called_the_owner(&leaking, number(&own["growth"]));
    }

    fn assert_the_waiting_lines_are_named(trace: &Trace) {
        let (summary, screen) = (&trace.summary, screen(&trace.recording, &[]));
        assert_complete(summary);
        let file = repository().join("tests/workloads/answers_torch.py");
        // Formatting a tensor calls `.item()` from one of PyTorch's own frames.
        let waits = [
            ("log_metrics", "loss.item()", 200, 4),
            ("save_sample", "output.cpu()", 50, 1024),
            ("describe", "{loss:.3f}", 10, 4),
        ];
        assert_eq!(table(summary, "waits").len(), waits.len(), "{}", summary["waits"]);
        for (function, code, calls, bytes) in waits {
            let line = line_of(code);
            assert_fields(
                row(summary, "waits", json!({"function": function})),
                json!({"file": file, "line": line, "calls": calls, "syncs": calls,
                    "blocking_copies": calls, "bytes_to_host": calls * bytes}),
            );
            let place = format!("answers_torch.py:{line} {function}");
            line_with(&screen, &[&place, &format!(" {calls} ")]);
        }
    }

    fn assert_no_line_is_called_the_owner(trace: &Trace, growth: u64) {
        let summary = &trace.summary;
        assert!(growth >= 12 * 30 * MIB);
        let site = row(summary, "allocation_sites", json!({}));
        assert_fields(
            site,
            json!({"library": "libtorch_npu.so", "in_pool": true, "live_bytes": growth}),
        );
        // `remember` holds every tensor, and yet it is `forward` that makes the pool grow.
        let line = line_of("    torch.empty(");
        assert_fields(&site["python"], json!({"function": "forward", "line": line}));

        let place = format!("answers_torch.py:{line}");
        let memory = screen(&trace.recording, &["--memory"]);
        for part in [&place, "trigger, not owner", "snapshot"] {
            line_with(&memory, &[part]);
        }
        let default = screen(&trace.recording, &[]);
        for mention in memory.lines().chain(default.lines()).filter(|text| text.contains(&place)) {
            assert!(mention.contains("trigger"), "{mention}");
        }
    }
}
