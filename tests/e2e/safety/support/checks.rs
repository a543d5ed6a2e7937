//! Comparing what the tracer says with what the workloads say.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use npu_trace_tests::*;

use super::objects;

/// Calls by process and API.
pub type Counts = BTreeMap<(u64, String), u64>;

/// Adds up answers or rows of `apis`, which have the same fields.
#[track_caller]
pub fn counts<'a>(rows: impl IntoIterator<Item = &'a Value>) -> Counts {
    let mut counts = Counts::new();
    for row in rows.into_iter().filter(|row| row["calls"].is_number()) {
        let key = (number(&row["pid"]), row["name"].as_str().unwrap().to_owned());
        *counts.entry(key).or_default() += number(&row["calls"]);
    }
    counts
}

/// The answers of a workload that does not know the PID by which the tracer sees it.
pub fn as_pid(pid: u32, mut answers: Vec<Value>) -> Vec<Value> {
    answers.iter_mut().for_each(|answer| answer["pid"] = pid.into());
    answers
}

/// The summary has exactly the calls in `answers`: none missing, none twice, nobody else's.
#[track_caller]
pub fn assert_counted(summary: &Value, answers: &[Value]) {
    let expected = counts(answers);
    assert!(!expected.is_empty(), "the workload made no calls: {answers:?}");
    assert_eq!(counts(rows(summary, "apis", json!({}))), expected, "{}", summary["coverage"]);
}

/// The same, with every call paired and successful.
#[track_caller]
pub fn assert_exact(summary: &Value, answers: &[Value]) {
    assert_counted(summary, answers);
    for api in rows(summary, "apis", json!({})) {
        assert_eq!((&api["errors"], durations(api)), (&json!(0), number(&api["calls"])), "{api}");
    }
    assert_eq!(summary["coverage"]["unpaired_calls"], 0, "{}", summary["coverage"]);
}

/// How many durations a row of `apis` holds.
pub fn durations(api: &Value) -> u64 {
    api["histogram"].as_array().into_iter().flatten().map(|bucket| number(&bucket["count"])).sum()
}

#[track_caller]
pub fn assert_complete(summary: &Value) {
    assert_eq!(summary["coverage"]["complete"], true, "{}", summary["coverage"]);
}

#[track_caller]
pub fn assert_noted(summary: &Value, word: &str) {
    let notes = summary["coverage"]["notes"].to_string();
    assert!(notes.contains(word), "no note has {word:?}: {}", summary["coverage"]);
}

/// The processes in a summary or in the output of `ps`, in order.
pub fn reported_pids(summary: &Value) -> Vec<u32> {
    sorted(rows(summary, "processes", json!({})).iter().map(|row| super::id(&row["pid"])))
}

pub fn sorted(pids: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut pids: Vec<u32> = pids.into_iter().collect();
    pids.sort_unstable();
    pids
}

pub fn calls_of<'a>(records: &'a [Value], name: &str) -> Vec<&'a Value> {
    of_type(records, "call").into_iter().filter(|call| call["name"] == name).collect()
}

/// Checks each call of a workload that uses `standins/safety/tickets.h` against its record.
///
/// A call that returned must be paired unless its scene is in `excused`; one that did not must
/// have no end; and whatever is paired must have its own result.
#[track_caller]
pub fn assert_tickets(trace: &Trace, answers: &[Value], excused: &[&str]) {
    let records = trace.records();
    let mut calls = of_type(&records, "call");
    calls.retain(|call| call["args"]["timeout"].is_number());
    let mut matched = 0;
    for entry in answers.iter().filter(|answer| answer["entered"].is_number()) {
        let (pid, ticket) = (&entry["pid"], &entry["entered"]);
        let scene = entry["scene"].as_str().unwrap();
        let returned = answers.contains(&json!({"pid": pid, "returned": ticket}));
        let is_ours = |call: &&&Value| call["pid"] == *pid && call["args"]["timeout"] == *ticket;
        let ours: Vec<_> = calls.iter().filter(is_ours).collect();
        assert_eq!(ours.len(), if scene == "tail jump" { 2 } else { 1 }, "{entry}: {ours:?}");
        matched += ours.len();
        for call in ours {
            if call["end_ns"].is_null() {
                assert!(!returned || excused.contains(&scene), "{entry} is unpaired: {call}");
                assert!(call["result"].is_null(), "{entry}: {call}");
            } else {
                assert!(returned, "{entry} never returned, yet has a duration: {call}");
                assert_eq!(call["result"], *ticket, "{entry} has another's return: {call}");
                assert!(number(&call["start_ns"]) <= number(&call["end_ns"]), "{call}");
            }
        }
    }
    assert!(matched > 0 && matched == calls.len(), "{matched} calls, {} records", calls.len());

    // The totals are kept apart from the records, and must tell the same story.
    let mut all_unpaired = 0;
    for api in rows(&trace.summary, "apis", json!({})) {
        let mut calls = calls_of(&records, api["name"].as_str().unwrap());
        calls.retain(|call| call["pid"] == api["pid"]);
        let unpaired = calls.iter().filter(|call| call["end_ns"].is_null()).count() as u64;
        let totals = (number(&api["calls"]), number(&api["unpaired"]), durations(api));
        assert_eq!(totals, (calls.len() as u64, unpaired, calls.len() as u64 - unpaired), "{api}");
        all_unpaired += unpaired;
    }
    assert_eq!(trace.summary["coverage"]["unpaired_calls"], all_unpaired);
}

/// Waits until a growing recording holds so many finished calls of one API, and gives its length.
#[track_caller]
pub fn wait_until_recorded(recording: &Path, name: &str, calls: usize) -> u64 {
    wait_until("the calls are in the recording", || {
        let output = npu_trace().args(["export", "--format", "jsonl"]).arg(recording).output();
        let records = objects(&String::from_utf8(output.unwrap().stdout).unwrap());
        calls_of(&records, name).iter().filter(|call| !call["end_ns"].is_null()).count() == calls
    });
    recording.metadata().unwrap().len()
}

/// The error of a command that must fail, in lower case, after checking that it has a remedy.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let (status, _, stderr) = Child::spawn(command).finish();
    assert_eq!(status.code(), Some(1), "{command:?}:\n{stderr}");
    let errors: Vec<_> =
        stderr.lines().filter_map(|l| l.strip_prefix("npu-trace: error: ")).collect();
    assert!(matches!(errors[..], [error] if error.contains("; ")), "{command:?}:\n{stderr}");
    errors[0].to_lowercase()
}

/// The failed checks of a `doctor` that must find fault, in lower case.
#[track_caller]
pub fn diagnosis(npu_trace: &mut Command) -> String {
    let (status, stdout, stderr) = Child::spawn(npu_trace.args(["doctor", "--json"])).finish();
    assert_eq!(status.code(), Some(1), "{stdout}\n{stderr}");
    let verdict: Value = serde_json::from_str(&stdout).unwrap();
    let failed = rows(&verdict, "checks", json!({"ok": false}));
    assert!(verdict["ok"] == false && !failed.is_empty(), "{verdict}");
    let has_remedy = |check: &&Value| check["remedy"].as_str().is_some_and(|text| !text.is_empty());
    assert!(failed.iter().all(has_remedy), "{verdict}");
    json!(failed).to_string().to_lowercase()
}
