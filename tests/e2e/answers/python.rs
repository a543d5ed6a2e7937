//! Python callers, held to the interpreter's own account of each call.

use std::collections::BTreeMap;

use npu_trace_tests::*;

use crate::support::*;

const MOST_FRAMES: usize = 24;

/// The Python stacks of the outermost calls that have one, in the workloads' notation.
fn traced_calls(records: &[Value]) -> Vec<Value> {
    let mut calls = of_type(records, "call");
    calls.retain(|call| call["parent_id"].is_null() && call.get("python_stack").is_some());
    calls.sort_by_key(|call| number(&call["start_ns"]));
    calls.into_iter().map(thread_and_stack).collect()
}

fn thread_and_stack(call: &Value) -> Value {
    let place = |frame: &Value| json!([frame["file"], frame["line"], frame["function"]]);
    json!([call["tid"], table(call, "python_stack").into_iter().map(place).collect::<Value>()])
}

fn own_thread_and_stack(call: &Value) -> Value {
    let stack = call["stack"].as_array().unwrap();
    json!([call["tid"], stack[..stack.len().min(MOST_FRAMES)]])
}

/// The innermost frame of the workload's own script.
fn own_caller(own: &Value, call: &Value) -> Value {
    let stack = call["stack"].as_array().unwrap();
    let frame = stack.iter().find(|frame| frame[0] == own["script"]).unwrap();
    json!({"file": frame[0], "line": frame[1], "function": frame[2]})
}

#[track_caller]
fn assert_callers(trace: &Trace) {
    let (summary, own) = (&trace.summary, &trace.answers[0]);
    assert_complete(summary);
    let (traced, made) = (traced_calls(&trace.records()), table(own, "calls"));
    assert_eq!(traced.len(), made.len(), "calls with frames; {}", summary["coverage"]);
    for (traced, made) in traced.iter().zip(&made) {
        assert_eq!(*traced, own_thread_and_stack(made));
    }

    let mut waits = BTreeMap::<String, [u64; 3]>::new();
    for call in made {
        let caller = own_caller(own, call);
        if call["kind"] == "allocate" {
            let site = row(summary, "allocation_sites", json!({"live_bytes": call["bytes"]}));
            assert_fields(&site["python"], caller);
            continue;
        }
        let [syncs, copies, bytes] = waits.entry(caller.to_string()).or_default();
        *if call["kind"] == "sync" { syncs } else { copies } += 1;
        *bytes += number(&call["bytes"]);
    }
    assert_eq!(table(summary, "waits").len(), waits.len(), "{}", summary["waits"]);
    for (caller, [syncs, copies, bytes]) in waits {
        let calls = if syncs > 0 { syncs } else { copies };
        assert_fields(
            row(summary, "waits", caller.parse().unwrap()),
            json!({"calls": calls, "syncs": syncs, "blocking_copies": copies, "bytes_to_host": bytes}),
        );
    }
}

/// The virtual machines have no Python, so this one is laid out in C.
#[test]
fn smoke_frames_of_a_standin_interpreter() {
    let trace = trace(&mut answers("cpython"), &[]);
    assert_callers(&trace);
    let screen = screen(&trace.recording, &[]);
    line_with(&screen, &["WAITS BY CALLER"]);
    line_with(&screen, &["train.py:10 log_metrics"]);
}

mod host {
    use std::path::PathBuf;
    use std::process::Command;

    use super::*;

    fn home(version: &str) -> PathBuf {
        installed(&format!("python/{version}"))
    }

    fn python(version: &str) -> Command {
        Command::new(home(version).join("bin/python"))
    }

    fn with_libpython(version: &str) -> Command {
        let mut command = answers("embedded");
        command.arg(home(version).join(format!("lib/libpython{version}.so.1.0")));
        command.env("PYTHONHOME", home(version));
        command
    }

    fn script(mut python: Command, runtime: &str) -> Command {
        let libraries = standin(if runtime == "acl" { "acl/split" } else { "nvidia/lib" });
        python.arg(repository().join("tests/workloads/answers_frames.py")).arg(runtime);
        python.env("LD_LIBRARY_PATH", libraries);
        python
    }

    /// Attached late to the program, and from the start to an interpreter in a library.
    fn frames_of(version: &str) {
        assert_callers(&trace(&mut script(python(version), "acl"), &[]));
        assert_callers(&run(&script(with_libpython(version), "acl"), &[]));
    }

    #[test]
    fn cpython_3_10() {
        frames_of("3.10");
    }

    #[test]
    fn cpython_3_11() {
        frames_of("3.11");
    }

    #[test]
    fn cpython_3_12() {
        frames_of("3.12");
    }

    #[test]
    fn cpython_3_13() {
        frames_of("3.13");
    }

    #[test]
    fn a_forked_worker() {
        assert_callers(&run(script(python("3.11"), "acl").arg("fork"), &[]));
    }

    /// Debian's is stripped and not position-independent. The driver's calls must not count again.
    #[test]
    fn debians_python_over_cuda() {
        assert_callers(&trace(&mut script(Command::new("/usr/bin/python3"), "cuda"), &[]));
    }

    #[test]
    fn an_unknown_interpreter_is_reported_and_not_read() {
        let trace = trace(&mut script(python("3.9"), "acl"), &[]);
        let (summary, own) = (&trace.summary, &trace.answers[0]);
        let syncs = rows(own, "calls", json!({"kind": "sync"}));
        assert_eq!(api(summary, "aclrtSynchronizeStream")["calls"], syncs.len());
        assert_eq!(traced_calls(&trace.records()), Vec::<Value>::new());
        assert_eq!(summary["waits"], json!([]));
        let notes = table(&summary["coverage"], "notes");
        assert!(notes.iter().any(|note| string(note).contains("Python")), "{notes:?}");
        line_with(&screen(&trace.recording, &[]), &["Python"]);
    }

    #[test]
    fn slow_calls_have_their_python_stacks() {
        // Every sync sleeps for 200 us. The ring has room for a native stack from every call.
        let options = ["--slower-than", "100us", "--ring-size", "64M"];
        let trace = trace(&mut script(python("3.12"), "acl"), &options);
        let mut slow =
            rows(&trace.summary, "slow_calls", json!({"name": "aclrtSynchronizeStream"}));
        slow.sort_by_key(|call| number(&call["start_ns"]));
        let made = rows(&trace.answers[0], "calls", json!({"kind": "sync"}));
        assert_eq!(slow.len(), made.len());
        for (slow, made) in slow.into_iter().zip(made) {
            assert_eq!(thread_and_stack(slow), own_thread_and_stack(made));
        }
    }
}
