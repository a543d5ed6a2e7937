//! All that MSPTI has a callback for, and the runtime calls that it has none for.

use npu_trace_tests::{Value, assert_has, json, npu_trace, only, row, rows, select, text, trace};

use crate::support::{ascend, assert_complete};

/// The functions that fire MSPTI's RUNTIME callbacks.
const RUNTIME: &str = "SetDevice ResetDevice CreateContext DestroyContext CreateStream \
    DestroyStream SynchronizeStream LaunchKernel LaunchKernelV2 LaunchKernelWithConfig \
    LaunchKernelWithHostArgs Malloc MallocWithCfg MallocForTaskScheduler MallocCached Free \
    MallocHost FreeHost MemFlush MemInvalidate Memcpy MemcpyAsync Memcpy2d Memcpy2dAsync Memset \
    MemsetAsync GetMemInfo ReserveMemAddress ReleaseMemAddress MallocPhysical FreePhysical \
    MemExportToShareableHandle MemImportFromShareableHandle MemSetPidToShareableHandle";
const HCCL: &str = "AllReduce Broadcast AllGather ReduceScatter Reduce AlltoAll AlltoAllV Barrier \
    Scatter Send Recv BatchSendRecv";

#[test]
fn every_mspti_callback_has_a_row_that_is_on_by_default() {
    let list: Value = text(npu_trace().args(["list", "--json"])).parse().unwrap();
    for (prefix, names, domain) in [("aclrt", RUNTIME, "acl"), ("Hccl", HCCL, "hccl")] {
        for name in names.split_whitespace() {
            let api = row(&list, "apis", json!({"name": format!("{prefix}{name}")}));
            assert_has(api, json!({"domain": domain, "hot": false}));
        }
    }
}

#[test]
fn batches_sharing_and_live_resources() {
    let trace = trace(&mut ascend("beyond_mspti"), &[]);
    let (summary, records) = (&trace.summary, trace.records());
    assert_complete(summary);

    assert_eq!(rows(summary, "copies", json!({})).len(), 2);
    for (direction, count, bytes) in [("host_to_device", 3, 321), ("device_to_host", 2, 4050)] {
        let copies = row(summary, "copies", json!({"direction": direction}));
        assert_has(copies, json!({"count": 4 * count, "bytes": 4 * bytes}));
    }
    let on_stream = json!({"type": "copy", "async": true, "stream": trace.answers[0]["stream"]});
    assert_eq!(select(&records, on_stream).len(), 10);

    // Registering memory allocates none, and importing it adds none to the device.
    only(&records, json!({"name": "aclrtHostRegister", "args": {"bytes": 4096}}));
    assert_eq!(rows(summary, "memory", json!({})).len(), 2);
    assert_has(row(summary, "memory", json!({"kind": "device"})), json!({"peak_bytes": 4096}));
    assert_has(
        row(summary, "memory", json!({"kind": "imported"})),
        json!({"allocations": 1, "frees": 1, "unknown_frees": 0, "peak_bytes": null}),
    );

    for (kind, created, destroyed) in [("stream", 5, 2), ("event", 7, 6), ("graph", 3, 1)] {
        assert_has(
            row(summary, "resources", json!({"kind": kind})),
            json!({"created": created, "destroyed": destroyed, "live": created - destroyed,
                "peak": created}),
        );
    }
}
