//! No recording is ever lost, and none holds a secret.

use std::fs;
use std::path::Path;

use npu_trace_tests::*;

use crate::support::*;

fn names_in(folder: &Path) -> Vec<String> {
    let mut names = Vec::from_iter(
        fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap()),
    );
    names.sort();
    names
}

fn record(target: &Child, output: &Path) -> Child {
    tracing(attach(target).arg("-o").arg(output))
}

fn stop(mut tracer: Child) {
    tracer.signal(libc::SIGINT);
    succeed(&mut tracer);
}

#[test]
fn the_previous_recording_is_kept_and_one_that_is_being_written_is_refused() {
    let (folder, target) = (tempdir().unwrap(), Child::ready(&mut classic("steps")));
    let [output, old] = ["job.npt", "job.npt.old"].map(|name| folder.path().join(name));
    let refusal = |command: &mut std::process::Command| {
        let (status, _, stderr) = Child::spawn(command).finish();
        assert!(!status.success(), "{stderr}");
        stderr
    };
    stop(record(&target, &output));
    let first = fs::read(&output).unwrap();

    let writer = record(&target, &output);
    assert!(
        refusal(attach(&target).arg("-o").arg(&output)).contains("another npu-trace is writing")
    );
    assert!(refusal(npu_trace().args(["run", "-o"]).arg(&output).arg("true")).contains("job.npt"));
    stop(writer);
    assert_eq!(fs::read(&old).unwrap(), first);
    assert_complete(&report(&output));
    assert_eq!(names_in(folder.path()), ["job.npt", "job.npt.old"]);

    fs::write(&old, "notes").unwrap();
    assert!(
        refusal(attach(&target).arg("-o").arg(&output)).contains("job.npt.old is not a recording")
    );
    assert_eq!(fs::read_to_string(old).unwrap(), "notes");
}

#[test]
fn the_name_of_a_recording_takes_pid_host_and_rank() {
    let (folder, host) =
        (tempdir().unwrap(), fs::read_to_string("/proc/sys/kernel/hostname").unwrap());
    let pattern = folder.path().join("%h-%r-%p-100%%-%x.npt");
    let target = Child::ready(classic("steps").env("RANK", "5"));
    stop(record(&target, &pattern));
    let mut run = npu_trace();
    run.env_clear().args(["run", "-o"]).arg(&pattern).args(["/bin/sh", "-c", "echo $$"]);
    let (status, _, stderr) = Child::spawn(&mut run).finish();
    assert!(status.code() == Some(2) && stderr.contains("no rank"), "{stderr}");
    let pid = text(run.env("PMI_RANK", "7"));
    let name = |rank, pid: &str| format!("{}-{rank}-{}-100%-%x.npt", host.trim(), pid.trim());
    assert_eq!(names_in(folder.path()), [name(5, &target.pid().to_string()), name(7, &pid)]);
}

#[test]
fn credentials_in_a_command_line_are_masked() {
    let secrets = [
        "--hf-token=SECRET1",
        "--password",
        "SECRET 2",
        "https://me:SECRET3@db.test/runs",
        "--steps",
        "9",
    ];
    let mut target = Child::ready(classic("steps").args(secrets));
    let (tracer, pid) = (Tracer::attach(target.pid(), &[]), target.pid().to_string());
    let listed = parsed(npu_trace().args(["ps", "--json", "-p", &pid]));
    succeed(&mut target);
    let trace = tracer.wait();
    for summary in [&listed, &trace.summary, &report(&trace.recording)] {
        let command = summary["processes"][0]["command"].as_str().unwrap();
        assert!(
            command
                .ends_with(" --hf-token=*** --password *** https://me:***@db.test/runs --steps 9"),
            "{command}"
        );
    }
}

#[test]
fn the_summary_says_what_tracing_cost() {
    let trace = trace(&mut classic("steps"), &[]);
    let (process, least_ns) =
        (&trace.summary["processes"][0], number(&trace.summary["meta"]["probe_cost"]["added_ns"]));
    let calls: u64 = STEPS_CALLS.iter().map(|(_, calls)| calls).sum();
    assert!(number(&process["added_ns"]) >= calls * least_ns / 8, "{process}");
    assert!(process["slowdown"].as_f64().unwrap() > 0.0, "{process}");
}
