//! Recordings from several hosts, in one report and one export.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use npu_trace_tests::*;

use super::tools::{count, python, read_with, timeline};
use crate::support::*;

const LATER_NS: u64 = 30_000_000_000;

/// The job, traced under a host name that is known.
fn trace_on_node_0() -> Trace {
    let mut target = Child::ready(&mut job(0, "profiled"));
    let mut attach = npu_trace();
    let rename = || {
        // SAFETY: the name has this length. It changes only in the new namespace.
        let failed = unsafe {
            libc::unshare(libc::CLONE_NEWUTS) != 0 || libc::sethostname(c"node0".as_ptr(), 5) != 0
        };
        if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
    };
    // SAFETY: `rename` makes only system calls.
    unsafe { attach.pre_exec(rename) };
    let tracer = Tracer::start(attach.args(["attach", "-p", &target.pid().to_string()]));
    let (status, stdout, _) = target.finish();
    assert!(status.success());
    let mut trace = tracer.wait();
    trace.answers = json_lines(stdout.trim_start_matches("ready\n"));
    trace
}

/// A copy as that rank's host would have made it, with the same PID, `LATER_NS` after the rank before.
fn move_to_host(trace: &Trace, rank: u32) -> PathBuf {
    let copy = trace.recording.with_file_name(format!("node{rank}.npt"));
    let start = string(&trace.summary["meta"]["start_utc"]);
    let moved = format!("{}{:02}{}", &start[..17], 30 * rank, &start[19..]);
    let mut rewrite = python("exports_rewrite.py");
    rewrite.arg(&trace.recording).arg(&copy).args([start, &moved]);
    rewrite.args([r#""host":"node0""#, &format!(r#""host":"node{rank}""#)]);
    text(rewrite.args([r#""rank":0"#, &format!(r#""rank":{rank}"#)]));
    copy
}

fn assert_reported(trace: &Trace, recordings: &[&Path]) {
    let pid = &facts(trace)["pid"];
    let screen = text(npu_trace().arg("report").args(recordings));
    let summary = text(npu_trace().args(["report", "--json"]).args(recordings));
    let summary: Value = serde_json::from_str(&summary).unwrap();
    for (rank, host) in ["node0", "node1"].into_iter().enumerate() {
        assert!(screen.contains(&format!("pid {pid}  rank {rank}  {host}")), "{screen}");
        assert!(screen.contains(&format!("rank {rank} {host} pid {pid} device 0")), "{screen}");
        row(&summary, "processes", json!({"host": host, "pid": pid, "rank": rank}));
        let launches = kernels(trace)["gemm"].0;
        row(&summary, "kernels", json!({"host": host, "name": "gemm", "launches": launches}));
        row(&summary, "recordings", json!({"host": host, "shift_ns": rank as u64 * LATER_NS}));
    }
    assert!(screen.contains("2 hosts are aligned by their wall clocks"), "{screen}");
    let length_ns = number(&trace.summary["meta"]["duration_ns"]);
    assert_eq!(summary["meta"]["duration_ns"], length_ns + LATER_NS);
}

fn assert_on_one_timeline(trace: &Trace, recordings: &[&Path]) {
    let timeline = timeline(&exported(recordings, "perfetto", &[]));
    let [first, second] = [0, 1].map(|rank| {
        let process = format!("rank {rank} node{rank} pid {} job 0 profiled", facts(trace)["pid"]);
        row(&timeline, "slices", json!({"process": process, "name": "cudaFree"}))
    });
    assert_ne!(first["pid"], second["pid"]);
    assert_eq!(number(&second["start_ns"]) - number(&first["start_ns"]), LATER_NS);
    let notes = rows(&timeline, "slices", json!({"track": "npu-trace notes"}));
    assert!(string(&notes[0]["name"]).contains("wall clocks"));

    let kineto = json_file(&exported(recordings, "kineto", &[]));
    let frees = rows(&kineto, "traceEvents", json!({"name": "cudaFree"}));
    // Records come in order of time, whichever recording was named first.
    let [earlier, later] = [0, 1].map(|index| frees[index]["ts"].as_f64().unwrap());
    assert_eq!(((later - earlier) * 1000.0).round(), LATER_NS as f64);
    assert_ne!(frees[0]["pid"], frees[1]["pid"]);
    assert!(string(&kineto["notes"][0]).contains("wall clocks"));
}

fn assert_in_one_table(trace: &Trace, recordings: &[&Path]) {
    let launches = of_type(&trace.answers, "kernel").len();
    let records = json!({"all": json_lines(&text(&mut exporting(recordings, "jsonl")))});
    let table = read_with("exports_csv.py", &exported(recordings, "csv", &[]));
    let database = exported(recordings, "sqlite", &[]);
    let folded = text(&mut exporting(recordings, "folded"));
    for (rank, host) in ["node0", "node1"].into_iter().enumerate() {
        let kernels = |rank: Value| json!({"type": "kernel", "host": host, "process_rank": rank});
        assert_eq!(rows(&records, "all", kernels(rank.into())).len(), launches);
        assert_eq!(rows(&table, "rows", kernels(rank.to_string().into())).len(), launches);
        let theirs =
            format!("JOIN processes ON id = process WHERE host = '{host}' AND rank = {rank}");
        assert_eq!(count(&database, &format!("kernels {theirs}")), launches as u64);
        assert!(folded.contains(&format!("rank {rank} {host} pid")), "{folded}");
    }
    assert_eq!(count(&database, "notes WHERE text LIKE '%wall clocks%'"), 1);
}

#[test]
fn equal_pids_stay_apart_on_one_clock_whose_assumption_is_stated() {
    let trace = trace_on_node_0();
    let later = move_to_host(&trace, 1);
    let earlier = move_to_host(&trace, 0);
    let recordings = [&*later, &earlier];
    assert_reported(&trace, &recordings);
    assert_on_one_timeline(&trace, &recordings);
    assert_in_one_table(&trace, &recordings);
    for format in FORMATS {
        let stderr = stderr_of(exporting(&recordings, format).args(["-o", "/dev/null"]), 0);
        assert!(stderr.contains("wall clocks"), "{format}: {stderr}");
    }
}
