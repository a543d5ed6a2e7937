//! The ledger, the activity that calls cause, and the device that it is put down to.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null;

use npu_trace_tests::*;

use crate::support::*;

/// The figures follow from the sizes in `ledger.c`.
#[test]
fn smoke_memory_and_copies_add_up() {
    let trace = trace(&mut classic("ledger"), &[]);
    let summary = &trace.summary;
    let ledgers = [
        ("device", json!(0), json!(4000), json!(1000 + (5u64 << 30)), 3, 1),
        ("device", json!(1), json!(4 * MIB), json!(6 * MIB), 2, 2),
        ("host", json!(null), json!(500 + 8 * MIB), json!(500 + 8 * MIB), 3, 1),
        ("reserved", json!(1), json!(64 * MIB), json!(96 * MIB), 2, 1),
        ("imported", json!(1), json!(4 * MIB), json!(4 * MIB), 1, 0),
    ];
    assert_eq!(rows(summary, "memory", json!({})).len(), ledgers.len(), "{}", summary["memory"]);
    for (kind, device, live, peak, allocations, frees) in ledgers {
        let ledger = row(summary, "memory", json!({"kind": kind, "device": device}));
        assert_fields(ledger, json!({"live_bytes": live, "peak_bytes": peak, "unknown_frees": 0}));
        assert_fields(ledger, json!({"allocations": allocations, "frees": frees}));
    }
    let copies = [
        ("host_to_device", 1, 100),
        ("device_to_host", 1, 200),
        ("device_to_device", 2, 30 * 10 + 400),
        ("host_to_host", 1, 7),
    ];
    for (direction, count, bytes) in copies {
        let row = row(summary, "copies", json!({"direction": direction}));
        assert_fields(row, json!({"count": count, "bytes": bytes}));
    }
    assert_complete(summary);
    assert_eq!(report(&trace.recording), *summary, "live and recorded summaries differ");
    assert_ledger_records(&json!({"all": trace.records()}), &trace.answers[0]);
}

fn assert_ledger_records(records: &Value, own: &Value) {
    let one = |filter| row(records, "all", filter);
    let cause = |activity: &Value| {
        one(json!({"type": "call", "correlation_id": activity["correlation_id"]}))
    };

    let first = one(json!({"type": "memory", "operation": "allocate", "bytes": 1000}));
    assert_fields(first, json!({"address": own["first"], "kind": "device", "device": 0}));
    assert_fields(
        cause(first),
        json!({"name": "aclrtMalloc", "pid": own["pid"], "tid": own["pid"]}),
    );
    let free = one(json!({"type": "memory", "operation": "free", "bytes": 5u64 << 30}));
    assert_eq!(cause(free)["name"], "aclrtFree");

    let on_stream = json!({"async": true, "stream": own["stream"], "device": 0});
    let copy = one(json!({"type": "copy", "bytes": 300}));
    assert_fields(copy, on_stream.clone());
    assert_fields(copy, json!({"direction": "device_to_device", "device_start_ns": null}));
    assert_fields(cause(copy), json!({"name": "aclrtMemcpy2dAsync", "stream": own["stream"]}));
    assert_fields(
        one(json!({"type": "copy", "bytes": 100})),
        json!({"async": false, "stream": null}),
    );
    assert_fields(one(json!({"type": "memset", "bytes": 2500, "value": 34})), on_stream);
    assert_eq!(one(json!({"type": "memset", "bytes": 600, "value": 17}))["async"], false);
    assert_eq!(rows(records, "all", json!({"bytes": 1001})), [] as [&Value; 0], "failed calls");

    let outer = one(json!({"type": "call", "name": "aclrtLaunchHostFunc"}));
    let middle = one(json!({"type": "call", "name": "aclrtSynchronizeStream"}));
    let inner = cause(one(json!({"type": "copy", "bytes": 7})));
    assert_eq!(outer["parent_id"], Value::Null);
    for (parent, child) in [(outer, middle), (middle, inner)] {
        assert_eq!(child["parent_id"], parent["correlation_id"]);
        assert!(number(&parent["start_ns"]) <= number(&child["start_ns"]));
        assert!(number(&parent["end_ns"]) >= number(&child["end_ns"]));
    }
}

/// Starts the command with `/dev/davinci5` open, in a `/dev` of its own.
fn hold_a_device_file(command: &mut Command) {
    // SAFETY: between fork and exec this makes only system calls, on static strings.
    unsafe {
        command.pre_exec(|| {
            let (tmpfs, private) = (c"tmpfs".as_ptr(), libc::MS_REC | libc::MS_PRIVATE);
            let failed = libc::unshare(libc::CLONE_NEWNS) < 0
                || libc::mount(null(), c"/".as_ptr(), null(), private, null()) < 0
                || libc::mount(tmpfs, c"/dev".as_ptr(), tmpfs, 0, null()) < 0
                || libc::creat(c"/dev/davinci5".as_ptr(), 0o600) < 0;
            if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
        });
    }
}

#[test]
fn after_a_late_attach_the_device_is_inferred_or_unknown() {
    const VISIBLE: &str = "ASCEND_RT_VISIBLE_DEVICES";
    let mut jobs = [(); 4].map(|()| split("steps"));
    for job in &mut jobs {
        job.env_remove(VISIBLE).env_remove("LOCAL_RANK").env_remove("RANK");
    }
    hold_a_device_file(jobs[0].env(VISIBLE, "3,4,5").env("LOCAL_RANK", "0"));
    jobs[1].env(VISIBLE, "6").env("LOCAL_RANK", "3");
    jobs[2].env("LOCAL_RANK", "1").env("RANK", "9");
    let devices = [Some(2), Some(0), Some(1), None];

    let mut targets = jobs.each_mut().map(Child::ready);
    let pids = targets.each_ref().map(|target| target.pid().to_string()).join(",");
    let tracer = Tracer::start(npu_trace().args(["attach", "-p", &pids]));
    for target in &mut targets {
        succeed(target);
    }
    let summary = tracer.wait().summary;

    for (target, device) in targets.iter().zip(devices) {
        let ledger = row(&summary, "memory", json!({"pid": target.pid()}));
        assert_fields(
            ledger,
            json!({"device": device, "device_source": device.map(|_| "inferred")}),
        );
        assert_fields(ledger, json!({"live_bytes": 10 * MIB, "unknown_frees": 1}));
        assert_eq!(row(&summary, "processes", json!({"pid": target.pid()}))["attached_late"], true);
    }
    assert_eq!(row(&summary, "processes", json!({"pid": targets[2].pid()}))["rank"], 9);
    assert_complete(&summary);
}
