//! Bad input gets one clear line with the remedy, and never a panic.

use std::process::Command;

use npu_trace_tests::*;

use crate::recording::{SAMPLE, sample_in};
use crate::support::*;

/// Above the highest limit that the kernel allows.
const NO_SUCH_PID: &str = "4194305";

#[track_caller]
fn assert_error(command: &mut Command, code: i32, mentions: &[&str]) {
    let (status, stdout, stderr) = Child::spawn(command).finish();
    assert_eq!((status.code(), &*stdout), (Some(code), ""), "{command:?}:\n{stderr}");
    assert_eq!(stderr.lines().count(), 1, "{command:?}:\n{stderr}");
    assert!(stderr.starts_with("npu-trace: error: "), "{stderr}");
    assert!(stderr.contains("; "), "no remedy in {stderr}");
    for text in mentions {
        assert!(stderr.contains(text), "no {text:?} in {stderr}");
    }
}

#[test]
fn what_cannot_be_traced_is_explained() {
    let mut target = Child::ready(&mut split("steps"));
    for command in ["attach", "list"] {
        assert_error(npu_trace().args([command, "-p", NO_SUCH_PID]), 1, &[NO_SUCH_PID]);
    }
    let nobody = Unprivileged::new();
    let pid = target.pid().to_string();
    assert_error(nobody.npu_trace().args(["attach", "-p", &pid]), 1, &["sudo"]);
    assert_error(nobody.npu_trace().args(["run", "--", "/bin/echo", "started"]), 1, &["sudo"]);
    assert_error(attach(&target).env("NPU_TRACE_WITHOUT", "uprobe_multi,tracefs"), 1, &["uprobe"]);
    assert_error(attach(&target).env("NPU_TRACE_ASSUME_KERNEL", "4.19.90"), 1, &["4.19", "5.10"]);

    let folder = tempdir().unwrap();
    let missing = folder.path().join("missing/file");
    assert_error(attach(&target).arg("-o").arg(&missing), 1, &["missing/file"]);
    assert_error(attach(&target).arg("-o").arg(folder.path()), 1, &[]);
    let echo = ["--", "echo", "started"];
    assert_error(npu_trace().args(["run", "-o"]).arg(&missing).args(echo), 1, &["missing/file"]);
    // The probes are live before the command is looked for.
    let (status, _, stderr) = Child::spawn(npu_trace().args(["run", "--"]).arg(&missing)).finish();
    let last = stderr.lines().last().unwrap();
    assert_eq!(status.code(), Some(127), "{stderr}");
    assert!(last.starts_with("npu-trace: error: ") && last.contains("missing/file"), "{stderr}");
    succeed(&mut target);
}

#[test]
fn wrong_usage_exits_with_2() {
    let target = Child::ready(&mut split("steps"));
    for option in ["--api", "--skip", "--domain"] {
        assert_error(attach(&target).args([option, "nonesuch"]), 2, &["nonesuch"]);
        assert_error(npu_trace().args(["list", option, "nonesuch"]), 2, &["nonesuch"]);
    }
    let bad_values = [
        ["--duration", "soon"],
        ["--duration", "99999999999999999999999s"],
        ["--ring-size", "1"],
        ["--ring-size", "2G"],
        ["--returns", "maybe"],
        ["-p", "me"],
    ];
    for [option, value] in bad_values {
        let output = attach(&target).args([option, value]).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{option} {value}: {output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(value), "{output:?}");
    }
    for arguments in
        [&["attach"][..], &["run"], &["report"], &["export", "x", "--format", "y"], &[]]
    {
        assert_eq!(npu_trace().args(arguments).output().unwrap().status.code(), Some(2));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_explained() {
    let folder = tempdir().unwrap();
    let mut newer = SAMPLE.to_vec();
    newer[8..12].copy_from_slice(&1000u32.to_le_bytes()); // The version follows the magic number.
    let files: [(&str, &[u8], &str); 3] = [
        ("empty", b"", "not a recording"),
        ("notes", b"These are notes, and longer than any header is.\n", "not a recording"),
        ("future", &newer, "newer"),
    ];
    for command in [&["report"][..], &["export", "--format", "jsonl"]] {
        for (name, contents, cause) in files {
            let path = folder.path().join(name);
            std::fs::write(&path, contents).unwrap();
            assert_error(npu_trace().args(command).arg(path), 1, &[name, cause]);
        }
        assert_error(npu_trace().args(command).arg(folder.path().join("absent")), 1, &["absent"]);
        assert_error(npu_trace().args(command).arg(folder.path()), 1, &[]);
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let folder = tempdir().unwrap();
    let sample = sample_in(&folder);
    let sample = sample.to_str().unwrap();
    let target = Child::ready(&mut split("steps"));
    let commands: [&[&str]; 6] = [
        &["list"],
        &["list", "--json"],
        &["report", sample],
        &["report", "--json", sample],
        &["export", "--format", "jsonl", sample],
        &["attach", "-d", "100ms", "-p", &target.pid().to_string()],
    ];
    for arguments in commands {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = npu_trace().args(arguments).stdout(writer).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        let quiet = stderr.lines().all(|line| line.starts_with("npu-trace: tracing"));
        assert!(output.status.success() && quiet, "{arguments:?}: {output:?}");
    }
}
