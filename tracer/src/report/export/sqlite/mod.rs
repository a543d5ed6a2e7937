//! The `sqlite` export. Text from a job is only ever a bound value.

mod scratch;
mod table;

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::sync::Arc;

use anyhow::Result;
use rusqlite::Connection;
use rustc_hash::FxHashMap;
use table::{Cells, Table, cells};

use super::fields::json::{self, Json, Style};
use super::fields::{Entries, SameStacks};
use super::{Ending, Event, Format, Needs, Out};
use crate::model::event::ProcessId;
use crate::model::frames::Stacks;
use crate::model::record::fields::ToField;
use crate::model::record::{Activity, Call};

/// Beyond this many, all are forgotten, and get a new row when they occur again.
const MAX_STACKS: usize = 1 << 16;

/// Opens the output, once the database is complete.
type OpenOutput<'a> = Box<dyn FnOnce() -> Result<Out> + 'a>;

pub struct Sqlite<'a> {
    open_output: OpenOutput<'a>,
    database: Connection,
    file: File,
    calls: Table,
    stacks: Table,
    /// The tables of the other records, by name, from their first row on.
    activities: FxHashMap<&'static str, Table>,
    stack_ids: FxHashMap<SameStacks, u64>,
    last_stack_id: u64,
    /// For a call's arguments, which keep their order.
    arguments: Json,
}

fn table(database: &Connection, name: &'static str) -> Result<Table> {
    Table::new(database, name).map_err(scratch::explain)
}

impl<'a> Sqlite<'a> {
    pub fn new(open_output: OpenOutput<'a>) -> Result<Self> {
        let (database, file) = scratch::open().map_err(scratch::explain)?;
        let schema = concat!("BEGIN;\n", include_str!("schema.sql"));
        database.execute_batch(schema).map_err(scratch::explain)?;
        Ok(Self {
            open_output,
            calls: table(&database, "calls")?,
            stacks: table(&database, "stacks")?,
            database,
            file,
            activities: FxHashMap::default(),
            stack_ids: FxHashMap::default(),
            last_stack_id: 0,
            arguments: Json::new(Style::Declared),
        })
    }

    fn stack_id(&mut self, stacks: &Arc<Stacks>) -> Result<u64> {
        let key = SameStacks(stacks.clone());
        if let Some(&id) = self.stack_ids.get(&key) {
            return Ok(id);
        }
        if self.stack_ids.len() >= MAX_STACKS {
            self.stack_ids.clear();
        }
        self.last_stack_id += 1;
        self.stack_ids.insert(key, self.last_stack_id);
        let row = &mut self.stacks.row;
        cells![row; self.last_stack_id, stacks.caller().map(ToString::to_string)];
        for frames in [&stacks.python_stack, &stacks.stack] {
            row.add_text(|out, _| json::serialize(out, &serde_json::json!(frames)));
        }
        self.stacks.end_row(&self.database)?;
        Ok(self.last_stack_id)
    }

    fn add_call(&mut self, call: &Call, event: &Event) -> Result<()> {
        let stack_id = call.stacks.as_ref().map(|stacks| self.stack_id(stacks)).transpose()?;
        let row = &mut self.calls.row;
        cells![row; event.record.correlation_id, event.process.number, event.record.tid];
        cells![row; call.name, call.domain, call.parent_id, call.prepared_by];
        cells![row; call.start_ns, call.end_ns, call.result, call.error];
        cells![row; call.device, call.stream, call.captured];
        row.add_text(|out, _| self.arguments.value(out, call.args.to_field()));
        cells![row; stack_id];
        self.calls.end_row(&self.database)
    }

    fn add_activity(&mut self, name: &'static str, event: &Event) -> Result<()> {
        let mut fields = Entries::known(event.record);
        fields.take("type");
        fields.take("pid");
        fields.add("process", event.process.number.to_field());
        let table = match self.activities.entry(name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(table(&self.database, name)?),
        };
        table.add_fields(fields);
        table.end_row(&self.database)
    }

    /// Fills one of the tables that are known only at the end, with a row for each item.
    fn fill<T>(&self, name: &'static str, items: &[T], add: impl Fn(&mut Cells, &T)) -> Result<()> {
        let mut table = table(&self.database, name)?;
        for item in items {
            add(&mut table.row, item);
            table.end_row(&self.database)?;
        }
        table.flush(&self.database)
    }

    fn describe(&self, ending: &Ending) -> Result<()> {
        self.fill("recordings", ending.recordings, |row, recording| {
            cells![row; recording.origin.recording, recording.origin.host, recording.start_utc];
            cells![row; recording.start_ns, recording.duration_ns, recording.shift_ns];
            cells![row; ending.from_ns, ending.to_ns, recording.slower_than_ns];
            cells![row; recording.complete, recording.lost_events];
        })?;
        self.fill("processes", ending.processes, |row, process| {
            cells![row; process.number, process.origin.recording, process.origin.host];
            cells![row; process.info.pid, process.info.rank, process.info.command];
        })?;
        let numbers = process_numbers(ending);
        self.fill("api_totals", &ending.summary.apis, |row, totals| {
            let api = &totals.row;
            cells![row; numbers.get(&totals.process).copied(), api.name, api.domain, api.calls];
            cells![row; api.sampled.map(|sampled| sampled.estimated_calls), api.errors];
            cells![row; api.total_ns, api.min_ns, api.p50_ns, api.p90_ns, api.p99_ns, api.max_ns];
        })?;
        self.fill("notes", &ending.summary.coverage.notes, |row, note| row.add(note))
    }
}

/// The id in the table `processes` of each process of the summary.
fn process_numbers(ending: &Ending) -> FxHashMap<ProcessId, usize> {
    // A PID may be used again within a recording. Both lists have a recording's processes in the
    // order in which they began, so those with one PID are matched in that order.
    let mut unmatched = FxHashMap::<_, Vec<usize>>::default();
    for process in ending.processes.iter().rev() {
        let key = (process.origin.recording, process.info.pid);
        unmatched.entry(key).or_default().push(process.number);
    }
    let numbers = ending.summary.processes.iter().filter_map(|row| {
        let recording = row.origin.as_ref().map_or(0, |origin| origin.recording);
        Some((row.process, unmatched.get_mut(&(recording, row.pid))?.pop()?))
    });
    numbers.collect()
}

impl Format for Sqlite<'_> {
    fn needs(&self) -> Needs {
        Needs::RECORDS
    }

    fn event(&mut self, event: Event) -> Result<()> {
        let table = match &event.record.activity {
            Activity::Call(call) => return self.add_call(call, &event),
            Activity::Memory(_) => "memory",
            Activity::Copy(_) => "copies",
            Activity::Memset(_) => "memsets",
            Activity::Kernel(_) => "kernels",
            Activity::Collective(_) => "collectives",
            Activity::Marker(_) => "markers",
            Activity::Profiler(_) => "profiler_records",
        };
        self.add_activity(table, &event)
    }

    fn finish(mut self: Box<Self>, ending: &Ending) -> Result<Option<String>> {
        for table in self.activities.values_mut().chain([&mut self.calls, &mut self.stacks]) {
            table.flush(&self.database)?;
        }
        self.describe(ending)?;
        self.database.execute_batch("COMMIT").map_err(scratch::explain)?;
        let mut out = (self.open_output)()?;
        io::copy(&mut BufReader::with_capacity(1 << 16, &self.file), &mut out)?;
        out.flush()?;
        Ok(None)
    }
}
