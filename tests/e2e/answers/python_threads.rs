//! The probes search only the 128 newest threads of an interpreter for the one that calls.

mod host {
    use std::process::Command;

    use npu_trace_tests::*;

    use crate::support::*;

    const SYNCS: u64 = 5;

    /// The main thread is the oldest, so it comes last in the interpreter's list.
    const SCRIPT: &str = r#"
import ctypes, os, sys, threading
runtime = ctypes.CDLL("libascendcl.so")
for _ in range(int(sys.argv[1])):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print("ready", flush=True)
os.read(0, 1)
for _ in range(int(sys.argv[2])):
    runtime.aclrtSynchronizeStream(None)
print("{}", flush=True)
"#;

    fn summary_with_idle_threads(count: u32) -> Value {
        let mut python = Command::new(installed("python/3.12").join("bin/python"));
        python.args(["-c", SCRIPT, &count.to_string(), &SYNCS.to_string()]);
        trace(python.env("LD_LIBRARY_PATH", standin("acl/split")), &[]).summary
    }

    #[test]
    fn the_last_thread_within_the_limit_has_its_callers() {
        let summary = summary_with_idle_threads(127);
        assert_complete(&summary);
        assert_fields(row(&summary, "waits", json!({"line": 9})), json!({"syncs": SYNCS}));
    }

    #[test]
    fn callers_beyond_the_limit_are_a_stated_gap() {
        let summary = summary_with_idle_threads(128);
        let coverage = &summary["coverage"];
        assert_fields(coverage, json!({"complete": false, "evictions": SYNCS}));
        assert!(coverage["notes"].to_string().contains("Python threads"), "{coverage}");
        assert_fields(api(&summary, "aclrtSynchronizeStream"), json!({"calls": SYNCS}));
    }
}
