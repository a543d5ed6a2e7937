//! Descendants, threads and libraries that appear later, and what `run` leaves to its command.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

#[test]
fn smoke_run_sees_the_first_call_after_a_dlopen_in_a_grandchild() {
    let trace = run(&split("family"), &[]);
    assert_eq!(trace.answers.len(), 2);
    for grandchild in &trace.answers {
        let pid = &grandchild["pid"];
        for (name, calls) in [("aclrtSetDevice", 1), ("aclrtSynchronizeDevice", 25)] {
            assert_eq!(
                row(&trace.summary, "apis", json!({"pid": pid, "name": name}))["calls"],
                calls
            );
        }
        assert_eq!(row(&trace.summary, "processes", json!({"pid": pid}))["attached_late"], false);
    }
    assert_complete(&trace.summary);
    assert!(trace.stderr.contains("aclrtSynchronizeDevice"), "no summary in {}", trace.stderr);
}

/// Without a hold, the call in the library's constructor may or may not be seen.
fn assert_followed_with_blind_intervals(summary: &Value, pids: [u32; 2]) {
    for pid in pids {
        let syncs = row(summary, "apis", json!({"pid": pid, "name": "aclrtSynchronizeDevice"}));
        assert_eq!(syncs["calls"], 25);
    }
    let coverage = &summary["coverage"];
    assert_fields(coverage, json!({"complete": false, "lost_events": 0}));
    assert!(number(&coverage["blind_intervals"]) >= 1, "{coverage}");
    assert!(coverage["notes"].to_string().contains("libascendcl.so"), "{coverage}");
}

#[test]
fn attach_follows_later_descendants_and_states_its_blind_intervals() {
    let mut target = Child::ready(&mut classic("family"));
    let mut tracer = Tracer::attach(target.pid(), &[]);
    let pids = [(); 2].map(|()| {
        target.go();
        let pid = number(&target.answer()["pid"]) as u32;
        target.at_gate();
        tracer.wait_for_probes(pid, "libascendcl.so");
        pid
    });
    succeed(&mut target);
    assert_followed_with_blind_intervals(&tracer.wait().summary, pids);
}

#[test]
fn a_library_that_was_loaded_just_before_the_end_is_a_blind_interval_too() {
    let mut target = Child::ready(&mut classic("family"));
    let tracer = Tracer::attach(target.pid(), &[]);
    freeze(&tracer.child);
    target.go();
    target.at_gate();
    tracer.child.signal(libc::SIGINT);
    tracer.child.signal(libc::SIGCONT);
    let summary = tracer.wait().summary;
    assert_eq!(summary["coverage"]["complete"], false, "a call was missed: {summary}");
}

fn run_command(options: &[&str], workload: &Command) -> Command {
    let mut command = npu_trace();
    command.arg("run").args(options).arg("--").arg(workload.get_program());
    command.envs(workload.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

#[track_caller]
fn json_summary(stderr: &str) -> Value {
    let Some(line) = stderr.lines().find(|line| line.starts_with('{')) else { panic!("{stderr}") };
    serde_json::from_str(line).unwrap()
}

#[test]
fn no_hold_leaves_the_command_free_for_a_debugger() {
    let options = ["--no-hold", "-v", "--json"];
    let mut tracer = tracing(&mut run_command(&options, &classic("family")));
    tracer.at_gate();
    let pids = [(); 2].map(|()| {
        tracer.go();
        let pid = number(&tracer.answer()["pid"]) as u32;
        tracer.at_gate();
        let probing = format!("npu-trace: pid {pid}: probing");
        tracer.stderr_line(|line| line.starts_with(&probing) && line.contains("libascendcl.so"));
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        assert!(status.contains("TracerPid:\t0\n"), "{status}");
        pid
    });
    assert_followed_with_blind_intervals(&json_summary(&succeed(&mut tracer).1), pids);
}

#[test]
fn children_are_traced_unless_no_children_is_given() {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "\"$0\"; exit"]).arg(standin("acl/steps"));
    shell.env("LD_LIBRARY_PATH", standin("acl/split"));
    let mut target = Child::ready(&mut shell);
    let (with, without) = (&[], &["--no-children"]);
    let (with, without) =
        (Tracer::attach(target.pid(), with), Tracer::attach(target.pid(), without));
    succeed(&mut target);
    let (with, without) = (with.wait().summary, without.wait().summary);
    assert_steps(&with);
    assert_ne!(with["apis"][0]["pid"], target.pid());
    assert_eq!(without["apis"], json!([]));

    assert_eq!(run(&split("family"), &["--no-children"]).summary["apis"], json!([]));
}

#[test]
fn run_leaves_the_command_its_input_output_and_exit_status() {
    let shell = |script| {
        let mut command = run_command(&[], &Command::new("/bin/sh"));
        Child::spawn(command.args(["-c", script]))
    };
    let mut talker = shell("read line && echo \"got [$line]\"; echo own >&2; exit 42");
    talker.go();
    let (status, stdout, stderr) = talker.finish();
    assert_eq!((status.code(), &*stdout), (Some(42), "got []\n"), "{stderr}");
    assert!(stderr.lines().any(|line| line == "own"), "{stderr}");

    // A signal for the tracer is one for the command, and the command's fate is the tracer's.
    let mut waiter = shell("echo ready; read line");
    waiter.at_gate();
    waiter.signal(libc::SIGTERM);
    assert_eq!(waiter.wait().signal(), Some(libc::SIGTERM));
}

#[test]
fn the_command_goes_on_after_the_duration() {
    let mut tracer = Child::ready(&mut run_command(&["-d", "100ms", "--json"], &split("family")));
    let summary = json_summary(&tracer.stderr_line(|line| line.starts_with('{')));
    assert_eq!(summary["apis"], json!([]));
    let (stdout, _) = succeed(&mut tracer);
    assert_eq!(stdout.matches("pid").count(), 2, "both grandchildren must finish: {stdout}");
}

#[test]
fn under_sudo_the_command_and_the_recording_are_the_invoking_users() {
    let folder = public_folder();
    let recording = folder.path().join("trace.npt");
    let mut command = npu_trace();
    command.env("SUDO_USER", "nobody").current_dir(folder.path());
    command.env("SUDO_UID", NOBODY.to_string()).env("SUDO_GID", NOBODY.to_string());
    let status = text(command.args(["run", "-o", "trace.npt", "--", "cat", "/proc/self/status"]));

    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
    assert_eq!(field("Uid:"), "65534\t65534\t65534\t65534");
    assert_eq!(field("Gid:"), "65534\t65534\t65534\t65534");
    assert!(field("Groups:").split(' ').all(|group| group != "0"), "{status}");
    assert_eq!(field("CapEff:"), "0000000000000000");
    let file = recording.metadata().unwrap();
    assert_eq!((file.uid(), file.gid(), file.mode() & 0o7777), (NOBODY, NOBODY, 0o600));
}
