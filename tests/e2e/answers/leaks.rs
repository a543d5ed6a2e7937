//! A caching pool and a leaking library, neither with frame pointers.

use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

/// Traces `job.c` from copies of its files, which are gone when this returns.
fn trace_job(how: impl FnOnce(&mut Command) -> Trace) -> Trace {
    let folder = tempdir().unwrap();
    let files = ["answers/job", "answers/libleaky.so", "answers/libpool.so"].map(standin);
    // Written from here, a file could be open in another test's fork, and so too busy to run.
    let runtime = standin("acl/classic/libascendcl.so");
    text(Command::new("cp").args(files).arg(runtime).arg(folder.path()));
    how(Command::new(folder.path().join("job")).env("LD_LIBRARY_PATH", folder.path()))
}

#[track_caller]
fn assert_the_leak_is_first(summary: &Value, own: &Value) {
    assert_complete(summary);
    let leak = table(summary, "allocation_sites")[0];
    assert_fields(
        leak,
        json!({"library": "libleaky.so", "function": "make_workspace", "line": own["line"],
            "kind": "device", "python": null, "in_pool": false, "live_bytes": own["leaked"],
            "live_blocks": own["blocks"], "allocations": own["blocks"],
            "bytes_at_peak": own["leaked_at_peak"], "bytes_at_oom": own["leaked_at_oom"]}),
    );
    assert!(string(&leak["file"]).ends_with("leaky.c"), "{leak}");
    let stack = &leak["stack"];
    assert_eq!(functions(stack)[..4], ["make_workspace", "fused_attention", "train_step", "main"]);
    assert_fields(&stack[1], json!({"library": "libleaky.so", "line": own["caller_line"]}));
    assert_eq!(stack[2]["library"], "job");
}

#[test]
fn the_leak_is_first_after_its_files_are_gone() {
    let trace = trace_job(|job| trace(job, &["--stacks"]));
    let (summary, own) = (&report(&trace.recording), &trace.answers[0]);
    assert_eq!(summary["allocation_sites"], trace.summary["allocation_sites"]);
    assert_the_leak_is_first(summary, own);

    let sites = table(summary, "allocation_sites");
    let (leak, pool) = (sites[0], sites[1]);
    assert_fields(
        pool,
        json!({"library": "libpool.so", "in_pool": true, "file": null, "line": null,
            "live_bytes": own["pool"], "bytes_at_peak": own["pool"], "bytes_at_oom": own["pool"]}),
    );
    assert!(string(&pool["function"]).starts_with("pool::CachingAllocator::grow"), "{pool}");
    assert!(number(&pool["age_ns"]) > number(&leak["age_ns"]));
    assert!(leak["growth_bytes_per_second"].as_f64().unwrap() > 0.0, "{leak}");
    assert_fields(
        row(summary, "allocation_sites", json!({"function": "save_checkpoint"})),
        json!({"live_bytes": 0, "bytes_at_peak": own["checkpoint"], "bytes_at_oom": 0}),
    );
    assert_fields(
        row(summary, "allocation_sites", json!({"function": "fused_attention"})),
        json!({"live_bytes": 0, "allocations": 40, "bytes_at_peak": 0}),
    );
    let live_at_oom = number(&own["leaked_at_oom"]) + number(&own["pool"]);
    assert_fields(
        row(summary, "out_of_memory", json!({})),
        json!({"name": "aclrtMalloc", "requested_bytes": own["refused"], "live_bytes": live_at_oom}),
    );

    let records = trace.records();
    assert!(calls(&records, "aclrtMalloc").iter().all(|call| call.get("stack").is_some()));
    let syncs = calls(&records, "aclrtSynchronizeStream");
    assert!(syncs.len() == 40 && syncs.iter().all(|call| call.get("stack").is_none()));

    let screen = screen(&trace.recording, &["--memory"]);
    let place = format!("leaky.c:{}", own["line"]);
    assert!(!line_with(&screen, &["make_workspace", &place, "120 MiB"]).contains("trigger"));
    line_with(&screen, &["trigger, not owner"]);
    assert!(screen.find("make_workspace") < screen.find("trigger, not owner"), "{screen}");
}

mod host {
    use super::*;

    #[test]
    fn run_records_stacks_for_other_calls_too() {
        let trace = trace_job(|job| run(job, &["--stacks=aclrtSync*"]));
        assert_the_leak_is_first(&trace.summary, &trace.answers[0]);
        let records = trace.records();
        let syncs = calls(&records, "aclrtSynchronizeStream");
        assert_eq!(syncs.len(), 40);
        for sync in syncs {
            assert_eq!(functions(&sync["stack"])[..2], ["train_step", "main"]);
        }
        assert!(calls(&records, "aclrtFree").iter().all(|call| call.get("stack").is_none()));
    }

    #[test]
    fn without_stacks_the_library_is_named() {
        let trace = trace_job(|job| trace(job, &[]));
        let (sites, own) = (table(&trace.summary, "allocation_sites"), &trace.answers[0]);
        assert_fields(sites[0], json!({"library": "libleaky.so", "live_bytes": own["leaked"]}));
        assert_fields(sites[1], json!({"library": "libpool.so", "live_bytes": own["pool"]}));
        line_with(&screen(&trace.recording, &["--memory"]), &["libleaky.so", "120 MiB"]);
    }
}
