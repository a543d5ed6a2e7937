//! Returns are found wherever control flow leads, and a function without any says so.

use std::process::Command;

use crate::support::*;

const STREAM: &str = "aclrtSynchronizeStreamWithTimeout";
const EVENT: &str = "aclrtSynchronizeEventWithTimeout";
const EXECUTE: &str = "aclmdlRIExecute";

fn ticketed(library: &str, steps: &str) -> Command {
    let mut command = linked("ticketed");
    command.arg(library).args(steps.split(' '));
    command
}

#[track_caller]
fn assert_all_paired(trace: &Trace) {
    assert_tickets(trace, &trace.answers, &[]);
    assert_complete(&trace.summary);
}

#[test]
fn smoke_catch_blocks_and_jump_tables_are_followed_and_data_is_left_alone() {
    let mut workload = ticketed("libshapes.so", &format!("gate {STREAM} {EVENT} {EXECUTE}"));
    assert_all_paired(&trace_both_ways(&mut workload, &[]));
}

#[test]
fn smoke_run_follows_a_table_before_its_first_use() {
    assert_all_paired(&run(&ticketed("libtables.so", &format!("{STREAM} {EVENT}")), &[]));
}

#[test]
fn attach_follows_a_table_that_is_filled() {
    let steps = format!("warm:{STREAM} warm:{EVENT} gate {STREAM} {EVENT}");
    assert_all_paired(&trace_both_ways(&mut ticketed("libtables.so", &steps), &[]));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn attach_works_out_a_table_that_is_not_filled_yet() {
    assert_all_paired(&trace(&mut ticketed("libtables.so", &format!("gate {STREAM}")), &[]));
}

#[test]
fn attach_notices_when_a_pointer_is_set() {
    let mut target =
        Child::ready(&mut ticketed("libtables.so", &format!("gate warm:{EVENT} gate {EVENT}")));
    let mut tracer = Tracer::attach(target.pid(), &["--api", EVENT]);
    let before = patched_bytes(target.pid(), "libtables.so");
    advance(&mut target);
    wait_until("the function has its exits", || {
        patched_bytes(target.pid(), "libtables.so") > before
    });
    // On x86-64 the export is seen to be a forwarder, so its entry moves too, which is announced again.
    let (moves, announced) = (cfg!(target_arch = "x86_64"), std::cell::Cell::new(0));
    tracer.child.stderr_line(|line| {
        announced.set(announced.get() + u8::from(line.contains(": probing")));
        announced.get() > u8::from(moves)
    });
    finish(&mut target);
    let summary = tracer.wait().summary;
    assert_eq!(summary["coverage"]["blind_intervals"], u8::from(moves));
    let api = row(&summary, "apis", json!({"name": EVENT, "calls": 25}));
    // The breakpoints come a moment before they count.
    assert!((1..=24).contains(&durations(api)), "{api}");
}

#[test]
fn a_function_whose_returns_cannot_be_found_is_counted_and_has_no_times() {
    let trace = trace(&mut ticketed("libtables.so", &format!("gate {EXECUTE}")), &[]);
    row(
        &trace.summary,
        "apis",
        json!({"name": EXECUTE, "calls": 24, "total_ns": null, "p50_ns": null}),
    );
    row(&trace.summary, "graphs", json!({"replays": 24}));
    assert_noted(&trace.summary, &format!("{EXECUTE} has no times"));
    assert_eq!(trace.summary["in_flight"], json!([]));
}

#[test]
fn a_trampoline_gets_no_probe() {
    let mut target =
        Child::ready(&mut ticketed("libstubs.so", "warm:through_stub gate through_stub"));
    let tracer = Tracer::attach(target.pid(), &[]);
    assert_eq!(patched_bytes(target.pid(), "libstubs.so"), 0);
    let answers = finish(&mut target);
    assert_tickets(&tracer.wait(), &answers, &[]);

    // Here the runtime is loaded by the trampoline's first call.
    assert_all_paired(&run(&ticketed("libstubs.so", "through_stub"), &[]));
}
