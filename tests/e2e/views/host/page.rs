//! `report --html`, as a browser shows it.

use std::os::unix::process::CommandExt;
use std::process::Command;

use npu_trace_tests::*;

use super::browser::Browser;
use crate::support::{HOSTILE_NAMES, launches, rank, steps};

/// Adds up the tooltips of the shown histogram and heat map, such as "1,200 calls at 3 ms".
fn charted_calls(browser: &mut Browser) -> [u64; 2] {
    [".charts .bar", ".charts .column"].map(|marks| {
        let calls = |text: &String| {
            text.split(' ').next().unwrap().replace(',', "").parse::<u64>().unwrap()
        };
        browser.texts(marks).iter().map(calls).sum()
    })
}

#[track_caller]
fn assert_says(browser: &mut Browser, selector: &str, words: &str) {
    let texts = browser.texts(selector);
    assert!(texts.iter().any(|text| text.contains(words)), "no {words:?} in {texts:?}");
}

#[test]
fn the_page_shows_the_workloads_figures_and_answers_clicks() {
    let trace = trace(&mut steps(), &["--stacks=*Synchronize*"]);
    let mut browser = Browser::start();
    browser.report(&[&trace.recording], &[]);
    let apis = browser.table("apis");
    row(&apis, "rows", json!({"API": "aclrtMalloc", "calls": "23", "errors": "3"}));
    row(&apis, "rows", json!({"API": "aclrtFree", "calls": "11", "errors": "0"}));
    assert_says(
        &mut browser,
        "#findings",
        "aclrtMalloc failed 3 times with ACL_ERROR_RT_MEMORY_ALLOCATION",
    );
    row(
        &browser.table("memory-pools"),
        "rows",
        json!({"growth since attach": "10 MiB", "peak": "18 MiB"}),
    );
    assert_says(&mut browser, "#memory .line", "up to 18 MiB, and 10 MiB at the end");
    row(
        &browser.table("copy-totals"),
        "rows",
        json!({"direction": "host to device", "bytes": "40 KiB"}),
    );
    assert_says(&mut browser, "#time-flame button", "main (steps)");
    assert_says(&mut browser, "#time-flame button", "aclrtSynchronizeStream");
    assert_says(&mut browser, "#coverage", "The trace is complete");

    assert_eq!(charted_calls(&mut browser), [64, 64]);
    browser.click("#apis th button", "calls");
    assert_eq!(browser.texts("#apis td:nth-child(2)"), ["23", "11", "10", "10", "10"]);
    browser.click("#apis th button", "calls");
    assert_eq!(browser.texts("#apis td:nth-child(2)"), ["10", "10", "10", "11", "23"]);
    browser.click("#apis td", "aclrtMalloc");
    assert_eq!(charted_calls(&mut browser), [23, 23]);
    browser.assert_quiet();

    browser.ask("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    browser.report(&[&trace.recording], &["--api", "aclrtMemcpy*"]);
    assert_eq!(browser.texts("#apis td:nth-child(2)"), ["10", "10"]);
    assert_eq!(charted_calls(&mut browser), [20, 20]);
}

#[test]
fn flame_graphs_lead_to_the_caller_and_zoom() {
    let mut job = workload("answers/job", &["answers", "acl/classic"]);
    let trace = trace(&mut job, &["--stacks"]);
    let mut browser = Browser::start();
    browser.report(&[&trace.recording], &[]);
    let mut place = |graph: &str, function: &str| {
        let found = browser.find(&format!("#{graph} button"), function);
        ["left", "right"].map(|side| found[side].as_f64().unwrap())
    };
    // The pool and the leak share what is live at the end.
    let [all, leak] = ["all", "make_workspace"].map(|frame| place("memory-flame", frame));
    let [leaked, pool] = ["leaked", "pool"].map(|key| number(&trace.answers[0][key]) as f64);
    let share = (leak[1] - leak[0]) / (all[1] - all[0]);
    assert!((share - leaked / (leaked + pool)).abs() < 0.01, "{share}");

    let width = |browser: &mut Browser, function| {
        browser.find("#memory-flame button", function)["width"].as_f64().unwrap()
    };
    browser.click("#memory-flame button", "make_workspace");
    assert!(width(&mut browser, "make_workspace") > all[1] - all[0] - 2.0);
    assert!(width(&mut browser, "pool_take") < 2.0);
    browser.click("#memory-flame button", "all");
    assert!((width(&mut browser, "make_workspace") - (leak[1] - leak[0])).abs() < 2.0);
    browser.assert_quiet();
}

#[test]
fn waits_are_put_to_their_line_of_python_and_slow_calls_are_listed() {
    const SCRIPT: &str = "import ctypes; acl = ctypes.CDLL('libascendcl.so')
def step(): acl.aclrtSynchronizeStream(None)
acl.standinSetSyncMicroseconds(ctypes.c_uint64(5000))
for _ in range(4): step()";
    let mut python = Command::new(installed("python/3.12/bin/python3.12"));
    python.args(["-Ic", SCRIPT]).env("LD_LIBRARY_PATH", standin("acl/classic"));
    let mut browser = Browser::start();
    browser.report(&[&run(&python, &[]).recording], &[]);
    row(
        &browser.table("waits-by-caller"),
        "rows",
        json!({"caller": "<string>:2 step", "syncs": "4"}),
    );
    assert_eq!(browser.texts("#time-flame .python"), ["<string>:4 <module>", "<string>:2 step"]);

    browser.report(&[&run(&python, &["--slower-than=2ms"]).recording], &[]);
    let slow = browser.table("slow-calls");
    assert_eq!(rows(&slow, "rows", json!({"API": "aclrtSynchronizeStream"})).len(), 4);
    assert_says(&mut browser, "figcaption", "of calls from 2.0 ms");
    browser.assert_quiet();
}

#[test]
fn kernels_have_the_device_times_that_the_jobs_profiler_read() {
    let trace = trace(&mut workload("ascend/profiled", &["ascend/lib", "acl/classic"]), &[]);
    let mut browser = Browser::start();
    browser.report(&[&trace.recording], &[]);
    let told = trace
        .answers
        .iter()
        .filter(|answer| answer["kind"] == "kernel")
        .map(|answer| &answer["fields"]);
    let device_ns: u64 = told.map(|kernel| number(&kernel["end"]) - number(&kernel["start"])).sum();
    assert_eq!(browser.texts("#kernel-totals th")[2], "device time");
    let shown = "[...document.querySelectorAll('#kernel-totals td:nth-child(3)')]
        .reduce((sum, cell) => sum + Number(cell.dataset.value ?? 0), 0)";
    assert_eq!(browser.evaluate(shown), device_ns);
}

#[test]
fn names_from_the_target_stay_text() {
    let kernels =
        Vec::from_iter(HOSTILE_NAMES.iter().zip(2..).map(|((name, _), count)| (*name, count)));
    let trace = trace(&mut launches(&kernels), &[]);
    let mut browser = Browser::start();
    browser.report(&[&trace.recording], &[]);
    let table = browser.table("kernel-totals");
    for ((_, shown), (_, count)) in HOSTILE_NAMES.iter().zip(kernels) {
        row(&table, "rows", json!({"kernel": shown, "launches": count.to_string()}));
    }
    assert_says(&mut browser, "#traced-processes td", HOSTILE_NAMES[0].1);
    assert_eq!(
        browser.evaluate("[document.images.length, document.scripts.length, 'hacked' in window]"),
        json!([0, 1, false])
    );
    browser.assert_quiet();
}

/// Records a rank under another host name.
fn on_host(host: &'static str, steps: &str) -> Trace {
    let mut target = Child::ready(&mut rank(steps));
    let rename = move || {
        // SAFETY: the pointer and the length describe `host`.
        let is_done = unsafe {
            libc::unshare(libc::CLONE_NEWUTS) == 0
                && libc::sethostname(host.as_ptr().cast(), host.len()) == 0
        };
        if is_done { Ok(()) } else { Err(std::io::Error::last_os_error()) }
    };
    let mut attach = npu_trace();
    // SAFETY: the closure only makes system calls, which is allowed after a fork.
    unsafe { attach.pre_exec(rename) };
    let tracer = Tracer::start(attach.args(["attach", "-p", &target.pid().to_string()]));
    assert!(target.finish().0.success());
    tracer.wait()
}

#[test]
fn recordings_of_two_hosts_make_one_page_that_shows_the_rank_behind() {
    let first = on_host("alpha", "gate join=0 reduce=9 malloc=2");
    let second = on_host("<i>beta", "gate join=1 reduce=6 malloc=5");
    let mut browser = Browser::start();
    browser.report(&[&first.recording, &second.recording], &[]);
    assert_says(&mut browser, "header", "<i>beta, alpha");
    assert_says(&mut browser, "#coverage", "aligned by their wall clocks");
    row(&browser.table("apis"), "rows", json!({"API": "HcclAllReduce", "calls": "15"}));
    let table = browser.table("collectives-by-rank");
    row(&table, "rows", json!({"rank": "0", "calls": "9", "bytes": "576 B", "remark": ""}));
    let behind = row(&table, "rows", json!({"rank": "1", "calls": "6", "remark": "3 behind"}));
    assert!(behind["process"].as_str().unwrap().contains("<i>beta"), "{behind}");
    assert_eq!(browser.texts("#collectives .up"), ["rank 0", "rank 1"]);
    let lines = browser.texts("#memory .line");
    assert!(lines[0].contains("<i>beta") && lines[0].ends_with("5.0 MiB at the end"), "{lines:?}");
    assert!(lines[1].contains("alpha") && lines[1].ends_with("2.0 MiB at the end"), "{lines:?}");
    browser.assert_quiet();

    // Equal PIDs, as containers on two hosts have them, stay two processes.
    let twin = first.recording.with_file_name("twin.npt");
    std::fs::copy(&first.recording, &twin).unwrap();
    browser.report(&[&first.recording, &twin], &[]);
    assert_eq!(browser.texts("#memory .line").len(), 2);
}

#[test]
fn recordings_that_overlap_in_time_keep_their_processes_apart() {
    let mut targets = ["gate malloc=2 gate malloc=1", "gate malloc=4 gate malloc=3"]
        .map(|steps| Child::ready(&mut rank(steps)));
    let tracers = targets
        .each_ref()
        .map(|target| Tracer::start(npu_trace().args(["attach", "-p", &target.pid().to_string()])));
    targets.iter_mut().for_each(Child::go);
    for target in &mut targets {
        assert!(target.finish().0.success());
    }
    let [first, second] = tracers.map(Tracer::wait);
    let mut browser = Browser::start();
    browser.report(&[&first.recording, &second.recording], &[]);
    let [smaller, larger] = targets.each_ref().map(|target| format!("pid {}:", target.pid()));
    let lines = browser.texts("#memory .line");
    assert!(lines[0].contains(&larger) && lines[0].ends_with("7.0 MiB at the end"), "{lines:?}");
    assert!(lines[1].contains(&smaller) && lines[1].ends_with("3.0 MiB at the end"), "{lines:?}");
    assert_eq!(charted_calls(&mut browser), [10, 10]);
    browser.assert_quiet();
}

#[test]
fn findings_and_gaps_are_stated_and_an_empty_trace_says_so() {
    let small_copies = trace(&mut rank("gate copy=600"), &[]);
    let mut browser = Browser::start();
    browser.report(&[&small_copies.recording], &[]);
    assert_says(&mut browser, "#findings", "600 of 600 are under 4 KiB");

    let whole = std::fs::read(&small_copies.recording).unwrap();
    std::fs::write(&small_copies.recording, &whole[..whole.len() - 1]).unwrap();
    browser.report(&[&small_copies.recording], &[]);
    assert_says(&mut browser, "header .alarm", "incomplete");
    assert_says(&mut browser, "#coverage", "The recording ends early");
    browser.assert_quiet();

    browser.report(&[&trace(&mut rank("gate"), &[]).recording], &[]);
    assert_says(&mut browser, "#latency", "No calls were recorded");
    browser.assert_quiet();
}

fn assert_stays_small(calls: u64) {
    let trace = trace(&mut rank(&format!("gate copy={calls}")), &["--ring-size=64M"]);
    let mut limited = Command::new("prlimit");
    limited.arg(format!("--data={}", 64 << 20)).arg(npu_trace().get_program());
    text(limited.args(["report", "--html", "/dev/null"]).arg(&trace.recording));
    let mut browser = Browser::start();
    let bytes = browser.report(&[&trace.recording], &[]);
    assert!(bytes < 500_000, "{bytes}");
    let [in_histogram, in_heat_map] = charted_calls(&mut browser);
    assert_eq!(in_histogram, calls);
    assert!(in_heat_map == calls || trace.summary["coverage"]["lost_events"] != 0, "{in_heat_map}");
}

#[test]
fn many_calls_make_a_small_page() {
    assert_stays_small(200_000);
}

mod full {
    #[test]
    fn ten_million_calls_make_a_small_page() {
        super::assert_stays_small(10_000_000);
    }
}
