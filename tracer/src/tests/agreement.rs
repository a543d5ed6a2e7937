//! Random jobs, of which every output must give the calls, bytes and live memory that the job
//! itself has counted.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use clap::Parser;
use fastrand::Rng;
use prost::Message;
use serde_json::Value;

use super::stream::*;
use crate::base::units;
use crate::commands::export::{self, Export};
use crate::model::summary::{ApiRow, Summary};
use crate::report::metrics::Family;
use crate::report::text::memory;
use crate::report::tui::TopModel;
use crate::report::tui::testing::{Pane, figures};
use crate::service::{CollectorConfig, MetricsCollector};

const SEEDS: u64 = 40;
const STEPS: usize = 150;

/// By API, for all processes together.
type Calls = BTreeMap<String, u64>;

#[derive(Default, Debug, PartialEq)]
struct Truth {
    calls: Calls,
    call_ns: u64,
    copied_bytes: u64,
    /// What successful allocations asked for.
    allocated_bytes: u64,
    live_bytes: u64,
}

/// Physical memory, which lives for as long as it has a handle or a mapping.
struct Physical {
    bytes: u64,
    handle: Option<u64>,
    mappings: Vec<u64>,
}

/// What a driver would know of one process.
#[derive(Default)]
struct Heap {
    blocks: BTreeMap<u64, u64>,
    physical: Vec<Physical>,
}

struct Job {
    random: Rng,
    stream: Stream,
    heaps: Vec<Heap>,
    truth: Truth,
    next_address: u64,
}

impl Job {
    fn run(seed: u64) -> Self {
        let mut job = Self {
            random: Rng::with_seed(seed),
            stream: Stream::on_host("host", 100 * SECOND),
            heaps: Vec::new(),
            truth: Truth::default(),
            next_address: 1 << 40,
        };
        for rank in 0..job.random.u32(1..4) {
            job.stream.start(Some(rank));
            job.heaps.push(Heap::default());
        }
        (0..STEPS).for_each(|_| job.step());
        for Heap { blocks, physical } in &job.heaps {
            let held = physical
                .iter()
                .filter(|memory| memory.handle.is_some() || !memory.mappings.is_empty());
            job.truth.live_bytes +=
                blocks.values().sum::<u64>() + held.map(|memory| memory.bytes).sum::<u64>();
        }
        job
    }

    /// Says whether the call succeeded.
    fn call(&mut self, api: &str, arguments: &[(&str, u64)]) -> bool {
        let succeeds = self.random.u8(..8) != 0;
        let entered = self.stream.enter(api, arguments);
        let start_ns = self.stream.now_ns;
        self.stream.wait(self.random.u64(1..5 * MILLISECOND));
        self.stream.leave(entered, u64::from(!succeeds));
        *self.truth.calls.entry(api.to_owned()).or_default() += 1;
        self.truth.call_ns += self.stream.now_ns - start_ns;
        succeeds
    }

    fn step(&mut self) {
        let index = self.random.usize(..self.heaps.len());
        self.stream.process = index as u32 + 1;
        self.stream.thread = self.random.u32(..3);
        let mut heap = std::mem::take(&mut self.heaps[index]);
        match self.random.u8(..100) {
            0 => {
                self.stream.exec();
                heap = Heap::default();
            }
            1..5 => self.stream.tick(),
            5..35 => self.use_blocks(&mut heap),
            35..75 => self.use_physical_memory(&mut heap),
            75..90 => {
                let api = self.random.choice(["cuMemcpyHtoD_v2", "cuMemcpyDtoHAsync_v2"]).unwrap();
                let bytes = self.random.u64(..1 << 30);
                if self.call(api, &[("bytes", bytes)]) {
                    self.truth.copied_bytes += bytes;
                }
            }
            _ => _ = self.call("cuLaunchKernel", &[("function", 9)]),
        }
        self.heaps[index] = heap;
    }

    /// There are few addresses, so each is used again and again.
    fn use_blocks(&mut self, heap: &mut Heap) {
        let address = self.random.u64(1..8) << 32;
        let bytes = self.random.u64(1..1 << 30);
        if let Some(held) = heap.blocks.remove(&address) {
            if !self.call("cuMemFree_v2", &[("address", address)]) {
                heap.blocks.insert(address, held);
            }
        } else if self.call("cuMemAlloc_v2", &[("address", address), ("bytes", bytes)]) {
            heap.blocks.insert(address, bytes);
            self.truth.allocated_bytes += bytes;
        }
    }

    fn use_physical_memory(&mut self, heap: &mut Heap) {
        let handle = self.random.u64(1..4);
        let held = heap.physical.iter().position(|memory| memory.handle == Some(handle));
        let mapped = heap.physical.iter().position(|memory| !memory.mappings.is_empty());
        match (self.random.u8(..4), held, mapped) {
            (0, _, Some(mapped)) => {
                let Physical { bytes, mappings, .. } = &mut heap.physical[mapped];
                if self.call("cuMemUnmap", &[("address", mappings[0]), ("bytes", *bytes)]) {
                    mappings.remove(0);
                }
            }
            (1, Some(held), _) => {
                if self.call("cuMemRelease", &[("handle", handle)]) {
                    heap.physical[held].handle = None;
                }
            }
            (_, Some(held), _) => {
                let Physical { bytes, mappings, .. } = &mut heap.physical[held];
                self.next_address += 1 << 30;
                if self.call(
                    "cuMemMap",
                    &[("address", self.next_address), ("bytes", *bytes), ("handle", handle)],
                ) {
                    mappings.push(self.next_address);
                }
            }
            (_, None, _) => {
                let bytes = self.random.u64(1..1 << 30);
                let device = self.random.u64(..2);
                if self.call(
                    "cuMemCreate",
                    &[("handle", handle), ("bytes", bytes), ("location", 1), ("device", device)],
                ) {
                    heap.physical.push(Physical {
                        bytes,
                        handle: Some(handle),
                        mappings: Vec::new(),
                    });
                    self.truth.allocated_bytes += bytes;
                }
            }
        }
    }
}

fn calls_in<'a>(apis: impl IntoIterator<Item = &'a ApiRow>) -> Calls {
    let mut calls = Calls::new();
    apis.into_iter().for_each(|api| *calls.entry(api.name.to_string()).or_default() += api.calls);
    calls
}

fn counted<T: ToString>(names: impl IntoIterator<Item = T>) -> Calls {
    let mut calls = Calls::new();
    names.into_iter().for_each(|name| *calls.entry(name.to_string()).or_default() += 1);
    calls
}

fn check_summary(summary: &Summary, truth: &Truth) {
    assert_eq!(calls_in(summary.apis.iter().map(|of| &of.row)), truth.calls);
    assert_eq!(
        summary.copies.iter().map(|of| of.row.bytes.unwrap()).sum::<u64>(),
        truth.copied_bytes
    );
    assert_eq!(
        summary.memory.iter().map(|of| of.row.live_bytes.unwrap()).sum::<u64>(),
        truth.live_bytes
    );
    assert_eq!(
        summary.allocation_sites.iter().map(|of| of.row.live_bytes).sum::<u64>(),
        truth.live_bytes
    );
    assert!(summary.coverage.complete);
}

/// `report --memory` rounds, and has a section for each process.
fn check_memory_report(summary: &Summary) {
    let text = memory::render(summary);
    for process in &summary.processes {
        let pools = summary.memory.iter().filter(|of| of.pid == process.pid);
        let Some(live) =
            pools.map(|of| of.row.live_bytes.unwrap()).reduce(|sum, bytes| sum + bytes)
        else {
            continue;
        };
        let section = text.split(&format!("pid {}", process.pid)).nth(1).unwrap();
        let library = section.lines().find(|line| line.starts_with('?')).unwrap();
        assert!(library.ends_with(&units::bytes(live)), "{live} in {text}");
    }
}

fn check_top(stream: &Stream, truth: &Truth) {
    let mut top = TopModel::default();
    stream.feed(&mut top);
    top.refresh();
    let drawn =
        figures(&top, Pane::Apis, "calls").into_iter().map(|(api, calls)| (api, calls.unwrap()));
    assert_eq!(Calls::from_iter(drawn), truth.calls);
    // Where there are several processes, a row has their sum.
    let memory = figures(&top, Pane::Processes, "memory");
    assert_eq!(memory.into_values().flatten().max(), Some(truth.live_bytes));
    check_summary(&top.summary, truth);
}

fn check_metrics(stream: &Stream, truth: &Truth) {
    let mut collector = MetricsCollector::new(CollectorConfig::default(), None);
    stream.feed(&mut collector);
    collector.refresh();
    let snapshot = collector.snapshot();
    for (api, &calls) in &truth.calls {
        assert_eq!(snapshot.sum(Family::Calls, &[("api", api)]), Some(calls as f64), "{api}");
    }
    assert_eq!(snapshot.sum(Family::CopyBytes, &[]), Some(truth.copied_bytes as f64));
    assert_eq!(snapshot.sum(Family::Memory, &[]), Some(truth.live_bytes as f64));
}

fn exported(recording: &Path, format: &str) -> PathBuf {
    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        export: Export,
    }
    let output = recording.with_extension(format);
    let [recording, path] = [recording, &output].map(|path| path.to_str().unwrap());
    export::write(
        &Command::parse_from(["export", recording, "--format", format, "-o", path]).export,
    )
    .unwrap();
    output
}

fn check_jsonl(path: &Path, truth: &Truth) {
    let text = fs::read_to_string(path).unwrap();
    let records: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
    let with = |field, value| records.iter().filter(move |record| record[field] == value);
    let bytes_of = |field, value| {
        with(field, value).map(|record| record["bytes"].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!(
        counted(with("type", "call").map(|call| call["name"].as_str().unwrap())),
        truth.calls
    );
    assert_eq!(bytes_of("type", "copy"), truth.copied_bytes);
    assert_eq!(bytes_of("operation", "allocate"), truth.allocated_bytes);
}

fn check_csv(path: &Path, truth: &Truth) {
    let text = fs::read_to_string(path).unwrap().replace('"', "");
    // Only the last column has commas of its own.
    let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split(',').collect()).collect();
    let column = |name| rows[0].iter().position(|title| *title == name).unwrap();
    let of_type = |kind| rows.iter().filter(move |row| row[0] == kind);
    let bytes = |row: &Vec<&str>| row[column("bytes")].parse::<u64>().unwrap();
    assert_eq!(counted(of_type("call").map(|row| row[column("name")])), truth.calls);
    assert_eq!(of_type("copy").map(bytes).sum::<u64>(), truth.copied_bytes);
    let allocations =
        of_type("memory").filter(|row| row.iter().any(|cell| cell.contains("operation:allocate")));
    assert_eq!(allocations.map(bytes).sum::<u64>(), truth.allocated_bytes);
}

fn check_sqlite(path: &Path, truth: &Truth) {
    let database = rusqlite::Connection::open(path).unwrap();
    let number =
        |query: &str| database.query_row(query, [], |row| row.get::<_, i64>(0)).unwrap() as u64;
    for (api, &calls) in &truth.calls {
        assert_eq!(number(&format!("SELECT count(*) FROM calls WHERE name = '{api}'")), calls);
        assert_eq!(
            number(&format!("SELECT sum(calls) FROM api_totals WHERE name = '{api}'")),
            calls
        );
    }
    assert_eq!(number("SELECT sum(bytes) FROM copies"), truth.copied_bytes);
    assert_eq!(
        number("SELECT sum(bytes) FROM memory WHERE operation = 'allocate'"),
        truth.allocated_bytes
    );
}

fn check_kineto(path: &Path, truth: &Truth) {
    let trace: Value = fs::read_to_string(path).unwrap().parse().unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let calls = events.iter().filter(|event| event["args"]["result"].is_number());
    assert_eq!(counted(calls.clone().map(|call| call["name"].as_str().unwrap())), truth.calls);
    let copies = calls.filter(|call| {
        call["name"].as_str().unwrap().contains("Memcpy") && call["args"]["result"] == 0
    });
    assert_eq!(
        copies.map(|call| call["args"]["arguments"]["bytes"].as_u64().unwrap()).sum::<u64>(),
        truth.copied_bytes
    );
    let levels = events.iter().filter(|event| event["ph"] == "C").map(|level| {
        (
            (level["pid"].as_u64(), level["name"].as_str()),
            level["args"]["live bytes"].as_u64().unwrap(),
        )
    });
    assert_eq!(BTreeMap::from_iter(levels).values().sum::<u64>(), truth.live_bytes);
}

/// The few fields of Perfetto's schema that the test reads.
#[derive(Message)]
struct Timeline {
    #[prost(message, repeated, tag = "1")]
    packets: Vec<Packet>,
}

#[derive(Message)]
struct Packet {
    #[prost(message, optional, tag = "11")]
    event: Option<TrackEvent>,
    #[prost(message, optional, tag = "12")]
    interned: Option<Interned>,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(uint64, optional, tag = "10")]
    name: Option<u64>,
    #[prost(uint64, tag = "11")]
    track: u64,
    #[prost(uint64, optional, tag = "30")]
    counter: Option<u64>,
}

#[derive(Message)]
struct Interned {
    #[prost(message, repeated, tag = "2")]
    names: Vec<Name>,
}

#[derive(Message)]
struct Name {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    text: String,
}

fn check_perfetto(path: &Path, truth: &Truth) {
    let packets = Timeline::decode(&fs::read(path).unwrap()[..]).unwrap().packets;
    let names =
        packets.iter().flat_map(|packet| &packet.interned).flat_map(|interned| &interned.names);
    let names = BTreeMap::from_iter(names.map(|name| (name.id, &name.text)));
    let events = packets.iter().flat_map(|packet| &packet.event);
    let slices = events.clone().filter_map(|event| Some(names[&event.name?]));
    assert_eq!(counted(slices.filter(|name| name.starts_with("cu"))), truth.calls);
    let levels = events.filter_map(|event| Some((event.track, event.counter?)));
    assert_eq!(BTreeMap::from_iter(levels).values().sum::<u64>(), truth.live_bytes);
}

fn check_folded(path: &Path, truth: &Truth) {
    let text = fs::read_to_string(path).unwrap();
    let ns = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    assert_eq!(text.lines().map(ns).sum::<u64>(), truth.call_ns);
}

#[test]
fn every_output_agrees_with_the_job_on_calls_bytes_and_live_memory() {
    let mut with_released_mappings = 0;
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut job = Job::run(seed);
        let physical = job.heaps.iter().flat_map(|heap| &heap.physical);
        with_released_mappings += physical
            .filter(|memory| memory.handle.is_none() && !memory.mappings.is_empty())
            .count();
        let file = job.stream.record();
        let Job { stream, truth, .. } = &job;

        let summary = merged_summary(std::slice::from_ref(&file));
        check_summary(&summary, truth);
        check_memory_report(&summary);
        check_top(stream, truth);
        check_metrics(stream, truth);

        let folder = npu_trace_tests::tempdir().unwrap();
        let recording = folder.path().join("job.npt");
        fs::write(&recording, file).unwrap();
        check_jsonl(&exported(&recording, "jsonl"), truth);
        check_csv(&exported(&recording, "csv"), truth);
        check_sqlite(&exported(&recording, "sqlite"), truth);
        check_kineto(&exported(&recording, "kineto"), truth);
        check_perfetto(&exported(&recording, "perfetto"), truth);
        check_folded(&exported(&recording, "folded"), truth);
    }
    assert!(with_released_mappings > 20, "the seeds must cover memory that only a mapping holds");
}
