//! Setting up workloads, and stepping them along.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use npu_trace_tests::*;

/// A folder that anyone may enter, with copies of the stand-ins that no other test probes.
///
/// `first.so` and `second.so` are the runtime; `shifted.so` is the runtime in another layout.
pub struct Scene(TempDir);

impl Scene {
    pub fn new() -> Self {
        let scene = Self(tempdir().unwrap());
        set_permissions(scene.0.path(), Permissions::from_mode(0o755)).unwrap();
        scene.add("runtime", "first.so");
        scene.add("runtime", "second.so");
        scene.add("shifted", "shifted.so");
        scene
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Copies a stand-in library here.
    pub fn add(&self, library: &str, name: &str) {
        std::fs::copy(standin(&format!("safety/lib{library}.so")), self.path(name)).unwrap();
    }

    /// Copies a program here, for users who cannot reach the original.
    pub fn add_program(&self, program: impl AsRef<Path>, name: &str) -> PathBuf {
        // If we wrote it ourselves, another test's fork could hold it open and make exec fail.
        text(Command::new("cp").arg(program.as_ref()).arg(self.path(name)));
        set_permissions(self.path(name), Permissions::from_mode(0o755)).unwrap();
        self.path(name)
    }

    /// The workload that performs `script` in this folder. See `standins/safety/actor.c`.
    pub fn actor(&self, script: &str) -> Command {
        let mut command = Command::new(standin("safety/actor"));
        command.arg("cd").arg(self.0.path()).args(script.split_whitespace());
        command
    }

    /// The actor, standing at its first gate.
    #[track_caller]
    pub fn start(&self, script: &str) -> Child {
        Child::ready(&mut self.actor(script))
    }

    /// The same for a script that goes on in a child, whose PID comes second.
    #[track_caller]
    pub fn start_with_child(&self, script: &str) -> (Child, u32) {
        let mut parent = Child::spawn(&mut self.actor(script));
        let child = id(&parent.answer()["child"]);
        parent.at_gate();
        (parent, child)
    }

    /// The tracer, started by an actor that has performed `script`.
    pub fn npu_trace_after(&self, script: &str) -> Command {
        let mut command = self.actor(script);
        command.arg("become").arg(npu_trace().get_program());
        command.env_remove("SUDO_UID").env_remove("SUDO_GID").env_remove("SUDO_USER");
        command
    }
}

/// A workload that is linked against the runtime.
pub fn linked(name: &str) -> Command {
    workload(&format!("safety/{name}"), &["safety"])
}

#[track_caller]
pub fn id(value: &Value) -> u32 {
    number(value).try_into().unwrap()
}

/// Lets a workload run to its next gate.
#[track_caller]
pub fn advance(workload: &mut Child) {
    workload.go();
    workload.at_gate();
}

/// Lets a workload run to its next gate, and gives a number that it prints on the way.
#[track_caller]
pub fn advance_for(workload: &mut Child, key: &str) -> u32 {
    workload.go();
    let prefix = format!("{{\"{key}\"");
    let line = workload.stdout_line(|line| line.starts_with(&prefix));
    workload.at_gate();
    id(&objects(&line)[0][key])
}

/// Lets a workload run to its successful end, and gives all that it has answered.
#[track_caller]
pub fn finish(workload: &mut Child) -> Vec<Value> {
    let (status, stdout, stderr) = workload.finish();
    assert!(status.success(), "the workload ended with {status}:\n{stdout}\n{stderr}");
    objects(&stdout)
}

pub fn objects(output: &str) -> Vec<Value> {
    let lines = output.lines().filter(|line| line.starts_with('{'));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Kills a process outright.
pub fn kill(child: &mut Child) {
    child.signal(libc::SIGKILL);
    child.wait();
}
