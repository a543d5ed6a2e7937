//! The exports. Each writes records as they come, and keeps nothing for each call.
//!
//! [`Exporter`] does what they share: one clock, the window, and which process a record is of.

mod csv;
mod fields;
mod folded;
mod jsonl;
mod kineto;
mod levels;
mod perfetto;
mod processes;
mod sqlite;
mod timeline;
mod times;

use std::io::{BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
pub use csv::{Columns, Csv};
pub use folded::Folded;
pub use jsonl::Jsonl;
pub use kineto::{KinetoFile, KinetoFolder};
use levels::{Level, Levels};
pub use perfetto::Perfetto;
use processes::{Process, Processes};
use rustc_hash::FxHashSet;
pub use sqlite::Sqlite;
pub use times::{Moment, TimeRange};

use crate::accelerators::CATALOG;
use crate::analysis::{Analysis, Sink};
use crate::base::arch::Arch;
use crate::catalog::Kind;
use crate::model::event::Metadata;
use crate::model::record::{Activity, Record};
use crate::model::summary::{RecordingId, RecordingRow, Summary};
use crate::recording::merge::CommonClock;

pub type Out = BufWriter<Box<dyn Write>>;
pub type Begin<'a> = Box<dyn FnOnce(Context) -> Result<Box<dyn Format + 'a>> + 'a>;

#[derive(Clone, Copy, Default)]
pub struct Context {
    /// The start of the first recording, on the common clock and in UTC.
    start_ns: u64,
    start_utc_ns: i128,
    /// The start of the window.
    from_ns: u64,
    is_merged: bool,
}

/// A record in the window, with its times on the common clock.
pub struct Event<'a> {
    record: Record,
    process: &'a Process,
    /// For a call or a range that was still open when its process or the recording ended.
    open_until_ns: Option<u64>,
    /// It is a call of a kind that puts work on a stream.
    may_enqueue: bool,
}

/// What is known only at the end.
pub struct Ending<'a> {
    summary: &'a Summary,
    recordings: &'a [RecordingRow],
    /// The window, where one was asked for.
    from_ns: Option<u64>,
    to_ns: Option<u64>,
    processes: &'a [Process],
}

pub trait Format {
    fn event(&mut self, event: Event) -> Result<()>;

    fn level(&mut self, _level: Level, _process: &Process) -> Result<()> {
        Ok(())
    }

    fn wants_calls(&self) -> bool {
        true
    }

    /// May give a remark for the user.
    fn finish(self: Box<Self>, ending: &Ending) -> Result<Option<String>>;
}

pub struct Exporter<'a> {
    /// Used at the first record, so that a mistake in the command empties no earlier export.
    begin: Option<Begin<'a>>,
    format: Option<Box<dyn Format + 'a>>,
    error: Option<anyhow::Error>,
    clock: CommonClock,
    window: TimeRange,
    range: Range<u64>,
    is_merged: bool,
    /// Of the recording that is being read.
    origin: RecordingId,
    processes: Processes,
    levels: Levels,
    current: Current,
}

/// Of the recording that is being read.
#[derive(Default)]
struct Current {
    has_begun: bool,
    is_closing: bool,
    arch: Arch,
    shift_ns: i64,
    last_ns: u64,
    rows: FxHashSet<Arc<str>>,
    enqueuing_apis: FxHashSet<Arc<str>>,
    /// The threads and start times of the calls that are being closed while they still run.
    in_flight: FxHashSet<(u32, u64)>,
}

impl<'a> Exporter<'a> {
    pub fn new(begin: Begin<'a>, clock: CommonClock, window: TimeRange, is_merged: bool) -> Self {
        Self {
            begin: Some(begin),
            format: None,
            error: None,
            range: window.on(&clock),
            clock,
            window,
            is_merged,
            origin: RecordingId { recording: 0, host: "".into() },
            processes: Processes::default(),
            levels: Levels::default(),
            current: Current::default(),
        }
    }

    /// Takes each fact before the analysis does, and `None` before a recording is closed.
    pub fn watch(analysis: &mut Analysis<Self>, metadata: Option<&Metadata>) {
        let ending = match metadata {
            Some(Metadata::Exit { process }) => Some(analysis.summary_of(*process)),
            Some(_) => None,
            None => Some(analysis.summary()),
        };
        let exporter = &mut analysis.sink;
        if exporter.current.is_closing {
            exporter.next_recording();
        }
        if let Some(Summary { in_flight, .. }) = ending {
            exporter.current.in_flight =
                in_flight.iter().map(|it| (it.row.tid, it.row.start_ns)).collect();
        }
        match metadata {
            Some(metadata) => exporter.learn(metadata),
            None => exporter.current.is_closing = true,
        }
    }

    fn next_recording(&mut self) {
        self.current = Current::default();
        self.processes.next_recording();
        self.origin = RecordingId { recording: self.origin.recording + 1, host: "".into() };
    }

    fn learn(&mut self, metadata: &Metadata) {
        let current = &mut self.current;
        let shift_ns = current.shift_ns;
        match metadata {
            Metadata::Meta(meta) if !current.has_begun => {
                (current.has_begun, current.arch) = (true, meta.arch);
                current.shift_ns = self.clock.shift_ns(meta);
                self.range = self.window.on(&self.clock);
                self.origin.host = meta.host.as_str().into();
            }
            Metadata::Clock(now) => {
                let now_ns = now.monotonic_ns.saturating_add_signed(shift_ns);
                current.last_ns = current.last_ns.max(now_ns);
            }
            Metadata::Process(info) => self.processes.describe(info, &self.origin, self.is_merged),
            Metadata::Exec { process, time_ns } => {
                if let Some(process) = self.processes.with_id(*process) {
                    self.levels.exec(process.number, time_ns.saturating_add_signed(shift_ns));
                }
            }
            Metadata::Api { row, .. } if current.rows.insert(row.clone()) => {
                use Kind::*;
                if let Ok(api) = CATALOG.parse_row(row, current.arch)
                    && let Launch | Operator | Copy | Memset | Collective | Replay | Doorbell =
                        api.kind
                {
                    current.enqueuing_apis.insert(api.name);
                }
            }
            _ => {}
        }
    }

    fn take(&mut self, mut record: Record) -> Result<()> {
        let current = &mut self.current;
        let is_open = match &record.activity {
            Activity::Call(call) if call.end_ns.is_none() => {
                current.in_flight.contains(&(record.tid.unwrap_or(0), call.start_ns))
            }
            Activity::Marker(marker) => marker.end_ns.is_none(),
            _ => false,
        };
        times::shift(&mut record.activity, current.shift_ns);
        let mut may_enqueue = false;
        if let Activity::Call(call) = &record.activity {
            // A recording that was cut short has calls after its last clock sample.
            current.last_ns = current.last_ns.max(call.end_ns.unwrap_or(call.start_ns));
            may_enqueue = !call.captured && current.enqueuing_apis.contains(&call.name);
        }
        let span = times::span(&record.activity);
        let open_until_ns = span.filter(|_| is_open).map(|(start, _)| current.last_ns.max(start));
        let Some(number) = self.processes.with_pid(record.pid) else { return Ok(()) };
        let levels = self.levels.change(number, &record.activity, self.range.start);
        let is_inside = span.map_or(self.window.is_everything(), |(start_ns, end_ns)| {
            let end_ns = end_ns.or(open_until_ns).unwrap_or(start_ns);
            start_ns < self.range.end && end_ns >= self.range.start
        });
        if !is_inside {
            return Ok(());
        }
        self.begin()?;
        let Some(format) = &mut self.format else { return Ok(()) };
        let process = self.processes.show(number);
        levels.into_iter().try_for_each(|level| format.level(level, process))?;
        format.event(Event { record, process, open_until_ns, may_enqueue })
    }

    fn begin(&mut self) -> Result<()> {
        if let Some(begin) = self.begin.take() {
            self.format = Some(begin(Context {
                start_ns: self.clock.start_ns(),
                start_utc_ns: self.clock.start_utc_ns(),
                from_ns: self.range.start.max(self.clock.start_ns()),
                is_merged: self.is_merged,
            })?);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.format.is_none()
    }

    /// Gives what the user should be told.
    pub fn finish(mut self, summary: &Summary) -> Result<Vec<String>> {
        self.begin()?;
        let Some(mut format) = self.format else { return Ok(Vec::new()) };
        let processes = self.processes.all();
        for (number, level) in self.levels.inherited(self.range.start) {
            if processes[number].is_shown {
                format.level(level, &processes[number])?;
            }
        }
        let only = [RecordingRow::of(summary, 0, 0)];
        let recordings = if self.is_merged { &summary.recordings[..] } else { &only };
        let (from_ns, to_ns) =
            (self.window.from.map(|_| self.range.start), self.window.to.map(|_| self.range.end));
        let remark = format.finish(&Ending { summary, recordings, from_ns, to_ns, processes })?;
        let is_whole = recordings.iter().all(|it| it.complete && it.slower_than_ns.is_none());
        let notes = match is_whole {
            true => Vec::from_iter(self.clock.assumption()),
            false => summary.coverage.notes.clone(),
        };
        Ok(notes.into_iter().chain(remark).collect())
    }
}

impl Sink for Exporter<'_> {
    fn record(&mut self, record: Record) {
        if self.error.is_none() {
            self.error = self.take(record).err();
        }
    }

    fn wants_calls(&self) -> bool {
        self.format.as_ref().is_none_or(|format| format.wants_calls())
    }

    fn check(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), |error| Err(Unwritten(error).into()))
    }
}

/// Marks an error of the output, which would otherwise be blamed on the recording being read.
#[derive(Debug)]
pub struct Unwritten(pub anyhow::Error);

impl std::fmt::Display for Unwritten {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Unwritten {}
