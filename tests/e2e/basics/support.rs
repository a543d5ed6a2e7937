//! The workloads of `standins/acl/workloads`, and what they are known to do.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use npu_trace_tests::*;

pub const MIB: u64 = 1 << 20;
pub const NOBODY: u32 = 65534;

/// A workload over `libascendcl.so` alone.
pub fn classic(name: &str) -> Command {
    workload(&format!("acl/{name}"), &["acl", "acl/classic"])
}

/// A workload over `libacl_rt.so` and its forwarders.
pub fn split(name: &str) -> Command {
    workload(&format!("acl/{name}"), &["acl", "acl/split"])
}

pub fn attach(target: &Child) -> Command {
    let mut command = npu_trace();
    command.args(["attach", "-p", &target.pid().to_string()]);
    command
}

/// Starts a tracer exactly as given, and waits until its probes are live.
#[track_caller]
pub fn tracing(command: &mut Command) -> Child {
    let mut tracer = Child::spawn(command);
    tracer.stderr_line(|line| line.starts_with("npu-trace: tracing"));
    tracer
}

/// Returns once every thread has stopped.
pub fn freeze(child: &Child) {
    child.signal(libc::SIGSTOP);
    wait_until("the process has stopped", || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", child.pid())).unwrap();
        threads.map(|thread| thread.unwrap().path().join("status")).all(|status| {
            std::fs::read_to_string(status).is_ok_and(|status| status.contains("State:\tT"))
        })
    });
}

/// Opens the gates, and gives stdout and stderr after a successful end.
#[track_caller]
pub fn succeed(child: &mut Child) -> (String, String) {
    let (status, stdout, stderr) = child.finish();
    assert!(status.success(), "ended with {status}:\n{stdout}\n{stderr}");
    (stdout, stderr)
}

#[track_caller]
pub fn parsed(command: &mut Command) -> Value {
    serde_json::from_str(&text(command)).unwrap()
}

/// A temporary folder that any user may write to.
pub fn public_folder() -> TempDir {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    set_permissions(folder.path(), Permissions::from_mode(0o777)).unwrap();
    folder
}

/// A copy of the binary that the user `nobody` can reach.
pub struct Unprivileged(TempDir);

impl Unprivileged {
    pub fn new() -> Self {
        let folder = public_folder();
        // Written from here, it could be open in another test's fork, and so too busy to run.
        text(
            Command::new("cp").arg(npu_trace().get_program()).arg(folder.path().join("npu-trace")),
        );
        Self(folder)
    }

    pub fn npu_trace(&self) -> Command {
        let mut command = Command::new(self.0.path().join("npu-trace"));
        command.env_clear().current_dir(self.0.path()).uid(NOBODY).gid(NOBODY);
        command
    }
}

#[track_caller]
pub fn assert_complete(summary: &Value) {
    let complete = json!({"complete": true, "lost_events": 0, "unpaired_calls": 0});
    assert_fields(&summary["coverage"], complete);
}

#[track_caller]
pub fn api<'a>(summary: &'a Value, name: &str) -> &'a Value {
    row(summary, "apis", json!({"name": name}))
}

/// The sorted names in the `apis` of a summary or a list.
pub fn names(summary: &Value) -> Vec<&str> {
    let apis = rows(summary, "apis", json!({}));
    let mut names: Vec<_> = apis.iter().map(|api| api["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

/// The calls that `steps.c` makes between its gates.
pub const STEPS_CALLS: [(&str, u64); 5] = [
    ("aclrtFree", 11),
    ("aclrtMalloc", 23),
    ("aclrtMemcpy", 10),
    ("aclrtMemcpyAsync", 10),
    ("aclrtSynchronizeStream", 10),
];

/// The figures of `steps.c`, attached to at its first gate.
#[track_caller]
pub fn assert_steps(summary: &Value) {
    assert_eq!(names(summary), STEPS_CALLS.map(|(name, _)| name));
    for (name, calls) in STEPS_CALLS {
        let errors = if name == "aclrtMalloc" { 3 } else { 0 };
        assert_fields(api(summary, name), json!({"calls": calls, "errors": errors}));
    }
    let error_counts = &api(summary, "aclrtMalloc")["error_counts"];
    assert_eq!(*error_counts, json!({"ACL_ERROR_RT_MEMORY_ALLOCATION": 3}));
    assert_fields(
        row(summary, "memory", json!({"kind": "device"})),
        json!({"live_bytes": 10 * MIB, "peak_bytes": 18 * MIB, "allocations": 20, "unknown_frees": 1}),
    );
    for (direction, bytes) in [("host_to_device", 40960), ("device_to_host", 40)] {
        let copies = row(summary, "copies", json!({"direction": direction}));
        assert_fields(copies, json!({"count": 10, "bytes": bytes}));
    }
    assert_complete(summary);
}

/// Holds a summary to the counts that `threads.c` printed.
#[track_caller]
pub fn assert_threads(summary: &Value, own: &Value) {
    assert_complete(summary);
    assert_eq!(names(summary), names(own));
    for name in names(own) {
        assert_fields(api(summary, name), api(own, name).clone());
    }
    for direction in ["host_to_device", "device_to_host"] {
        let copies = row(summary, "copies", json!({"direction": direction}));
        assert_eq!(copies["bytes"], own[direction], "{direction}");
    }
    for device in 0..2 {
        assert_fields(
            row(summary, "memory", json!({"kind": "device", "device": device})),
            json!({"live_bytes": own["live"][device], "unknown_frees": 0, "device_source": "seen"}),
        );
    }
}
