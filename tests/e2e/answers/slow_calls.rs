//! `--slower-than`. Load can make any call slow, so only the calls that sleep are counted.

use npu_trace_tests::*;

use crate::support::*;

const LIMIT_NS: u64 = 50_000_000;

#[test]
fn only_slow_calls_are_recorded_and_all_are_counted() {
    let trace = trace(&mut habit("stalls", 1), &["--slower-than", "50ms", "--print"]);
    let (summary, records) = (&trace.summary, trace.records());
    assert_eq!(summary["meta"]["slower_than_ns"], LIMIT_NS);
    for (name, calls) in [("aclrtSynchronizeStream", 303), ("aclrtMemcpyAsync", 300)] {
        let api = api(summary, name);
        let in_buckets: u64 =
            table(api, "histogram").iter().map(|bucket| number(&bucket["count"])).sum();
        assert_eq!([number(&api["calls"]), in_buckets], [calls; 2]);
    }
    // Totals of the slow copies alone would mislead.
    assert_eq!(summary["copies"], json!([]));
    assert_ne!(summary["coverage"]["notes"], json!([]));

    let recorded = of_type(&records, "call");
    assert_eq!(table(summary, "slow_calls").len(), recorded.len());
    assert_eq!(trace.stderr.lines().filter(|line| line.contains(") = 0")).count(), recorded.len());
    let mut sleepers = vec![];
    for call in recorded {
        let duration = number(&call["end_ns"]) - number(&call["start_ns"]);
        assert!(duration >= LIMIT_NS, "{call}");
        let slow = row(summary, "slow_calls", json!({"start_ns": call["start_ns"]}));
        assert_fields(
            slow,
            json!({"name": call["name"], "tid": call["tid"], "duration_ns": duration}),
        );
        if call["args"]["stream"] == "0x1" {
            assert_eq!(functions(&slow["stack"])[..2], ["stalls", "main"]);
            assert_wall_clock(&summary["meta"], slow);
            sleepers.push(string(&call["name"]));
        }
    }
    let sync = "aclrtSynchronizeStream";
    assert_eq!(sleepers, [sync, sync, sync, "aclrtLaunchHostFunc"]);

    let screen = screen(&trace.recording, &[]);
    let (_, section) = screen.split_once("SLOW CALLS").expect(&screen);
    line_with(section, &["stalls"]);
}

fn seconds_of_day(utc: &Value) -> f64 {
    let time = string(utc)[11..].trim_end_matches(char::is_alphabetic).trim();
    time.split(':').fold(0.0, |sum, part| sum * 60.0 + part.parse::<f64>().unwrap())
}

#[track_caller]
fn assert_wall_clock(meta: &Value, slow: &Value) {
    const DAY: f64 = 86400.0;
    let since_start = (number(&slow["start_ns"]) - number(&meta["start_ns"])) as f64 / 1e9;
    let error = seconds_of_day(&slow["utc"]) - seconds_of_day(&meta["start_utc"]) - since_start;
    assert!((error + 1.5).rem_euclid(DAY) < 3.0, "{slow} in {meta}");
}
