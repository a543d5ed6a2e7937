//! The exports. Each writes records as they come, and keeps nothing for each call.
//!
//! [`Exporter`] does what they share: the window, and which process a record is of.

mod csv;
mod fields;
mod folded;
mod jsonl;
mod kineto;
mod levels;
mod out;
mod perfetto;
mod processes;
mod sqlite;
mod timeline;
mod times;

use std::ops::Range;

use anyhow::Result;
pub use csv::{Columns, Csv};
pub use folded::Folded;
pub use jsonl::Jsonl;
pub use kineto::{KinetoFile, KinetoFolder};
use levels::{Level, Levels};
pub use out::Out;
pub use perfetto::Perfetto;
use processes::{Process, Processes};
pub use sqlite::Sqlite;
pub use times::{Moment, TimeRange};

use crate::analysis::{CallState, Sink};
use crate::catalog::Kind;
use crate::model::event::Metadata;
use crate::model::record::{Activity, Record};
use crate::model::summary::{MemoryRow, RecordingRow, Summary};
use crate::recording::merge::{CommonClock, Source};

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
    record: &'a Record,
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

/// What a format reads. Making the rest would take most of the time of a simple export.
#[derive(Clone, Copy)]
pub struct Needs {
    calls: bool,
    /// The arguments, result and error of each call.
    arguments: bool,
    work: Work,
    /// The records of allocations and frees.
    memory: bool,
    /// Each change of live memory.
    levels: bool,
}

/// Which of the device's work is needed.
#[derive(Clone, Copy, PartialEq)]
enum Work {
    None,
    Kernels,
    Copies,
    All,
}

impl Needs {
    const EVERYTHING: Self = Self { levels: true, ..Self::RECORDS };
    const RECORDS: Self = Self { calls: true, arguments: true, ..Self::only(Work::All) };
    const CALL_TIMES: Self = Self { calls: true, memory: false, ..Self::only(Work::None) };

    const fn only(work: Work) -> Self {
        Self { calls: false, arguments: false, work, memory: true, levels: false }
    }
}

/// Writes one kind of export.
///
/// Records come as they are completed, and those of merged recordings are interleaved. So state
/// belongs to a [`Process`]'s number or to a correlation id, which are unique, and never to a PID.
/// The first error ends the export.
pub trait Format {
    /// Asked once. A format may still be given more than it needs.
    fn needs(&self) -> Needs;

    fn event(&mut self, event: Event) -> Result<()>;

    fn level(&mut self, _level: Level, _process: &Process) -> Result<()> {
        Ok(())
    }

    /// May give a remark for the user.
    fn finish(self: Box<Self>, ending: &Ending) -> Result<Option<String>>;
}

pub struct Exporter<'a> {
    /// Used at the first record, so that a mistake in the command empties no earlier export.
    begin: Option<Begin<'a>>,
    format: Option<Box<dyn Format + 'a>>,
    needs: Needs,
    error: Option<anyhow::Error>,
    clock: CommonClock,
    window: TimeRange,
    range: Range<u64>,
    processes: Processes,
    levels: Levels,
    /// The recording that is being read.
    source: Source,
    /// The latest time that each recording has reached.
    reached_ns: Vec<u64>,
}

impl<'a> Exporter<'a> {
    pub fn new(begin: Begin<'a>, clock: CommonClock, window: TimeRange) -> Self {
        Self {
            begin: Some(begin),
            format: None,
            needs: Needs::EVERYTHING,
            error: None,
            range: window.on(&clock),
            clock,
            window,
            processes: Processes::default(),
            levels: Levels::default(),
            source: Source::default(),
            reached_ns: vec![0],
        }
    }

    /// Notes that the current recording goes at least this far, and gives how far it has come.
    fn reach(&mut self, time_ns: u64) -> u64 {
        let reached_ns = &mut self.reached_ns[self.source.origin.recording];
        *reached_ns = time_ns.max(*reached_ns);
        *reached_ns
    }

    fn take(&mut self, record: &Record, state: CallState) -> Result<()> {
        let span = times::span(&record.activity);
        let is_open = match &record.activity {
            Activity::Call(call) => {
                // A recording that was cut short has calls after its last clock sample.
                self.reach(call.end_ns.unwrap_or(call.start_ns));
                state.is_running
            }
            Activity::Marker(marker) => marker.end_ns.is_none(),
            _ => false,
        };
        let open_until_ns =
            span.filter(|_| is_open).map(|(start_ns, _)| self.reach(0).max(start_ns));
        let is_inside = span.map_or(self.window.is_everything(), |(start_ns, end_ns)| {
            let end_ns = end_ns.or(open_until_ns).unwrap_or(start_ns);
            start_ns < self.range.end && end_ns >= self.range.start
        });
        let Some(number) = self.processes.with_pid(&self.source, record.pid).filter(|_| is_inside)
        else {
            return Ok(());
        };
        self.begin()?;
        let Some(format) = &mut self.format else { return Ok(()) };
        let process = self.processes.show(number);
        format.event(Event { record, process, open_until_ns, may_enqueue: state.enqueues_work })
    }

    fn take_level(&mut self, pid: u32, time_ns: u64, pool: &MemoryRow) -> Result<()> {
        let Some(number) = self.processes.with_pid(&self.source, pid) else { return Ok(()) };
        let level = self.levels.change(number, pool, time_ns, self.range.start);
        let Some(level) = level.filter(|level| self.range.contains(&level.time_ns)) else {
            return Ok(());
        };
        self.begin()?;
        let Some(format) = &mut self.format else { return Ok(()) };
        format.level(level, self.processes.show(number))
    }

    #[inline]
    fn begin(&mut self) -> Result<()> {
        if let Some(begin) = self.begin.take() {
            let format = begin(Context {
                start_ns: self.clock.start_ns(),
                start_utc_ns: self.clock.start_utc_ns(),
                from_ns: self.range.start.max(self.clock.start_ns()),
                is_merged: self.source.is_merged,
            })?;
            self.needs = format.needs();
            self.format = Some(format);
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
        let only =
            [RecordingRow::new(self.source.origin.clone(), &summary.meta, &summary.coverage, 0)];
        let recordings = if self.source.is_merged { &summary.recordings[..] } else { &only };
        let from_ns = self.window.from.map(|_| self.range.start);
        let to_ns = self.window.to.map(|_| self.range.end);
        let remark = format.finish(&Ending { summary, recordings, from_ns, to_ns, processes })?;
        let is_whole = recordings.iter().all(|row| row.complete && row.slower_than_ns.is_none());
        let notes = if is_whole {
            Vec::from_iter(self.clock.assumption())
        } else {
            summary.coverage.notes.clone()
        };
        Ok(notes.into_iter().chain(remark).collect())
    }
}

impl Sink for Exporter<'_> {
    fn record(&mut self, record: &Record) {
        self.call(record, CallState::default());
    }

    fn call(&mut self, record: &Record, state: CallState) {
        if self.error.is_none() {
            self.error = self.take(record, state).err();
        }
    }

    fn memory_changed(
        &mut self,
        pid: u32,
        time_ns: u64,
        pools: &mut dyn Iterator<Item = MemoryRow>,
    ) {
        if !self.needs.levels {
            return;
        }
        for pool in pools {
            if self.error.is_none() {
                self.error = self.take_level(pid, time_ns, &pool).err();
            }
        }
    }

    fn switch_to(&mut self, source: &Source) {
        self.source.clone_from(source);
        self.reached_ns.resize(self.reached_ns.len().max(source.origin.recording + 1), 0);
    }

    fn metadata(&mut self, metadata: &Metadata) {
        match metadata {
            Metadata::Clock(now) => _ = self.reach(now.monotonic_ns),
            Metadata::Process(info) => self.processes.describe(info, &self.source),
            _ => {}
        }
    }

    fn wants_calls(&self) -> bool {
        self.needs.calls
    }

    fn wants_arguments(&self) -> bool {
        self.needs.arguments
    }

    fn wants_work(&self) -> bool {
        self.needs.work != Work::None
    }

    fn wants_memory(&self) -> bool {
        self.needs.memory
    }

    fn ignores_work_of(&self, kind: Kind) -> bool {
        let work = self.needs.work;
        match kind {
            Kind::Launch | Kind::Operator => !matches!(work, Work::Kernels | Work::All),
            Kind::Copy => !matches!(work, Work::Copies | Work::All),
            Kind::Memset => work != Work::All,
            _ => false,
        }
    }

    fn wants_device_times(&self) -> bool {
        self.needs.work != Work::None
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
