//! scripts/check-gpu, with a stand-in for PyTorch. Its purpose, a real GPU, is out of reach here.

use std::fs;
use std::path::Path;
use std::process::Command;

use npu_trace_tests::{Child, Value, installed, json, npu_trace, repository, row, rows};
use npu_trace_tests::{standin, tempdir};

use super::source;

/// Run by an interpreter that has no PyTorch of its own.
fn check_gpu(output: &Path) -> Command {
    let mut command = Command::new(repository().join("scripts/check-gpu"));
    command.arg("-o").arg(output).env("PYTHON", installed("nvidia/python/bin/python"));
    command.env_remove("PYTHONPATH").env_remove("CUDA_VISIBLE_DEVICES");
    command
}

fn with_torch(output: &Path) -> Command {
    let mut command = check_gpu(output);
    command.env("PYTHONPATH", source("workloads/nvidia_torch"));
    command.env("LD_LIBRARY_PATH", standin("nvidia/lib"));
    command
}

#[track_caller]
fn exits_with(code: i32, command: &mut Command) -> String {
    let (status, stdout, stderr) = Child::spawn(command).finish();
    assert_eq!(status.code(), Some(code), "{stdout}\n{stderr}");
    stdout + &stderr
}

fn read(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

#[test]
fn it_says_what_is_missing() {
    let folder = tempdir().unwrap();
    let (output, tracer) = (folder.path().join("results"), npu_trace());
    let message = exits_with(2, check_gpu(&output).arg(tracer.get_program()));
    assert!(message.contains("has no PyTorch") && message.contains("set PYTHON"), "{message}");
    let mut no_device = with_torch(&output);
    let message =
        exits_with(2, no_device.arg(tracer.get_program()).env("CUDA_VISIBLE_DEVICES", ""));
    assert!(message.contains("no CUDA device"), "{message}");
    assert!(!output.exists());
    let message = exits_with(2, with_torch(&output).arg(folder.path().join("absent")));
    assert!(message.contains("absent") && !message.contains("Traceback"), "{message}");
}

#[test]
fn it_passes_on_agreement_and_names_each_disagreement() {
    let folder = tempdir().unwrap();
    let file = |name| folder.path().join(name);
    let screen = exits_with(0, with_torch(folder.path()).arg(npu_trace().get_program()));
    assert!(screen.contains("slowdown") && file("profiled.npt").exists(), "{screen}");
    let results = read(&file("results.json"));
    row(&results, "checks", json!({"name": "launches", "traced": 20, "ok": true}));

    // The first step's events are a copy to the device, a kernel, and a copy back.
    let changes = [
        ("pytorch.json", "/traceEvents/0/args/bytes", json!(1), "bytes host_to_device"),
        ("pytorch.json", "/traceEvents/1/name", json!("other"), "kernel names that differ"),
        ("pytorch.json", "/traceEvents/1/dur", json!(9000.0), "device time (ns)"),
        ("profiled.json", "/kernels/0/launches", json!(21), "launches"),
        ("profiled.json", "/coverage/complete", json!(false), "complete coverage"),
        ("job.json", "/reserved_growth_bytes", json!(0), "device memory growth"),
    ];
    for (name, pointer, value, failure) in changes {
        let original = read(&file(name));
        let mut changed = original.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        fs::write(file(name), changed.to_string()).unwrap();
        exits_with(1, check_gpu(folder.path()).arg("--saved"));
        let results = read(&file("results.json"));
        let failed = rows(&results, "checks", json!({"ok": false}));
        assert_eq!(failed.iter().map(|check| &check["name"]).collect::<Vec<_>>(), [failure]);
        fs::write(file(name), original.to_string()).unwrap();
    }
}
