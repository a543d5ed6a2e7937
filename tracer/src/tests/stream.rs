//! Builds the stream that a live trace would give for made-up calls.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::path::PathBuf;

use npu_trace_common::{MAX_WORDS, bucket_of, flag};

use crate::accelerators::CATALOG;
use crate::analysis::{Analysis, NoRecords};
use crate::base::clock::ClockSample;
use crate::catalog::Source;
use crate::model::event::*;
use crate::model::summary::Summary;
use crate::recording::Writer;
use crate::recording::merge::Recordings;

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;
/// How long a call takes unless the test says otherwise.
pub const CALL_NS: u64 = 1000;

pub enum Item {
    Event(Box<ProbeEvent>),
    Metadata(Metadata),
}

/// One host's trace. Calls are made by the process that was started or chosen last.
pub struct Stream {
    pub items: Vec<Item>,
    pub now_ns: u64,
    pub process: ProcessId,
    /// Added to the process's PID, to give the calling thread.
    pub thread: u32,
    processes: ProcessId,
    totals: BTreeMap<(ProcessId, String), Totals>,
}

/// A call that has been entered.
pub struct Entered {
    entry: ProbeEvent,
    key: (ProcessId, String),
    outputs: Vec<(usize, u64)>,
}

pub fn pid_of(process: ProcessId) -> u32 {
    1000 * process
}

impl Stream {
    /// With one process.
    pub fn new() -> Self {
        let mut stream = Self::on_host("host", 100 * SECOND);
        stream.start(None);
        stream
    }

    /// Every stream begins at the same moment in UTC, whatever its own clock says then.
    pub fn on_host(host: &str, uptime_ns: u64) -> Self {
        let start_utc = "2026-01-01T00:00:00Z".to_owned();
        let meta =
            Meta { host: host.to_owned(), start_utc, start_ns: uptime_ns, ..Meta::default() };
        let items = vec![Item::Metadata(Metadata::Meta(meta))];
        Self {
            items,
            now_ns: uptime_ns,
            process: 0,
            thread: 0,
            processes: 0,
            totals: BTreeMap::new(),
        }
    }

    pub fn start(&mut self, rank: Option<u32>) {
        self.processes += 1;
        self.process = self.processes;
        self.send(Metadata::Process(
            ProcessInfo {
                id: self.process,
                pid: pid_of(self.process),
                command: format!("job{}", self.process),
                rank,
                probed_functions: 1,
                ..ProcessInfo::default()
            }
            .into(),
        ));
    }

    pub fn send(&mut self, metadata: Metadata) {
        self.items.push(Item::Metadata(metadata));
    }

    pub fn wait(&mut self, ns: u64) {
        self.now_ns += ns;
    }

    /// A call that succeeds. Its arguments and outputs are named as in its row.
    pub fn call(&mut self, api: &str, arguments: &[(&str, u64)]) {
        let entered = self.enter(api, arguments);
        self.wait(CALL_NS);
        self.leave(entered, 0);
    }

    pub fn enter(&mut self, name: &str, arguments: &[(&str, u64)]) -> Entered {
        let api = CATALOG.get(name).unwrap();
        let key = (self.process, name.to_owned());
        if !self.totals.contains_key(&key) {
            let slot = self.totals.len() as u32;
            self.totals.insert(key.clone(), Totals { slot, min_ns: u64::MAX, ..Totals::default() });
            self.send(Metadata::Api { slot, process: self.process, row: api.row.clone() });
        }
        let totals = self.totals.get_mut(&key).unwrap();
        totals.calls += 1;
        self.now_ns += 1;
        let mut entry = ProbeEvent {
            slot: totals.slot,
            tid: pid_of(self.process) + self.thread,
            time_ns: self.now_ns,
            word_count: api.plan.words,
            words: [0; MAX_WORDS],
            ..ProbeEvent::default()
        };
        let mut outputs = Vec::new();
        for &(name, value) in arguments {
            match api.arguments.iter().find(|argument| &*argument.name == name).unwrap().source {
                Source::Words { first, .. } => entry.words[first] = value,
                Source::Output(index) => outputs.push((index, value)),
                Source::Blob { index, offset } => {
                    let mut bytes = entry.blobs[index].as_deref().unwrap_or_default().to_vec();
                    bytes.resize(offset, 0);
                    bytes.extend((value as u32).to_le_bytes());
                    entry.blobs[index] = Some(bytes.into());
                }
            }
        }
        self.items.push(Item::Event(entry.clone().into()));
        Entered { entry, key, outputs }
    }

    pub fn leave(&mut self, Entered { entry, key, outputs }: Entered, result: u64) {
        self.now_ns += 1;
        let mut exit = ProbeEvent {
            slot: entry.slot,
            tid: entry.tid,
            time_ns: self.now_ns,
            is_exit: true,
            first: entry.time_ns,
            word_count: 3,
            ..ProbeEvent::default()
        };
        exit.words[0] = result;
        for (index, value) in outputs.into_iter().filter(|_| result == 0) {
            exit.words[1 + index] = value;
            exit.flags |= flag::OUTPUT[index];
        }
        self.items.push(Item::Event(exit.into()));

        let ns = self.now_ns - entry.time_ns;
        let totals = self.totals.get_mut(&key).unwrap();
        totals.errors += u64::from(result != 0);
        totals.total_ns += ns;
        totals.min_ns = totals.min_ns.min(ns);
        totals.max_ns = totals.max_ns.max(ns);
        let mut buckets = BTreeMap::from_iter(totals.buckets.drain(..));
        *buckets.entry(bucket_of(ns) as u16).or_default() += 1;
        totals.buckets.extend(buckets);
    }

    pub fn exec(&mut self) {
        self.send(Metadata::Exec { process: self.process, time_ns: self.now_ns });
    }

    /// What the tracer sends once a second.
    pub fn tick(&mut self) {
        let totals = self.totals.values().cloned().map(Metadata::Totals);
        self.items.extend(totals.map(Item::Metadata));
        self.send(Metadata::Clock(ClockSample {
            monotonic_ns: self.now_ns,
            realtime_ns: 0,
            ticks: 0,
        }));
    }

    pub fn feed(&self, consumer: &mut impl Consumer) {
        for item in &self.items {
            match item {
                Item::Event(event) => consumer.event(event).unwrap(),
                Item::Metadata(metadata) => consumer.metadata(metadata).unwrap(),
            }
        }
    }

    /// Ends the trace, and gives its recording.
    pub fn record(&mut self) -> Vec<u8> {
        self.tick();
        self.send(Metadata::End);
        let mut file = Vec::new();
        let mut writer = Writer::new(&mut file).unwrap();
        for item in &self.items {
            match item {
                Item::Event(event) => writer.event(event).unwrap(),
                Item::Metadata(metadata) => writer.metadata(metadata).unwrap(),
            }
        }
        file
    }

    /// Ends the trace, and gives its summary as JSON.
    pub fn summary(&mut self) -> serde_json::Value {
        serde_json::to_value(merged_summary(&[self.record()])).unwrap()
    }
}

pub fn merged_summary(files: &[Vec<u8>]) -> Summary {
    let named = files.iter().map(|file| (PathBuf::from("made-up"), Cursor::new(file)));
    let recordings = Recordings::of(named).unwrap();
    let mut analysis = Analysis::on_clock(NoRecords, recordings.clock.clone());
    recordings.play(&mut analysis).unwrap();
    analysis.summary()
}
