//! What this binary's tests share.

use std::path::Path;
use std::process::Command;

use npu_trace_tests::*;

pub const MIB: u64 = 1 << 20;

/// A workload of `standins/answers`.
pub fn answers(name: &str) -> Command {
    workload(&format!("answers/{name}"), &["answers", "ascend/lib", "acl/classic"])
}

pub fn habit(name: &str, scale: u32) -> Command {
    let mut command = answers("habits");
    command.args([name, &scale.to_string()]);
    command
}

#[track_caller]
pub fn screen(recording: &Path, options: &[&str]) -> String {
    text(npu_trace().arg("report").args(options).arg(recording))
}

/// The first line that holds all of `parts`.
#[track_caller]
pub fn line_with<'a>(screen: &'a str, parts: &[&str]) -> &'a str {
    let found = screen.lines().find(|line| parts.iter().all(|part| line.contains(part)));
    let Some(line) = found else { panic!("no line with {parts:?} in\n{screen}") };
    line
}

#[track_caller]
pub fn assert_complete(summary: &Value) {
    assert_fields(&summary["coverage"], json!({"complete": true, "lost_events": 0}));
}

#[track_caller]
pub fn api<'a>(summary: &'a Value, name: &str) -> &'a Value {
    row(summary, "apis", json!({"name": name}))
}

#[track_caller]
pub fn table<'a>(summary: &'a Value, name: &str) -> Vec<&'a Value> {
    rows(summary, name, json!({}))
}

#[track_caller]
pub fn string(value: &Value) -> &str {
    let Some(string) = value.as_str() else { panic!("{value} is not a string") };
    string
}

pub fn calls<'a>(records: &'a [Value], name: &str) -> Vec<&'a Value> {
    of_type(records, "call").into_iter().filter(|call| call["name"] == name).collect()
}

/// The names in a stack, innermost first.
#[track_caller]
pub fn functions(stack: &Value) -> Vec<&str> {
    let Some(frames) = stack.as_array() else { panic!("{stack} is not a stack") };
    frames.iter().map(|frame| frame["function"].as_str().unwrap_or("?")).collect()
}

#[track_caller]
pub fn finding_kinds(summary: &Value) -> Vec<&str> {
    table(summary, "findings").into_iter().map(|finding| string(&finding["kind"])).collect()
}
