//! The `sqlite` export. Text from a target is only ever a bound value.

mod scratch;

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use rusqlite::types::Value as Cell;
use rusqlite::{Connection, Params, params, params_from_iter};
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};

use super::fields::{self, SameStacks};
use super::{Ending, Event, Format, Out};
use crate::model::frames::Stacks;
use crate::model::record::{Activity, Call, as_object};

/// Beyond this many, all are forgotten, and get a new row when they occur again.
const MAX_STACKS: usize = 1 << 16;

fn count(number: impl Into<Option<u64>>) -> Cell {
    cell(number.into().into())
}

/// SQLite's integers are signed. A larger number becomes a float, which keeps its size.
fn cell(value: Json) -> Cell {
    match value {
        Json::Null => Cell::Null,
        Json::Bool(truth) => truth.into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Cell::from),
        Json::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

struct Table {
    columns: Vec<String>,
    insert: String,
}

pub struct Sqlite<'a> {
    open_output: Box<dyn FnOnce() -> Result<Out> + 'a>,
    database: Connection,
    file: File,
    tables: FxHashMap<String, Table>,
    stacks: FxHashMap<SameStacks, i64>,
}

impl<'a> Sqlite<'a> {
    pub fn new(open_output: Box<dyn FnOnce() -> Result<Out> + 'a>) -> Result<Self> {
        let (database, file) = scratch::open().map_err(scratch::explain)?;
        let tables = create_tables(&database).map_err(scratch::explain)?;
        Ok(Self { open_output, database, file, tables, stacks: FxHashMap::default() })
    }

    fn insert(&self, table: &str, row: impl Params) -> Result<()> {
        let statement = self.database.prepare_cached(&self.tables[table].insert);
        statement.and_then(|mut it| it.execute(row)).map(drop).map_err(scratch::explain)
    }

    fn stack_id(&mut self, stacks: &Arc<Stacks>) -> Result<i64> {
        let key = SameStacks(stacks.clone());
        if let Some(&id) = self.stacks.get(&key) {
            return Ok(id);
        }
        if self.stacks.len() >= MAX_STACKS {
            self.stacks.clear();
        }
        let caller = stacks.caller().map(ToString::to_string);
        let [python, native] = [&stacks.python_stack, &stacks.stack].map(|it| cell(json!(it)));
        self.insert("stacks", (Cell::Null, caller, python, native))?;
        Ok(*self.stacks.entry(key).or_insert(self.database.last_insert_rowid()))
    }

    #[rustfmt::skip]
    fn call(&mut self, call: &Call, Event { record, process, .. }: &Event) -> Result<()> {
        let stack = call.stacks.as_ref().map(|stacks| self.stack_id(stacks)).transpose()?;
        let mut args = Vec::with_capacity(256);
        as_object(&call.args, &mut serde_json::Serializer::new(&mut args))?;
        self.insert("calls", params![
            count(record.correlation_id), process.number as i64, record.tid, call.name, call.domain,
            count(call.parent_id), count(call.prepared_by), count(call.start_ns), count(call.end_ns),
            cell(json!(call.result)), call.error, call.device, call.stream.map(|it| it.to_string()),
            call.captured, str::from_utf8(&args)?, stack,
        ])
    }

    #[rustfmt::skip]
    fn describe(&self, Ending { summary, recordings, from_ns, to_ns, processes }: &Ending) -> Result<()> {
        for it in *recordings {
            self.insert("recordings", params![
                it.origin.recording as i64, it.origin.host, it.start_utc, count(it.start_ns),
                count(it.duration_ns), it.shift_ns, count(*from_ns), count(*to_ns),
                count(it.slower_than_ns), it.complete, count(it.lost_events),
            ])?;
        }
        for it in *processes {
            self.insert("processes", params![
                it.number as i64, it.origin.recording as i64, it.origin.host, it.info.pid,
                it.info.rank, it.info.command,
            ])?;
        }
        // Both lists are in the order in which processes began, which tells a reused PID apart.
        let mut unmatched = FxHashMap::<_, Vec<i64>>::default();
        for it in processes.iter().rev() {
            unmatched.entry((it.origin.recording, it.info.pid)).or_default().push(it.number as i64);
        }
        let numbers: FxHashMap<_, _> = summary.processes.iter().filter_map(|it| {
            let recording = it.origin.as_ref().map_or(0, |origin| origin.recording);
            Some((it.process, unmatched.get_mut(&(recording, it.pid))?.pop()?))
        }).collect();
        for it in &summary.apis {
            let api = &it.row;
            self.insert("api_totals", params![
                numbers.get(&it.process), api.name, api.domain, count(api.calls),
                count(api.sampled.map(|it| it.estimated_calls)), count(api.errors),
                count(api.total_ns), count(api.min_ns), count(api.p50_ns), count(api.p90_ns),
                count(api.p99_ns), count(api.max_ns),
            ])?;
        }
        summary.coverage.notes.iter().try_for_each(|note| self.insert("notes", [note]))
    }
}

fn create_tables(database: &Connection) -> rusqlite::Result<FxHashMap<String, Table>> {
    database.execute_batch(concat!("BEGIN;\n", include_str!("schema.sql")))?;
    let mut names = database.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?;
    let mut columns = database.prepare("SELECT name FROM pragma_table_info(?) ORDER BY cid")?;
    let tables = names.query_map([], |row| {
        let name: String = row.get(0)?;
        let columns = columns.query_map([&name], |row| row.get(0))?;
        let columns: Vec<String> = columns.collect::<Result<_, _>>()?;
        let insert = format!("INSERT INTO {name} VALUES ({})", vec!["?"; columns.len()].join(","));
        Ok((name, Table { columns, insert }))
    });
    tables?.collect()
}

impl Format for Sqlite<'_> {
    fn event(&mut self, event: Event) -> Result<()> {
        let table = match &event.record.activity {
            Activity::Call(call) => return self.call(call, &event),
            Activity::Memory(_) => "memory",
            Activity::Copy(_) => "copies",
            Activity::Memset(_) => "memsets",
            Activity::Kernel(_) => "kernels",
            Activity::Collective(_) => "collectives",
            Activity::Marker(_) => "markers",
            Activity::Profiler(_) => "profiler_records",
        };
        let mut fields = fields::known(&event.record);
        fields.retain(|name, _| name != "type" && name != "pid");
        let row = self.tables[table].columns.iter().map(|column| match column.as_str() {
            "process" => Cell::Integer(event.process.number as i64),
            "details" => cell(std::mem::take(&mut fields).into()),
            field => cell(fields.remove(field).unwrap_or_default()),
        });
        self.insert(table, params_from_iter(row))
    }

    fn finish(mut self: Box<Self>, ending: &Ending) -> Result<Option<String>> {
        self.describe(ending)?;
        self.database.execute_batch("COMMIT").map_err(scratch::explain)?;
        let mut out = (self.open_output)()?;
        io::copy(&mut self.file, &mut out)?;
        Ok(out.flush().map(|()| None)?)
    }
}
