//! Running the tracer as a user would.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::{Child, npu_trace};

/// What one trace left behind.
pub struct Trace {
    pub summary: Value,
    /// The JSON objects that the workload printed, where the harness read its stdout.
    pub answers: Vec<Value>,
    pub stderr: String,
    pub recording: PathBuf,
    _folder: TempDir,
}

impl Trace {
    pub fn records(&self) -> Vec<Value> {
        export(&self.recording)
    }
}

/// A running `attach -v --json -o FILE`.
pub struct Tracer {
    pub child: Child,
    pub recording: PathBuf,
    folder: TempDir,
}

impl Tracer {
    /// Returns once the probes are live.
    #[track_caller]
    pub fn attach(pid: u32, options: &[&str]) -> Self {
        Self::start(npu_trace().args(["attach", "-p", &pid.to_string()]).args(options))
    }

    /// The same for an `attach` command that the test has put together.
    #[track_caller]
    pub fn start(attach: &mut Command) -> Self {
        let folder = tempdir().unwrap();
        let recording = folder.path().join("trace.npt");
        let mut child = Child::spawn(attach.args(["-v", "--json", "-o"]).arg(&recording));
        child.stderr_line(|line| line.starts_with("npu-trace: tracing"));
        Self { child, recording, folder }
    }

    /// Waits until a library that appeared after the attach has been probed.
    #[track_caller]
    pub fn wait_for_probes(&mut self, pid: u32, library: &str) {
        let prefix = format!("npu-trace: pid {pid}: probing");
        self.child.stderr_line(|line| line.starts_with(&prefix) && line.contains(library));
    }

    /// Presses Ctrl-C.
    #[track_caller]
    pub fn stop(self) -> Trace {
        self.child.signal(libc::SIGINT);
        self.wait()
    }

    /// Waits for the tracer to end by itself.
    #[track_caller]
    pub fn wait(mut self) -> Trace {
        let (status, stdout, stderr) = self.child.finish();
        assert!(status.success(), "the tracer ended with {status}:\n{stderr}");
        let summary = serde_json::from_str(&stdout).unwrap();
        Trace { summary, answers: vec![], stderr, recording: self.recording, _folder: self.folder }
    }
}

pub(crate) fn objects(stdout: &str) -> Vec<Value> {
    let lines = stdout.lines().filter(|line| line.starts_with('{'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Attaches to a workload at its first gate, and traces it to its successful end.
#[track_caller]
pub fn trace(workload: &mut Command, options: &[&str]) -> Trace {
    let mut target = Child::ready(workload);
    let tracer = Tracer::attach(target.pid(), options);
    let (status, stdout, stderr) = target.finish();
    assert!(status.success(), "the workload ended with {status}:\n{stdout}\n{stderr}");
    Trace { answers: objects(&stdout), ..tracer.wait() }
}

/// Traces a workload with `run`, all gates open, to its successful end.
#[track_caller]
pub fn run(workload: &Command, options: &[&str]) -> Trace {
    let folder = tempdir().unwrap();
    let recording = folder.path().join("trace.npt");
    let mut command = npu_trace();
    command.args(["run", "-o"]).arg(&recording).args(options).arg("--");
    command.arg(workload.get_program()).args(workload.get_args());
    for (name, value) in workload.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let (status, stdout, stderr) = Child::spawn(&mut command).finish();
    assert!(status.success(), "`run` ended with {status}:\n{stdout}\n{stderr}");
    let (summary, answers) = (report(&recording), objects(&stdout));
    Trace { summary, answers, stderr, recording, _folder: folder }
}

/// The stdout of a command that must succeed.
#[track_caller]
pub fn text(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} ended with {}:\n{stderr}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn report(recording: &Path) -> Value {
    serde_json::from_str(&text(npu_trace().args(["report", "--json"]).arg(recording))).unwrap()
}

#[track_caller]
pub fn export(recording: &Path) -> Vec<Value> {
    objects(&text(npu_trace().args(["export", "--format", "jsonl"]).arg(recording)))
}
