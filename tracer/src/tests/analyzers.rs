//! Each analyzer, on a stream whose right answer follows from the calls that the test makes.

use serde_json::{Value, json};

use super::stream::*;
use crate::analysis::{Analysis, NoRecords, Sink};
use crate::model::event::{Gap, GapKind, Metadata, MissedFrees};
use crate::model::record::{Activity, Record};

const MIB: u64 = 1 << 20;
const OUT_OF_MEMORY: u64 = 2;

fn allocate(stream: &mut Stream, address: u64, bytes: u64) {
    stream.call("cuMemAlloc_v2", &[("address", address), ("bytes", bytes)]);
}

fn free(stream: &mut Stream, address: u64) {
    stream.call("cuMemFree_v2", &[("address", address)]);
}

fn findings(summary: &Value) -> Vec<&str> {
    summary["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["kind"].as_str().unwrap())
        .collect()
}

/// These fields of each row of a table.
fn columns(summary: &Value, table: &str, fields: &[&str]) -> Value {
    let rows = summary[table].as_array().unwrap().iter();
    rows.map(|row| Value::from_iter(fields.iter().map(|&field| row[field].clone()))).collect()
}

#[test]
fn memory_that_is_released_but_mapped_stays_live_at_its_site_until_it_is_unmapped() {
    let mut stream = Stream::new();
    for block in 1..=3 {
        stream.call(
            "cuMemCreate",
            &[("handle", block), ("bytes", 100 * MIB), ("location", 1), ("device", 0)],
        );
        stream
            .call("cuMemMap", &[("address", block << 40), ("bytes", 100 * MIB), ("handle", block)]);
        stream.call("cuMemRelease", &[("handle", block)]);
    }
    stream.call("cuMemUnmap", &[("address", 1 << 40), ("bytes", 100 * MIB)]);
    let summary = stream.summary();
    let expected = json!([[200 * MIB, 300 * MIB]]);
    assert_eq!(columns(&summary, "memory", &["live_bytes", "peak_bytes"]), expected);
    assert_eq!(columns(&summary, "allocation_sites", &["live_bytes", "bytes_at_peak"]), expected);
}

#[test]
fn a_failed_free_leaves_its_block_and_the_first_out_of_memory_is_kept() {
    let mut stream = Stream::new();
    allocate(&mut stream, 0x1000, 64);
    let refused = stream.enter("cuMemFree_v2", &[("address", 0x1000)]);
    stream.leave(refused, 1);
    for bytes in [MIB, 2 * MIB] {
        let too_large = stream.enter("cuMemAlloc_v2", &[("bytes", bytes)]);
        stream.leave(too_large, OUT_OF_MEMORY);
    }
    let summary = stream.summary();
    assert_eq!(
        columns(&summary, "allocation_sites", &["live_bytes", "allocations", "bytes_at_oom"]),
        json!([[64, 1, 64]])
    );
    assert_eq!(
        columns(&summary, "out_of_memory", &["requested_bytes", "live_bytes"]),
        json!([[MIB, 64]])
    );
}

/// Six seconds in which a job takes a block every 100 ms, and frees an older one when told to.
fn growing_job(frees_an_older_block: impl Fn(u64) -> bool) -> Value {
    let mut stream = Stream::new();
    for step in 0..60 {
        if frees_an_older_block(step) {
            free(&mut stream, 0x7000_0000 + step);
        }
        allocate(&mut stream, 0x1000 + step, 10 * MIB);
        stream.wait(100 * MILLISECOND);
    }
    stream.summary()
}

#[test]
fn growth_is_claimed_only_where_no_block_of_unknown_size_was_freed() {
    assert_eq!(findings(&growing_job(|_| false)), ["memory_growth"]);
    assert_eq!(findings(&growing_job(|step| step == 2)), ["memory_growth"]);
    assert_eq!(findings(&growing_job(|_| true)), [""; 0]);
    assert_eq!(findings(&growing_job(|step| step % 35 == 0)), [""; 0]);
}

#[test]
fn a_blind_interval_puts_in_doubt_only_the_blocks_that_were_live_in_it() {
    let live_bytes = |is_allocated_before| {
        let mut stream = Stream::new();
        let start_ns = stream.now_ns;
        allocate(&mut stream, 0x1000, 64);
        let since_ns = if is_allocated_before { stream.now_ns } else { start_ns };
        let missed_frees = Some(MissedFrees { pid: pid_of(1), since_ns });
        stream.send(Metadata::Gap(Gap {
            kind: GapKind::Blind,
            count: 1,
            sentence: "Blind.".into(),
            missed_frees,
        }));
        columns(&stream.summary(), "memory", &["live_bytes"])
    };
    assert_eq!(live_bytes(true), json!([[null]]));
    assert_eq!(live_bytes(false), json!([[64]]));
}

fn launch(stream: &mut Stream, function: u64, on: u64) {
    stream.call("cuLaunchKernel", &[("function", function), ("stream", on)]);
}

fn all_reduce(stream: &mut Stream) {
    stream.call("ncclAllReduce", &[("count", 8), ("type", 7), ("communicator", 0xc0)]);
}

fn join(stream: &mut Stream, id: u64, rank: u64) {
    stream.call(
        "ncclCommInitRank",
        &[("communicator", 0xc0), ("ranks", 2), ("id", id), ("rank", rank)],
    );
}

#[test]
fn nothing_that_a_program_made_outlives_an_exec() {
    let mut stream = Stream::new();
    allocate(&mut stream, 0x1000, 64);
    stream.call("cuStreamCreate", &[("stream", 5)]);
    stream.call(
        "cuModuleGetFunction",
        &[("function", 9), ("name", u32::from_le_bytes(*b"gemm").into())],
    );
    launch(&mut stream, 9, 5);
    stream.call("cuStreamBeginCapture", &[("stream", 5)]);
    stream.call("cuGraphLaunch", &[("graph", 3)]);
    stream.call("aclshmemx_init_attr", &[("bytes", 4096)]);
    let slice = stream.enter("aclshmem_malloc", &[("bytes", 128)]);
    stream.leave(slice, 0x5000);
    join(&mut stream, 77, 1);
    stream.exec();

    launch(&mut stream, 9, 5);
    stream.call("cuGraphLaunch", &[("graph", 3)]);
    all_reduce(&mut stream);
    let summary = stream.summary();
    assert_eq!(columns(&summary, "memory", &["live_bytes", "peak_bytes"]), json!([[0, 64]]));
    assert_eq!(
        columns(&summary, "resources", &["kind", "created", "live"]),
        json!([["stream", 1, 0]])
    );
    assert_eq!(
        columns(&summary, "kernels", &["name", "launches"]),
        json!([["0x9", 1], ["gemm", 1]])
    );
    assert_eq!(columns(&summary, "graphs", &["replays"]), json!([[1], [1]]));
    assert_eq!(columns(&summary, "heaps", &["live_bytes", "peak_bytes"]), json!([[0, 128]]));
    assert_eq!(
        columns(&summary, "collectives", &["communicator_id", "sequence_from"]),
        json!([[null, "attach"]])
    );
}

#[test]
fn captured_launches_belong_to_their_graph_and_are_not_counted_as_run() {
    let mut stream = Stream::new();
    stream.call("cuStreamBeginCapture", &[("stream", 5)]);
    for on in [5, 5, 6] {
        launch(&mut stream, 9, on);
    }
    stream.call("cuStreamEndCapture", &[("stream", 5), ("graph", 1)]);
    stream.call("cuGraphInstantiateWithFlags", &[("graph", 2), ("source", 1)]);
    stream.call("cuGraphDestroy", &[("graph", 1)]);
    (0..4).for_each(|_| stream.call("cuGraphLaunch", &[("graph", 2)]));
    let summary = stream.summary();
    assert_eq!(
        columns(&summary, "graphs", &["graph", "captured_launches", "replays"]),
        json!([["0x2", 2, 4]])
    );
    assert_eq!(columns(&summary, "kernels", &["launches"]), json!([[1]]));
    assert_eq!(columns(&summary, "resources", &["kind", "live", "peak"]), json!([["graph", 1, 2]]));
}

#[test]
fn a_full_table_is_counted_and_makes_the_coverage_incomplete() {
    let mut stream = Stream::new();
    (0..4096 + 3).for_each(|_| stream.call("aclshmemx_init_attr", &[("bytes", 1)]));
    let coverage = &stream.summary()["coverage"];
    assert_eq!((&coverage["evictions"], &coverage["complete"]), (&json!(3), &json!(false)));
}

#[test]
fn a_thread_that_mostly_waits_is_found_and_one_that_seldom_does_is_not() {
    let findings_with = |api: &str, waiting_ms: u64| {
        let mut stream = Stream::new();
        for _ in 0..100 {
            let call = stream.enter(api, &[]);
            stream.wait(waiting_ms * MILLISECOND + MILLISECOND / 2);
            stream.leave(call, 0);
            stream.wait((100 - waiting_ms) * MILLISECOND - MILLISECOND / 2);
        }
        columns(&stream.summary(), "findings", &["text"])
    };
    assert_eq!(
        findings_with("cuCtxSynchronize", 60),
        json!([["The main thread waits in syncs 60% of the time"]])
    );
    assert_eq!(findings_with("cuCtxSynchronize", 20), json!([]));
    assert_eq!(
        findings_with("cuMemcpyDtoH_v2", 15),
        json!([["A thread is blocked 15% of the time by 100 synchronous copies"]])
    );
}

#[test]
fn nested_ranges_end_innermost_first_and_an_open_one_is_given_at_the_end() {
    struct Ranges(Vec<(String, bool)>);
    impl Sink for Ranges {
        fn record(&mut self, record: &Record) {
            if let Activity::Marker(marker) = &record.activity {
                self.0.push((marker.text.as_deref().unwrap().to_owned(), marker.end_ns.is_some()));
            }
        }
    }
    let mut stream = Stream::new();
    for text in [b"step", b"loss"] {
        stream.call("roctxRangePushA", &[("text", u32::from_le_bytes(*text).into())]);
    }
    stream.call("roctxRangePop", &[]);
    let mut analysis = Analysis::new(Ranges(Vec::new()));
    stream.feed(&mut analysis);
    analysis.finish();
    assert_eq!(analysis.sink.0, [("loss".to_owned(), true), ("step".to_owned(), false)]);
}

/// A rank on a host of its own, which comes to each of its collectives this much after the step's start.
fn rank_on_host(rank: u32, rounds: u64, delay_ns: impl Fn(u64) -> u64) -> Vec<u8> {
    // The hosts were booted at different times.
    let mut stream = Stream::on_host(&format!("node{rank}"), u64::from(900 - 400 * rank) * SECOND);
    stream.start(Some(rank));
    let start_ns = stream.now_ns + MILLISECOND;
    join(&mut stream, 77, rank.into());
    for round in 0..rounds {
        stream.now_ns = start_ns + round * 20 * MILLISECOND + delay_ns(round);
        all_reduce(&mut stream);
    }
    stream.record()
}

fn late_rank_in(files: &[Vec<u8>]) -> Value {
    columns(
        &serde_json::to_value(merged_summary(files)).unwrap(),
        "findings",
        &["kind", "host", "text"],
    )
}

#[test]
fn the_late_rank_is_found_across_hosts_however_long_the_recordings_are() {
    // More rounds than are kept open, which works only if the recordings take turns.
    let files = [rank_on_host(0, 5000, |_| 0), rank_on_host(1, 5000, |_| 5 * MILLISECOND)];
    let text = "Rank 1 arrives last at 5,000 of 5,000 collectives, by 5.0 ms on average, if the hosts' clocks agree";
    assert_eq!(late_rank_in(&files), json!([["late_rank", "node1", text]]));
}

#[test]
fn ranks_that_take_turns_or_are_recorded_twice_are_not_late() {
    let every_other =
        |rank| rank_on_host(rank, 100, |round| (round + u64::from(rank)) % 2 * 5 * MILLISECOND);
    assert_eq!(late_rank_in(&[every_other(0), every_other(1)]), json!([]));
    assert_eq!(late_rank_in(&[every_other(0), every_other(0), every_other(1)]), json!([]));
}

#[test]
fn a_trace_without_end_keeps_nothing_of_the_ranks_that_it_forgets() {
    let mut stream = Stream::on_host("host", SECOND);
    for rank in 0..2 {
        stream.start(Some(rank));
        join(&mut stream, 77, rank.into());
    }
    for _ in 0..30 {
        for process in [1, 2] {
            stream.process = process;
            stream.wait(5 * MILLISECOND);
            all_reduce(&mut stream);
        }
    }
    let mut analysis = Analysis::new(NoRecords);
    stream.feed(&mut analysis);
    assert_eq!(analysis.summary().findings[0].pid, pid_of(2));
    analysis.forget(2);
    assert!(analysis.summary().findings.is_empty());
}
