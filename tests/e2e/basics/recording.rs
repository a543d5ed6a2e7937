//! A recording is written as the trace goes, and can be read later, elsewhere, by anyone.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use npu_trace_tests::*;

use crate::support::*;

/// `steps.c`, recorded by `scripts/make-sample-recordings` in the first version of the format.
pub const SAMPLE: &[u8] = include_bytes!("../../recordings/v1/acl.npt");

pub fn sample_in(folder: &TempDir) -> PathBuf {
    let path = folder.path().join("v1.npt");
    std::fs::write(&path, SAMPLE).unwrap();
    path
}

#[test]
fn a_recording_can_be_read_while_it_is_written() {
    let mut target = Child::ready(&mut split("steps"));
    let tracer = Tracer::attach(target.pid(), &[]);
    target.go();
    target.at_gate();
    let made: u64 = STEPS_CALLS.iter().map(|(_, calls)| calls).sum();
    wait_until("the calls have been flushed", || {
        let mut export = npu_trace();
        let output = export.args(["export", "--format", "jsonl"]).arg(&tracer.recording).output();
        String::from_utf8(output.unwrap().stdout).unwrap().matches("\"call\"").count() as u64
            == made
    });

    let trace = tracer.stop();
    assert_steps(&trace.summary);
    assert_eq!(report(&trace.recording), trace.summary);
    let cost = &trace.summary["meta"]["probe_cost"];
    assert!((1..number(&cost["added_ns"])).contains(&number(&cost["in_latency_ns"])), "{cost}");
    assert_eq!(trace.recording.metadata().unwrap().mode() & 0o7777, 0o600);
    succeed(&mut target);
}

#[test]
fn a_recording_of_the_first_version_opens_without_privilege() {
    let folder = public_folder();
    let (sample, nobody) = (sample_in(&folder), Unprivileged::new());
    let summary = parsed(nobody.npu_trace().args(["report", "--json"]).arg(&sample));
    // It was traced from its start, so it has the three calls before the first gate as well.
    for (name, calls) in STEPS_CALLS {
        let earlier = u64::from(name == "aclrtMalloc");
        assert_eq!(api(&summary, name)["calls"], calls + earlier, "{name}");
    }
    assert_complete(&summary);
    assert_eq!(summary["schema"], 1);
    assert_fields(&summary["meta"], json!({"host": "example", "arch": "x86_64"}));
    row(&summary["processes"][0], "libraries", json!({"path": "/opt/example/libacl_rt.so"}));
    // Each sync sleeps for 2 ms, and a bucket is about 6% wide.
    assert!(number(&api(&summary, "aclrtSynchronizeStream")["min_ns"]) >= 1_860_000);

    let records = export(&sample);
    assert_eq!(["call", "copy"].map(|kind| of_type(&records, kind).len()), [67, 20]);
    let (file, export) = (folder.path().join("out.jsonl"), ["export", "--format", "jsonl"]);
    assert_eq!(text(nobody.npu_trace().args(export).arg(&sample).arg("-o").arg(&file)), "");
    assert_eq!(std::fs::read_to_string(file).unwrap(), text(npu_trace().args(export).arg(&sample)));
}
