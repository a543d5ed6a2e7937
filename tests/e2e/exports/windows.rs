//! `--from` and `--to` on the text formats.

use npu_trace_tests::*;

use crate::support::*;

#[test]
fn each_half_of_a_job_has_its_own_launches() {
    let trace = trace(&mut job(1, "plain"), &[]);
    for (option, half) in [("--to", "first"), ("--from", "second")] {
        let part =
            |format| text(exporting(&[&trace.recording], format).args([option, &middle(&trace)]));
        let launches = launches_in(&trace, half);
        assert_eq!(of_type(&json_lines(&part("jsonl")), "kernel").len(), launches);
        assert_eq!(
            part("csv").lines().filter(|line| line.starts_with("\"kernel\"")).count(),
            launches
        );
        let kineto = serde_json::from_str(&part("kineto")).unwrap();
        assert_eq!(rows(&kineto, "traceEvents", json!({"name": "cuLaunchKernel"})).len(), launches);
        assert_eq!(part("folded").contains("cudaMalloc"), half == "first");
        assert_eq!(part("folded").contains("cudaFree"), half == "second");
    }
}

#[test]
fn a_time_in_utc_is_the_same_moment_as_the_time_since_the_start() {
    let folder = tempdir().unwrap();
    let sample = sample_in(&folder);
    let meta = report(&sample)["meta"].take();
    let all = export(&sample);
    let (second, fraction) = string(&meta["start_utc"]).split_once('.').unwrap();
    let start_ns: u64 = fraction.trim_end_matches('Z').parse().unwrap();
    let since_ns = number(&of_type(&all, "call")[10]["start_ns"]) - number(&meta["start_ns"]);
    let (minute, second) = second.rsplit_once(':').unwrap();
    let ns = second.parse::<u64>().unwrap() * 1_000_000_000 + start_ns + since_ns;
    let utc = format!("{minute}:{:02}.{:09}Z", ns / 1_000_000_000, ns % 1_000_000_000);
    for to in [utc, format!("{since_ns}ns")] {
        let records = json_lines(&text(exporting(&[&sample], "jsonl").args(["--to", &to])));
        assert_eq!(of_type(&records, "call").len(), 10, "{to}");
    }
}
