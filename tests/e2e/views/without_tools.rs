//! What needs neither a terminal nor a browser.

use std::fs;
use std::process::Command;

use npu_trace_tests::*;

use crate::support::{rank, steps};

#[track_caller]
fn assert_refused(command: &mut Command, code: i32, words: &str) {
    let (status, stdout, stderr) = Child::spawn(command).finish();
    assert_eq!((status.code(), stdout.as_str()), (Some(code), ""), "{stderr}");
    assert!(stderr.contains(words), "{stderr}");
}

fn top(target: &Child) -> Command {
    let mut command = npu_trace();
    command.args(["top", "-p", &target.pid().to_string()]);
    command
}

#[test]
fn top_says_what_is_wrong_and_what_to_do() {
    let target = Child::ready(&mut rank("gate"));
    assert_refused(&mut top(&target), 1, "needs a terminal");
    assert_refused(&mut top(&target), 1, "top --json");
    assert_refused(top(&target).args(["--interval", "1ms"]), 2, "100ms or more");
    assert_refused(top(&target).args(["--budget", "1"]), 2, "such as 1%");
    assert_refused(top(&target).args(["--cgroup", "/no/such"]), 1, "is not a cgroup");
}

#[test]
fn top_prints_json_at_each_update_and_at_the_end() {
    let mut target = Child::ready(&mut rank("gate malloc=3 copy=5 gate malloc=4"));
    let options = ["--json", "-i", "100ms", "--budget", "100%", "--skip", "aclrtMemcpy"];
    let mut top = Child::spawn(top(&target).args(options));
    top.stderr_line(|line| line.starts_with("npu-trace: tracing"));
    target.go();
    wait_until("three calls are reported", || top.answer()["apis"][0]["calls"] == 3);
    assert!(target.finish().0.success());

    let (status, stdout, stderr) = top.finish();
    assert!(status.success(), "{stderr}");
    let last: Value = serde_json::from_str(stdout.lines().last().unwrap()).unwrap();
    assert_eq!(row(&last, "apis", json!({}))["calls"], 7);
    row(&last, "memory", json!({"live_bytes": 7 << 20}));
}

#[test]
fn top_stops_after_its_duration() {
    let target = Child::ready(&mut rank("gate"));
    let lines = text(top(&target).args(["--json", "-d", "100ms"]));
    let last: Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
    row(&last, "processes", json!({"pid": target.pid()}));
}

#[test]
fn a_page_never_replaces_a_recording_and_a_failure_keeps_the_old_page() {
    let trace = trace(&mut steps(), &[]);
    let folder = trace.recording.parent().unwrap();
    let html = |arguments: &[&str]| {
        let mut command = npu_trace();
        command.current_dir(folder).args(["report", "--html"]).args(arguments);
        command
    };
    let recorded = fs::read(&trace.recording).unwrap();
    fs::write(folder.join("other.npt"), &recorded).unwrap();
    fs::write(folder.join("old.html"), "old").unwrap();

    assert_refused(&mut html(&["trace.npt", "trace.npt"]), 2, "is a recording");
    assert_refused(&mut html(&["trace.npt", "other.npt"]), 2, "is a recording");
    assert_refused(&mut html(&["old.html", "missing.npt"]), 1, "cannot read missing.npt");
    assert_refused(&mut html(&["old.html", "trace.npt", "--api", "no*"]), 2, "no API");
    assert_refused(&mut html(&["new.html", "old.html"]), 1, "not a recording");
    assert_refused(&mut html(&["no/page.html", "trace.npt"]), 1, "a folder that exists");
    assert_refused(&mut html(&["/dev/full", "trace.npt"]), 1, "make room");
    assert_eq!(fs::read(&trace.recording).unwrap(), recorded);
    assert_eq!(fs::read_to_string(folder.join("old.html")).unwrap(), "old");
    assert!(!folder.join("new.html").exists());

    let printed = text(&mut html(&["old.html", "trace.npt", "--json"]));
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), report(&trace.recording));
    assert!(fs::read_to_string(folder.join("old.html")).unwrap().starts_with("<!doctype html>"));
}

#[test]
fn a_page_of_chosen_apis_still_tells_of_the_others_errors() {
    let recording = trace(&mut rank("gate copy=5 oom"), &[]);
    let page = recording.recording.with_extension("html");
    text(
        npu_trace()
            .args(["report", "--api=aclrtMemcpy", "--html"])
            .args([&page, &recording.recording]),
    );
    let page = fs::read_to_string(page).unwrap();
    assert!(page.contains("aclrtMalloc failed 1 time") && page.contains("1 of 2 APIs"));
}
