//! Jobs in Python.

use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

const SCRIPT: &str = include_str!("../../workloads/stuck_train.py");

fn rank(version: &str, way: &str, fault: &str) -> Command {
    let mut command = Command::new(installed(&format!("python/{version}/bin/python")));
    command.arg(repository().join("tests/workloads/stuck_train.py")).args([way, fault]);
    command
}

fn line(label: &str) -> u64 {
    let marker = format!("# line: {label}");
    SCRIPT.lines().position(|line| line.ends_with(&marker)).unwrap() as u64 + 1
}

fn python_stack(thread: &Value) -> Vec<(&str, u64)> {
    let frames = thread["python_stack"].as_array().unwrap().iter();
    frames.map(|frame| (frame["function"].as_str().unwrap(), number(&frame["line"]))).collect()
}

#[test]
fn the_rank_that_skips_a_collective_is_named_with_its_line_also_from_two_files() {
    let ways = [BLOCKED, POLLING, BLOCKED, SPINNING, BLOCKED, BLOCKED, POLLING, BLOCKED];
    let fault = |number| if number == 5 { "skip" } else { "none" };
    let job = Job::start("acl/split", (0..8).map(|it| rank("3.12", ways[it], fault(it))));
    wait_until_in(job.ranks[5].pid(), libc::SYS_read);
    let files = ["one.json", "two.json"].map(|name| job.folder.path().join(name));
    for (ranks, file) in job.ranks.chunks(4).zip(&files) {
        text(stuck(ranks, BRIEFLY).arg("-o").arg(file));
    }
    let whole = answer(&mut stuck(&job.ranks, BRIEFLY));
    let merged = answer(npu_trace().args(["stuck", "--merge"]).args(&files));
    for seen in [&whole, &merged] {
        assert_eq!(
            (&seen["stuck"], suspects(seen)),
            (&json!(true), vec![5]),
            "{}",
            seen["verdict"]
        );
        assert_eq!(seen["missing_ranks"], json!([]));
        assert_says(seen, "Rank 5 differs");
        assert_says(
            seen,
            &format!("any runtime call at stuck_train.py:{} next_batch", line("batch")),
        );
        assert_says(seen, &format!("0-4,6,7 wait in {SYNC} at stuck_train.py:{}", line("sync")));
        assert_eq!(
            python_stack(main_thread(seen, &job.ranks[5])),
            [("next_batch", line("batch")), ("train", line("skip")), ("<module>", line("train"))]
        );
    }

    let half = answer(npu_trace().args(["stuck", "--merge"]).arg(&files[0]));
    assert_eq!((suspects(&half), &half["missing_ranks"]), (vec![], &json!([4, 5, 6, 7])));
    assert_says(&half, "Ranks 4-7 of 8 are missing");

    let screen = text(npu_trace().args(["stuck", "--merge"]).args(&files));
    println!("{screen}");
    assert_eq!(screen.matches("\n  python  ").count(), 2, "like ranks are shown once");
    assert!(screen.contains(&format!("stuck_train.py:{} train", line("skip"))));
}

#[test]
fn a_healthy_python_job_is_not_stuck() {
    let job = Job::start("acl/classic", (0..8).map(|_| rank("3.12", POLLING, "none")));
    let seen = answer(&mut stuck(&job.ranks, PATIENTLY));
    assert_eq!((&seen["stuck"], suspects(&seen)), (&json!(false), vec![]), "{}", seen["verdict"]);
}

#[test]
fn every_thread_is_read_in_each_known_version_and_none_in_another() {
    let known = ["3.10", "3.11", "3.12", "3.13"].map(|version| rank(version, BLOCKED, "thread"));
    let mut job =
        Job::start("acl/classic", known.into_iter().chain([rank("3.9", BLOCKED, "skip")]));
    job.ranks[..4].iter_mut().for_each(Child::at_gate);
    let seen = answer(&mut stuck(&job.ranks, BRIEFLY));
    for rank in &job.ranks[..4] {
        assert_eq!(
            python_stack(main_thread(&seen, rank)),
            [("all_reduce", line("sync")), ("train", line("step")), ("<module>", line("train"))]
        );
        let other = row(&seen, "threads", json!({ "pid": rank.pid(), "api": null }));
        assert_eq!(python_stack(other)[0], ("心跳", line("heartbeat")));
    }
    assert_eq!(python_stack(main_thread(&seen, &job.ranks[4])), []);
    let note = format!("pid {} has no Python stacks", job.ranks[4].pid());
    assert!(seen["notes"].to_string().contains(&note), "{}", seen["notes"]);
}
