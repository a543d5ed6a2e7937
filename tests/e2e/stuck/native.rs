//! Jobs in C.

use std::fs;
use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

const FOR_EVER: &str = "1000000000000";

fn rank(arguments: &[&str]) -> Command {
    let mut command = Command::new(standin("stuck/rank"));
    command.args(arguments);
    command
}

fn functions(thread: &Value) -> Vec<&str> {
    let frames = thread["stack"].as_array().unwrap().iter();
    frames.filter_map(|frame| frame["function"].as_str()).collect()
}

/// Rank 3 stands at a gate instead of making its third step.
fn hung_job(layout: &str, extra: &str) -> Job {
    let ranks = [[BLOCKED, "3"], [POLLING, "3"], [SPINNING, "3"], [BLOCKED, "2"]];
    let job = Job::start(layout, ranks.map(|[way, steps]| rank(&[way, steps, extra])));
    wait_until_in(job.ranks[0].pid(), libc::SYS_futex);
    wait_until_in(job.ranks[3].pid(), libc::SYS_read);
    job
}

#[test]
fn smoke_blocked_polling_and_spinning_calls_are_named_and_go_on_afterwards() {
    let mut job = hung_job("acl/split", "");
    let seen = answer(&mut stuck(&job.ranks, BRIEFLY));
    for (number, rank) in job.ranks[..3].iter().enumerate() {
        let thread = main_thread(&seen, rank);
        assert_eq!((&thread["api"], &thread["rank"]), (&json!(SYNC), &json!(number)), "{seen:#}");
        assert_eq!(thread["stack_complete"], true, "{thread:#}");
        let callers = ["aclrtSynchronizeStreamImpl", "step", "main"];
        assert!(functions(thread).windows(3).any(|names| names == callers), "{thread:#}");
    }
    assert_eq!(main_thread(&seen, &job.ranks[0])["state"], "blocked");
    assert_eq!(main_thread(&seen, &job.ranks[2])["state"], "spinning", "{}", seen["notes"]);
    // Its stack still holds the return addresses of the syncs that it finished.
    assert_eq!(main_thread(&seen, &job.ranks[3])["api"], Value::Null);
    assert_eq!((&seen["stuck"], suspects(&seen)), (&json!(true), vec![3]), "{}", seen["verdict"]);
    assert_says(&seen, "Rank 3 differs: it is blocked outside any runtime call");
    assert_says(&seen, "ranks 0-2 wait in aclrtSynchronizeStream at step");
    assert_eq!(seen["notes"], json!([]));

    job.ranks[3].go();
    job.ranks[..3].iter_mut().for_each(Child::at_gate);
    assert!(job.ranks[3].wait().success());
}

/// Rank 0 is in the same call, from the same place, in nearly every sample.
#[test]
fn a_healthy_job_that_spends_its_time_in_one_call_is_not_stuck() {
    let job = Job::start("acl/classic", [SPINNING, POLLING].map(|way| rank(&[way, FOR_EVER])));
    let seen = answer(&mut stuck(&job.ranks, PATIENTLY));
    assert_eq!((&seen["stuck"], suspects(&seen)), (&json!(false), vec![]), "{seen:#}");
    assert_says(&seen, "No sign of a hang");
}

#[test]
fn the_verdict_goes_no_further_than_the_evidence() {
    let job = hung_job("acl/classic", "");
    let alike = answer(&mut stuck(&job.ranks[..3], BRIEFLY));
    assert_eq!((&alike["stuck"], suspects(&alike)), (&json!(true), vec![]));
    assert_eq!(alike["missing_ranks"], json!([3]));
    assert_says(&alike, "the evidence does not decide which is at fault. Rank 3 of 4 is missing");

    let idle = answer(&mut stuck(&job.ranks[3..], BRIEFLY));
    assert_eq!((&idle["stuck"], suspects(&idle)), (&Value::Null, vec![]));
    assert_says(&idle, "the evidence does not decide whether this is a hang");

    job.ranks[3].signal(libc::SIGSTOP);
    let status = || fs::read_to_string(format!("/proc/{}/status", job.ranks[3].pid())).unwrap();
    wait_until("it has stopped", || status().contains("State:\tT"));
    let stopped = answer(&mut stuck(&job.ranks, BRIEFLY));
    assert_eq!(suspects(&stopped), [3]);
    assert!(status().contains("State:\tT"));
}

#[test]
fn data_loaders_are_not_taken_for_ranks() {
    let job = hung_job("acl/classic", "loader");
    let is_loader = |pid: &String| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        job.ranks.iter().any(|rank| status.contains(&format!("PPid:\t{}\n", rank.pid())))
    };
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let loaders: Vec<_> =
        entries.filter_map(|it| it.file_name().into_string().ok()).filter(is_loader).collect();
    let seen = answer(stuck(&job.ranks, BRIEFLY).args(["-p", &loaders.join(",")]));
    assert_eq!(rows(&seen, "threads", json!({})).len(), 8);
    assert_eq!(seen["suspects"][0]["pid"], job.ranks[3].pid(), "{}", seen["verdict"]);
    assert_eq!(suspects(&seen), [3]);
}

mod host {
    use super::*;

    #[test]
    fn a_stack_that_is_cut_short_names_no_call_and_no_suspect() {
        let job = hung_job("acl/classic", "");
        let mut command = stuck(&job.ranks[..1], BRIEFLY);
        let seen = answer(command.env("NPU_TRACE_WITHOUT", "task_iterator"));
        let thread = main_thread(&seen, &job.ranks[0]);
        assert_eq!((&thread["api"], &thread["stack_complete"]), (&Value::Null, &json!(false)));
        assert_eq!((&seen["stuck"], suspects(&seen)), (&Value::Null, vec![]));
        assert_says(&seen, "cut short");
        assert!(seen["notes"].to_string().contains("stacks may be cut short"));
    }
}

mod vm_only {
    use super::*;

    #[test]
    fn all_and_cgroup_find_the_ranks() {
        let (job, cgroup) = (hung_job("acl/classic", ""), "/sys/fs/cgroup/stuck");
        let chosen = |how: &[&str]| answer(npu_trace().arg("stuck").args(BRIEFLY).args(how));
        assert_eq!(suspects(&chosen(&["--all"])), [3]);
        fs::create_dir(cgroup).unwrap();
        assert_says(&chosen(&["--cgroup", cgroup]), "No process");
        for rank in &job.ranks[1..] {
            fs::write(format!("{cgroup}/cgroup.procs"), rank.pid().to_string()).unwrap();
        }
        let seen = chosen(&["--cgroup", cgroup]);
        assert_eq!((suspects(&seen), &seen["missing_ranks"]), (vec![3], &json!([0])));
    }
}
