//! The orders of events that real threads produce only now and then.

use npu_trace_common::{doorbell, flag};

use crate::accelerators::CATALOG;
use crate::analysis::{Analysis, Sink};
use crate::base::clock::ClockSample;
use crate::model::event::{Consumer, Metadata, ProbeEvent, ProcessInfo};
use crate::model::record::{Activity, Record};
use crate::model::summary::DispatchRow;

const SIGNAL: u64 = 0x1000;
const STORE: u32 = 0;
const DISPATCH: u32 = 1;
const DONE: u32 = 2;
const KERNEL: u8 = 2;
const INVALID: u8 = 1;

struct Records(Vec<Record>);

impl Sink for Records {
    fn record(&mut self, record: &Record) {
        self.0.push(record.clone());
    }
}

struct Trace(Analysis<Records>);

impl Trace {
    fn new() -> Self {
        let mut analysis = Analysis::new(Records(Vec::new()));
        let info = ProcessInfo { reads_dispatches: true, has_helper: true, ..Default::default() };
        analysis.metadata(&Metadata::Process(info.into())).unwrap();
        let names = ["hsa_signal_store_relaxed", "npu_trace_hsa_dispatch", "npu_trace_hsa_done"];
        for (slot, name) in (0..).zip(names) {
            let row = CATALOG.get(name).unwrap().row.clone();
            analysis.metadata(&Metadata::Api { slot, process: 0, row }).unwrap();
        }
        Self(analysis)
    }

    fn event(&mut self, slot: u32, tid: u32, words: &[u64], types: &[u8]) {
        let mut event = ProbeEvent { slot, tid, flags: flag::NO_RETURN, ..Default::default() };
        event.word_count = words.len() as u8;
        event.words[..words.len()].copy_from_slice(words);
        event.blobs[0] = Some(types.iter().flat_map(|&kind| [kind; 64]).collect());
        self.0.event(&event).unwrap();
    }

    fn ring(&mut self, tid: u32, first: u64, rung: u64, types: &[u8]) {
        self.event(STORE, tid, &[SIGNAL, rung, doorbell::READ, 0x2000, 1, first], types);
    }

    fn ring_wrapped(&mut self, tid: u32, rung: u64) {
        self.event(STORE, tid, &[SIGNAL, rung, doorbell::OTHER_SIGNAL, 0, 0, 0], &[]);
    }

    fn submit(&mut self, tid: u32, index: u64) {
        self.event(DISPATCH, tid, &[index + 1, SIGNAL, index, 1, 0, 0], &[KERNEL]);
    }

    /// Each dispatch's index and thread.
    fn finish(mut self) -> (Vec<(u64, u32)>, DispatchRow) {
        self.0.finish();
        let described = |record: &Record| match &record.activity {
            Activity::Kernel(kernel) => Some((kernel.dispatch.as_ref()?.queue_index, record.tid?)),
            _ => None,
        };
        let mut dispatches: Vec<_> = self.0.sink.0.iter().filter_map(described).collect();
        dispatches.sort_unstable();
        (dispatches, self.0.summary().dispatches.remove(0).row)
    }
}

#[test]
fn threads_that_ring_out_of_order_each_keep_their_own_packet() {
    let mut trace = Trace::new();
    trace.ring(30, 0, 2, &[KERNEL, INVALID, KERNEL]);
    trace.ring(20, 1, 1, &[KERNEL]);
    trace.ring(10, 0, 0, &[KERNEL]);
    trace.ring(10, 2, 2, &[KERNEL]);
    let (dispatches, row) = trace.finish();
    assert_eq!((dispatches, row.gaps), (vec![(0, 10), (1, 20), (2, 30)], 0));
}

#[test]
fn skipped_indices_are_counted_however_many_there_are() {
    let mut trace = Trace::new();
    trace.ring(10, 0, 0, &[KERNEL]);
    trace.ring(10, 1 << 40, 1 << 40, &[KERNEL]);
    let (dispatches, row) = trace.finish();
    assert_eq!((dispatches.len(), row.gaps, row.failed_reads), (2, (1 << 40) - 1, 0));

    let mut trace = Trace::new();
    trace.ring(10, u64::MAX, u64::MAX, &[KERNEL, KERNEL]);
    trace.ring(10, 7, 3, &[]);
    assert_eq!(trace.finish().1.failed_reads, 1);
}

#[test]
fn a_dispatch_that_another_thread_hands_to_the_hardware_belongs_to_its_ring() {
    let mut trace = Trace::new();
    trace.ring_wrapped(10, 0);
    trace.submit(10, 0);
    // The ring was full, so the runtime's own thread submits this one.
    trace.ring_wrapped(20, 1);
    trace.submit(99, 1);
    // This ring takes along a packet whose own ring comes later.
    trace.ring_wrapped(40, 3);
    trace.submit(40, 2);
    trace.submit(40, 3);
    trace.ring_wrapped(30, 2);
    for token in [2, 1, 1, 77] {
        trace.event(DONE, 99, &[token, 100, 200], &[]);
    }
    let (dispatches, row) = trace.finish();
    assert_eq!((dispatches, row.timed), (vec![(0, 10), (1, 20), (2, 30), (3, 40)], 2));
}

#[test]
fn a_dispatch_that_ends_before_its_ring_waits_for_it() {
    let mut trace = Trace::new();
    trace.ring_wrapped(10, 0);
    for (tid, index) in [(10, 0), (99, 1), (99, 2), (99, 3), (99, 4)] {
        trace.submit(tid, index);
    }
    for token in 1..=3 {
        trace.event(DONE, 99, &[token, 100, 200], &[]);
    }
    let much_later = ClockSample { monotonic_ns: 1 << 40, realtime_ns: 0, ticks: 0 };
    trace.0.metadata(&Metadata::Clock(much_later)).unwrap();
    trace.ring_wrapped(20, 1);
    trace.ring_wrapped(30, 4);
    assert_eq!(trace.finish().0, [(0, 10), (1, 20), (2, 30), (3, 30), (4, 30)]);
}
