//! The collector on made-up streams.

use std::fs;

use npu_trace_common::{bucket_of, flag};

use super::*;
use crate::accelerators::CATALOG;
use crate::model::event::SampledCalls;

const PROCESS: ProcessId = 1;
const ALLOCATE: u32 = 0;
const COPY: u32 = 1;
const SYNC: u32 = 2;
const JOIN: u32 = 3;
const ALL_REDUCE: u32 = 4;
const SEND: u32 = 5;
const FREE: u32 = 6;
const APIS: [&str; 7] = [
    "cuMemAlloc_v2",
    "cuMemcpyHtoD_v2",
    "cuCtxSynchronize",
    "HcclCommInitRootInfo",
    "HcclAllReduce",
    "HcclSend",
    "cuMemFree_v2",
];
const SUCCESS: u64 = 0;
const OUT_OF_MEMORY: u64 = 2;

/// One process, whose slots are those of `APIS`.
struct Job {
    collector: MetricsCollector,
    time_ns: u64,
}

impl Job {
    fn new(folder: Option<Folder>) -> Self {
        let collector = MetricsCollector::new(CollectorConfig::default(), folder);
        let mut job = Self { collector, time_ns: 0 };
        job.start();
        job
    }

    fn start(&mut self) {
        let info = ProcessInfo {
            id: PROCESS,
            pid: 77,
            command: "train".to_owned(),
            probed_functions: APIS.len(),
            // No figure may wait for a profiler's records.
            may_be_profiled: true,
            ..ProcessInfo::default()
        };
        self.send(Metadata::Process(info.into()));
        for (slot, name) in (0..).zip(APIS) {
            let row = CATALOG.apis.iter().find(|api| &*api.name == name).unwrap().row.clone();
            self.send(Metadata::Api { slot, process: PROCESS, row });
        }
    }

    fn send(&mut self, metadata: Metadata) {
        self.collector.metadata(&metadata).unwrap();
    }

    fn event(&mut self, mut event: ProbeEvent, words: &[u64]) {
        self.time_ns += 1000;
        event.time_ns = self.time_ns;
        event.set_words(words, |word| word);
        self.collector.event(&event).unwrap();
    }

    fn enter(&mut self, slot: u32, arguments: &[u64]) {
        self.event(ProbeEvent { slot, ..ProbeEvent::default() }, arguments);
    }

    fn call(&mut self, slot: u32, arguments: &[u64], results: &[u64]) {
        self.enter(slot, arguments);
        self.leave(slot, results);
    }

    /// Ends the call that the latest event began.
    fn leave(&mut self, slot: u32, results: &[u64]) {
        let flags = if results.len() > 1 { flag::OUTPUT[0] } else { 0 };
        let exit =
            ProbeEvent { slot, is_exit: true, flags, first: self.time_ns, ..ProbeEvent::default() };
        self.event(exit, results);
    }

    /// Says that the slot has had so many calls of a microsecond each.
    fn totals(&mut self, slot: u32, calls: u64) {
        let buckets = vec![(bucket_of(1000) as u16, calls)];
        let totals = Totals { slot, calls, total_ns: calls * 1000, buckets, ..Totals::default() };
        self.send(Metadata::Totals(totals));
    }

    fn close_window(&mut self, calls: SampledCalls, is_saturated: bool) {
        let end_ns = self.time_ns;
        let window = SampleWindow { process: PROCESS, end_ns, calls: vec![calls], is_saturated };
        self.send(Metadata::Window(window));
    }

    fn read(&mut self, family: Family, labels: &[(&str, &str)]) -> Option<f64> {
        self.collector.refresh();
        self.collector.snapshot().sum(family, labels)
    }
}

#[test]
fn counters_outlive_a_process_and_its_successor_adds_to_them() {
    let mut job = Job::new(None);
    job.call(ALLOCATE, &[0x10, 4096], &[SUCCESS, 0x7000]);
    job.totals(ALLOCATE, 1);
    assert_eq!(job.read(Family::Memory, &[("process", "train")]), Some(4096.0));
    job.call(COPY, &[0x7000, 0x20, 64], &[SUCCESS]);
    job.send(Metadata::Exit { process: PROCESS });
    assert_eq!(job.read(Family::CopyBytes, &[("direction", "host_to_device")]), Some(64.0));
    assert_eq!(job.read(Family::Memory, &[]), None);

    job.start();
    job.totals(ALLOCATE, 2);
    job.totals(ALLOCATE, 5);
    assert_eq!(job.read(Family::Calls, &[("api", "cuMemAlloc_v2")]), Some(6.0));
    let snapshot = job.collector.snapshot();
    let (_, durations) =
        snapshot.families().find(|(family, _)| *family == Family::Duration).unwrap();
    assert_eq!(durations[0].buckets.as_ref().unwrap().counts()[..2], [6, 0]);
}

#[test]
fn only_frees_of_blocks_from_before_the_trace_are_unknown() {
    let mut job = Job::new(None);
    job.call(ALLOCATE, &[0x10, 4096], &[SUCCESS, 0x7000]);
    job.call(FREE, &[0x7000], &[SUCCESS]);
    assert_eq!(job.read(Family::UnknownFrees, &[]), None);
    for (older_block, expected) in [(0x1000, 1.0), (0x2000, 2.0)] {
        job.call(FREE, &[older_block], &[SUCCESS]);
        job.collector.refresh();
        assert_eq!(job.read(Family::UnknownFrees, &[("kind", "device")]), Some(expected));
    }
}

#[test]
fn sampled_copies_are_scaled_to_those_that_the_job_made() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut job = Job::new(None);
        job.close_window(SampledCalls { slot: COPY, seen: 0, missed: 0 }, false);
        let mut all_seen = 0;
        let mut all_calls = 0;
        let mut all_bytes = 0;
        for _ in 0..10 {
            let calls =
                SampledCalls { slot: COPY, seen: random.u64(1..9), missed: random.u64(..99) };
            let bytes = random.u64(1..5000);
            for _ in 0..calls.seen {
                job.call(COPY, &[0x7000, 0x20, bytes], &[SUCCESS]);
                // A round may end at any point of a window.
                if random.bool() {
                    job.collector.refresh();
                }
            }
            job.close_window(calls, false);
            all_seen += calls.seen;
            all_calls += calls.seen + calls.missed;
            all_bytes += (calls.seen + calls.missed) * bytes;
            job.totals(COPY, all_seen);
        }
        assert_eq!(job.read(Family::Calls, &[]), Some(all_calls as f64), "seed {seed}");
        assert_eq!(job.read(Family::CopyBytes, &[]), Some(all_bytes as f64), "seed {seed}");
    }
}

#[test]
fn a_call_that_a_window_cuts_off_is_counted_once_and_is_not_open() {
    let mut job = Job::new(None);
    job.enter(SYNC, &[]);
    job.totals(SYNC, 1);
    assert!(job.read(Family::OldestCall, &[]) > Some(0.0));
    job.close_window(SampledCalls { slot: SYNC, seen: 1, missed: 3 }, false);
    assert_eq!(job.read(Family::OldestCall, &[]), Some(0.0));
    assert_eq!(job.read(Family::CutCalls, &[("api", "cuCtxSynchronize")]), Some(1.0));
    assert_eq!(job.read(Family::Incomplete, &[("figure", "syncs")]), Some(1.0));
    assert_eq!(job.read(Family::Incomplete, &[]), Some(1.0));
}

#[test]
fn a_sequence_leaves_out_sends_and_is_withdrawn_once_collectives_are_sampled() {
    const COMMUNICATOR: u64 = 0x9000;
    let mut job = Job::new(None);
    let mut join = ProbeEvent { slot: JOIN, ..ProbeEvent::default() };
    join.blobs[0] = Some(b"the communicator's id"[..].into());
    job.event(join, &[8, 0x10, 5, 0x20]);
    job.leave(JOIN, &[SUCCESS, COMMUNICATOR]);
    for _ in 0..3 {
        job.call(ALL_REDUCE, &[0x10, 0x20, 100, 0, 0, COMMUNICATOR, 0], &[SUCCESS]);
    }
    job.call(SEND, &[0x10, 100, 0, 1, COMMUNICATOR, 0], &[SUCCESS]);
    assert_eq!(job.read(Family::Collectives, &[]), Some(4.0));
    assert_eq!(job.read(Family::Sequence, &[("communicator_rank", "5")]), Some(3.0));

    job.close_window(SampledCalls { slot: ALL_REDUCE, seen: 0, missed: 1 }, false);
    assert_eq!(job.read(Family::Sequence, &[]), None);
}

#[test]
fn a_call_whose_exit_may_have_been_lost_is_not_open() {
    let mut job = Job::new(None);
    job.enter(SYNC, &[]);
    job.send(Metadata::Totals(Totals {
        slot: SYNC,
        calls: 1,
        lost_events: 1,
        ..Totals::default()
    }));
    assert_eq!(job.read(Family::OldestCall, &[]), Some(0.0));
    assert_eq!(job.read(Family::LostEvents, &[]), Some(1.0));
}

#[test]
fn repeated_failures_make_one_incident_whose_recording_tells_of_the_sampling() {
    let path = npu_trace_tests::tempdir().unwrap();
    let mut job = Job::new(Some(Folder::open(path.path(), 1 << 20).unwrap()));
    job.call(COPY, &[0x7000, 0x20, 64], &[SUCCESS]);
    job.totals(COPY, 1);
    job.close_window(SampledCalls { slot: COPY, seen: 1, missed: 2 }, false);
    job.close_window(SampledCalls { slot: COPY, seen: 0, missed: 30 }, true);
    job.close_window(SampledCalls { slot: COPY, seen: 0, missed: 7 }, true);
    for _ in 0..3 {
        job.call(ALLOCATE, &[0x10, 1 << 50], &[OUT_OF_MEMORY, 0]);
        assert_eq!(job.read(Family::Incidents, &[("reason", "allocation")]), Some(1.0));
    }
    drop(job);

    let files = Vec::from_iter(fs::read_dir(path.path()).unwrap().flatten());
    assert_eq!(files.len(), 1);
    let mut analysis = Analysis::new(crate::analysis::NoRecords);
    crate::recording::read(&files[0].path(), &mut analysis).unwrap();
    let sampled = analysis.summary().apis[0].row.sampled.unwrap();
    assert_eq!(sampled.estimated_calls, 40);
    assert!(sampled.may_be_far_more);
}
