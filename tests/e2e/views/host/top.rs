//! `top`, as a terminal shows it.

use npu_trace_tests::*;

use super::tmux::{Tmux, shows};
use crate::support::{HOSTILE_NAMES, launches, rank, steps};

/// With a budget under which these few calls are never sampled.
fn top(targets: &[&Child]) -> Tmux {
    let pids = Vec::from_iter(targets.iter().map(|target| target.pid().to_string()));
    Tmux::top(&[], &["--budget", "100%", "-p", &pids.join(",")])
}

#[test]
fn it_shows_the_workloads_figures_and_sorts_and_filters_them() {
    let mut target = Child::ready(&mut steps());
    let top = top(&[&target]);
    top.wait_for(&[&format!("{} steps", target.pid()), "No calls yet."]);
    target.go();
    top.wait_for(&["complete", "aclrtMalloc 23 3", "+10 MiB +18 MiB"]);

    // From the total time, two columns to the left is the number of calls.
    top.press(&["Left", "Left"]);
    top.wait_for(&[
        "▼calls",
        "aclrtMalloc 23",
        "aclrtFree 11",
        "aclrtMemcpy 10",
        "aclrtMalloc MEMORY",
        "p50 p99 max",
    ]);
    top.press(&["Down"]);
    top.wait_until("the next API is charted", |screen| {
        shows(screen, &["aclrtFree MEMORY"]) && screen.contains('█')
    });
    top.press(&["r"]);
    top.wait_for(&["▲calls", "aclrtFree 11", "aclrtMalloc 23", "aclrtFree MEMORY"]);

    top.press(&["/", "mem*sync", "Enter"]);
    top.wait_until("one API is left", |screen| {
        shows(screen, &["aclrtMemcpyAsync 10", "aclrtMemcpyAsync MEMORY", "Filter: mem*sync"])
            && !screen.contains("aclrtFree")
    });
    top.press(&["/", "q"]);
    top.wait_for(&["Nothing matches the filter."]);
    top.press(&["Escape"]);
    top.wait_for(&["aclrtFree 11"]);

    top.press(&["?"]);
    top.wait_for(&["Sort the pane", "Estimated from samples,"]);
    top.press(&["q", "w", "Space"]);
    top.wait_for(&["last 10 s paused"]);
    top.press(&["q"]);
    top.assert_given_back();
    top.wait_for(&["aclrtMalloc 23 3"]);
}

#[test]
fn choosing_a_process_narrows_the_rest_and_a_long_call_is_named() {
    let mut targets =
        ["gate malloc=3 gate", "gate malloc=4 hang"].map(|steps| Child::ready(&mut rank(steps)));
    targets.sort_by_key(Child::pid);
    let top = top(&[&targets[0], &targets[1]]);
    targets.iter_mut().for_each(Child::go);
    top.wait_for(&["all 2 processes +7.0 MiB", "s in", "aclrtMalloc 7"]);
    // By memory, which is the fifth column, the one that hangs comes first.
    top.press(&["BTab", "Right", "Right", "Right", "Right", "Down"]);
    top.wait_for(&["▼memory", "+4.0 MiB", "+3.0 MiB", "aclrtMalloc 4"]);
    top.press(&["Down"]);
    top.wait_until("only the other is shown", |screen| {
        shows(screen, &["aclrtMalloc 3"]) && !shows(screen, &["aclrtSynchronizeDevice 1"])
    });
    assert!(targets[0].finish().0.success());
    top.wait_for(&[&format!("{} +0 B ended", targets[0].pid())]);
}

#[test]
fn it_picks_up_a_process_that_comes_into_its_cgroup() {
    let cgroups = Cgroups::new(&[&format!("views-{}", std::process::id())]);
    let top = Tmux::top(&[], &["--budget", "100%", "--cgroup", cgroups.0[0].to_str().unwrap()]);
    top.wait_for(&["No process has loaded"]);
    // It joins with all its libraries loaded, so "traced" covers each of them.
    let mut target = Child::ready(&mut rank("gate malloc=3"));
    std::fs::write(cgroups.0[0].join("cgroup.procs"), target.pid().to_string()).unwrap();
    top.wait_for(&[&format!("{} traced", target.pid())]);
    assert!(target.finish().0.success());
    top.wait_for(&[&format!("{} ended", target.pid()), "aclrtMalloc 3"]);
}

#[test]
fn kernel_names_stay_text_at_any_size() {
    let kernels =
        Vec::from_iter(HOSTILE_NAMES.iter().zip(2..).map(|((name, _), count)| (*name, count)));
    let mut target = Child::ready(&mut launches(&kernels));
    let top = top(&[&target]);
    target.go();
    top.wait_for(&["aclrtLaunchKernel 14"]);
    top.run(&["resize-window", "-x", "20", "-y", "5"]);
    top.wait_for(&["Enlarge"]);
    top.run(&["resize-window", "-x", "160", "-y", "50"]);
    top.wait_until("each name is shown with its launches", |screen| {
        let mut expected = HOSTILE_NAMES.iter().zip(&kernels);
        expected.all(|((_, shown), (_, count))| shows(screen, &[&format!("{shown} {count}")]))
    });
    assert!(!top.run(&["display", "-p", "#{pane_title}"]).contains("hacked"));
}

#[test]
fn a_hot_function_is_sampled_by_default_and_marked() {
    let mut target = Child::ready(&mut rank("gate hot"));
    let top = Tmux::top(&["NO_COLOR=1"], &["-p", &target.pid().to_string()]);
    target.go();
    top.wait_until("the count is marked as an estimate", |screen| {
        let is_marked = |line: &str| line.contains("aclrtMemcpy") && line.contains(" ~");
        shows(screen, &["budget 1%", "aclrtMemcpy (sampled)"]) && screen.lines().any(is_marked)
    });
    assert!(!top.run(&["capture-pane", "-p", "-e"]).contains("[38;"));
    top.press(&["n"]);
    top.wait_until("a note explains it", |screen| screen.contains("had aclrtMemcpy sampled"));
}

#[test]
fn the_terminal_is_given_back_after_ctrl_c_and_each_signal() {
    let target = Child::ready(&mut rank("gate"));
    for signal in
        [None, Some(libc::SIGTERM), Some(libc::SIGHUP), Some(libc::SIGINT), Some(libc::SIGQUIT)]
    {
        let top = top(&[&target]);
        assert_eq!(top.run(&["display", "-p", "#{alternate_on}"]), "1\n");
        match signal {
            // SAFETY: `kill` takes no pointers, and the process is the test's own.
            Some(signal) => _ = unsafe { libc::kill(top.pid(), signal) },
            None => top.press(&["/", "C-c"]),
        }
        top.assert_given_back();
    }
}

#[test]
fn it_ends_with_its_target_and_leaves_the_summary() {
    let mut target = Child::ready(&mut rank("gate malloc=6"));
    let top = top(&[&target]);
    assert!(target.finish().0.success());
    top.assert_given_back();
    top.wait_for(&["processes have ended", "aclrtMalloc 6"]);
}

#[test]
fn it_ends_with_its_terminal_even_if_hangups_are_ignored() {
    let mut target = Child::ready(&mut rank("gate malloc=6"));
    let top = Tmux::top(&["--ignore-signal=HUP"], &["-p", &target.pid().to_string()]);
    let status = format!("/proc/{}/status", top.pid());
    top.run(&["kill-pane"]);
    wait_until("top has ended", || {
        std::fs::read_to_string(&status).ok().is_none_or(|text| text.contains("State:\tZ"))
    });
    assert!(target.finish().0.success());
}
