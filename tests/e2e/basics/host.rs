//! Checks against other people's software, and at a scale too large for emulation.

use std::collections::BTreeMap;
use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

/// Gives the summary of `torch_memory.py`, having held it to PyTorch's own figures.
fn trace_torch(allocator: &str) -> Value {
    let mut job = torch_npu("torch_memory.py");
    let mut target = Child::ready(job.env("PYTORCH_NPU_ALLOC_CONF", allocator));
    let tracer = Tracer::attach(target.pid(), &[]);
    target.go();
    let own = target.answer();
    target.at_gate();
    let summary = tracer.stop().summary;
    succeed(&mut target);

    assert!(number(&own["reserved"]) > 0);
    let ledger = row(&summary, "memory", json!({"kind": "device"}));
    assert_fields(
        ledger,
        json!({"live_bytes": own["reserved"], "peak_bytes": own["peak_reserved"]}),
    );
    assert_fields(ledger, json!({"device": 1, "unknown_frees": 0}));
    for direction in ["host_to_device", "device_to_host"] {
        let copies = row(&summary, "copies", json!({"direction": direction}));
        assert_fields(copies, json!({"count": 1, "bytes": own["copied"]}));
    }
    // The job loads its operator library late, which is a blind interval of no concern here.
    assert_fields(&summary["coverage"], json!({"lost_events": 0, "refused_sites": 0}));
    summary
}

#[test]
fn live_bytes_equal_what_torch_npu_has_reserved() {
    let summary = trace_torch("expandable_segments:False");
    let errors = &api(&summary, "aclrtMallocAlign32")["error_counts"];
    assert!(number(&errors["ACL_ERROR_RT_MEMORY_ALLOCATION"]) >= 1, "{errors}");
}

#[test]
fn live_bytes_equal_what_torch_npu_has_reserved_in_expandable_segments() {
    let summary = trace_torch("expandable_segments:True");
    assert!(number(&api(&summary, "aclrtMallocPhysical")["calls"]) > 0);
    let address_space = row(&summary, "memory", json!({"kind": "reserved"}));
    assert!(number(&address_space["live_bytes"]) > 16 << 30, "{address_space}");
}

/// Counts the calls of every process that uses the library, since bpftrace 0.17 ignores `-p` here.
fn bpftrace(library: &std::path::Path, functions: &[&str]) -> Child {
    let probes = functions.iter().map(|name| format!("uprobe:{}:{name}", library.display()));
    // A key for each thread, because `count()` is not atomic. Output starts once all is attached.
    let program = format!(
        "{} {{ @calls[probe, tid] = count(); }} interval:ms:200 {{ printf(\"ready\\n\"); }}",
        probes.collect::<Vec<_>>().join(",")
    );
    let script = "mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing
                  exec bpftrace -B line -e \"$0\"";
    let mut command = Command::new("unshare");
    Child::ready(command.args(["-m", "sh", "-c", script, &program]).env("BPFTRACE_STRLEN", "96"))
}

/// Adds up lines such as `@calls[uprobe:/path:aclrtFree, 4711]: 12500`.
fn bpftrace_counts(output: &str) -> BTreeMap<&str, u64> {
    let mut counts = BTreeMap::new();
    for line in output.lines().filter(|line| line.starts_with("@calls[")) {
        let (probe, rest) = line.split_once(',').unwrap();
        let count: u64 = rest.rsplit(' ').next().unwrap().parse().unwrap();
        *counts.entry(probe.rsplit(':').next().unwrap()).or_default() += count;
    }
    counts
}

#[test]
fn a_million_calls_equal_the_workloads_count_and_bpftraces() {
    let folder = public_folder();
    let library = folder.path().join("libascendcl.so");
    std::fs::copy(standin("acl/classic/libascendcl.so"), &library).unwrap();
    let functions = [
        "aclrtFree",
        "aclrtMalloc",
        "aclrtMemcpy",
        "aclrtMemcpyAsync",
        "aclrtMemset",
        "aclrtSetDevice",
        "aclrtSynchronizeDevice",
        "aclrtSynchronizeStream",
    ];
    let mut peer = bpftrace(&library, &functions);
    let mut job = classic("threads");
    let trace =
        trace(job.arg("12500").env("LD_LIBRARY_PATH", folder.path()), &["--ring-size", "256M"]);
    assert_threads(&trace.summary, &trace.answers[0]);

    peer.signal(libc::SIGINT);
    let (output, _) = succeed(&mut peer);
    let ours = functions.map(|name| (name, number(&api(&trace.summary, name)["calls"])));
    assert_eq!(bpftrace_counts(&output), BTreeMap::from(ours));
    assert!(ours.iter().map(|(_, calls)| calls).sum::<u64>() >= 1_000_000);
}

fn heap_kib(pid: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn memory_does_not_grow_with_the_length_of_a_trace() {
    // A burst is 4,000 calls, so whatever the tracer buffers of one is small beside the limit.
    let mut target = Child::ready(classic("threads").args(["50", "100"]));
    let folder = tempdir().unwrap();
    let mut command = attach(&target);
    let mut tracer = tracing(command.args(["--print", "-o"]).arg(folder.path().join("trace.npt")));
    let mut heap_after = |bursts| {
        for _ in 0..bursts {
            target.go();
            tracer.stdout_line(|line| line.contains("aclrtSynchronizeDevice("));
        }
        heap_kib(tracer.pid())
    };
    let (early, late) = (heap_after(20), heap_after(80));
    // Keeping 32 bytes of each call would take 10 MB.
    assert!(late < early + 8 * 1024, "the heap grew from {early} KiB to {late} KiB");
}
