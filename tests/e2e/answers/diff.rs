//! `diff`, on one job before and after a new runtime and two more syncs a step.

mod host {
    use std::process::Command;

    use npu_trace_tests::*;

    use crate::support::*;

    const NEWER_BUILD: &str = "0123456789ab";

    fn diff(a: &Trace, b: &Trace, options: &[&str]) -> Command {
        let mut command = npu_trace();
        command.arg("diff").arg(&a.recording).arg(&b.recording).args(options);
        command
    }

    fn parsed(mut diff: Command) -> Value {
        text(diff.arg("--json")).parse().unwrap()
    }

    #[test]
    fn shows_libraries_and_then_ranks_the_changes() {
        let a = trace(&mut habit("before", 1), &[]);
        let b = trace(habit("after", 1).env("LD_LIBRARY_PATH", standin("answers/newer")), &[]);

        let whole = parsed(diff(&a, &b, &[]));
        let library = row(&whole, "libraries", json!({}));
        assert_eq!(library["name"], "libascendcl.so");
        assert!(string(&library["after"]).starts_with(NEWER_BUILD), "{library}");
        assert!(!string(&library["before"]).starts_with(NEWER_BUILD), "{library}");
        assert_eq!(whole["per"], Value::Null);

        let per_step = parsed(diff(&a, &b, &["--per", "aclrtMemcpyAsync"]));
        assert_eq!(per_step["per"], "aclrtMemcpyAsync");
        for (name, calls, calls_a_step) in [
            ("aclrtSynchronizeStream", [10.0, 60.0], [1.0, 3.0]),
            ("aclrtMemcpyAsync", [10.0, 20.0], [1.0, 1.0]),
            ("aclrtMemcpy", [0.0, 10.0], [0.0, 0.5]),
            ("aclrtMemset", [10.0, 0.0], [1.0, 0.0]),
        ] {
            assert_eq!(api(&whole, name)["calls"], json!(calls));
            assert_eq!(api(&per_step, name)["calls"], json!(calls_a_step));
        }

        let sync = "aclrtSynchronizeStream";
        for (side, (trace, steps)) in [(&a, 10.0), (&b, 20.0)].into_iter().enumerate() {
            let own = api(&trace.summary, sync);
            for figure in ["total_ns", "p50_ns", "p99_ns"] {
                assert_eq!(api(&whole, sync)[figure][side].as_f64(), own[figure].as_f64());
            }
            let total = api(&per_step, sync)["total_ns"][side].as_f64().unwrap() * steps;
            assert!((total - own["total_ns"].as_f64().unwrap()).abs() < 1.0);
        }
        for changes in [&whole, &per_step] {
            let total = |api: &Value, side: usize| api["total_ns"][side].as_f64().unwrap();
            let change = |api: &&Value| -(total(api, 1) - total(api, 0)).abs();
            assert!(table(changes, "apis").iter().map(change).is_sorted(), "{changes}");
        }

        let screen = text(&mut diff(&a, &b, &[]));
        let (above, _) = screen.split_once("aclrt").unwrap();
        line_with(above, &["libascendcl.so", &NEWER_BUILD[..8]]);

        assert_eq!(parsed(diff(&a, &a, &[]))["libraries"], json!([]));
        let refusal = diff(&a, &b, &["--per", "aclrtMemset"]).output().unwrap();
        assert_eq!(refusal.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&refusal.stderr).contains("aclrtMemset"));
    }
}
