//! One file in Chrome's trace format, with the categories and arguments of PyTorch's profiler.

use std::borrow::Cow;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Map, Value as Json, json};

use crate::base::text::terminal_safe_json;
use crate::model::record::{Activity, Call, Value};
use crate::report::export::levels::Level;
use crate::report::export::processes::Process;
use crate::report::export::timeline::{self, Place, Slice, Track, Tracks};
use crate::report::export::{Context, Event};

/// Tracks that are no threads get thread ids above any real one.
const FIRST_SPARE_TID: u64 = 20_000_000;

/// Always as long, so that it can be written over. The rank is found by a search for `"rank": `.
pub fn opening(rank: Option<u32>) -> String {
    format!(r#"{{"schemaVersion": 1, "distributedInfo": {{"rank": {:<10}}}, "#, rank.unwrap_or(0))
}

/// Nanoseconds shown as microseconds, without the rounding of a float.
struct Micros(i128);

impl fmt::Display for Micros {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (sign, ns) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs() as u64);
        write!(out, "{sign}{}.{:03}", ns / 1000, ns % 1000)
    }
}

fn json_text(value: &impl Serialize) -> Result<String> {
    Ok(terminal_safe_json(serde_json::to_string(value)?))
}

/// The call's own arguments are a level down: a `stream` up here would make it device work.
#[derive(Serialize)]
struct CallArgs<'a> {
    correlation: Option<u64>,
    result: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    caller: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    captured: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unfinished: bool,
    #[serde(serialize_with = "crate::model::record::as_object")]
    arguments: &'a [(Arc<str>, Value)],
}

fn call_args(call: &Call, correlation: Option<u64>) -> CallArgs<'_> {
    CallArgs {
        correlation,
        result: &call.result,
        error: call.error.as_deref(),
        caller: call
            .stacks
            .as_deref()
            .and_then(crate::model::frames::Stacks::caller)
            .map(ToString::to_string),
        captured: call.captured,
        unfinished: call.end_ns.is_none(),
        arguments: &call.args,
    }
}

fn other_args(event: &Event, slice: &Slice, track: &Track) -> Map<String, Json> {
    let mut args = timeline::details(event);
    let renamed = [
        ("stream", "stream_handle"),
        ("shared_bytes", "shared memory"),
        ("count", "In msg nelems"),
        ("data_type", "dtype"),
    ];
    for (ours, theirs) in renamed {
        args.remove(ours).map(|value| args.insert(theirs.to_owned(), value));
    }
    if let Place::Device(..) = slice.place {
        args.insert("stream".into(), track.first.into());
        args.insert("correlation".into(), event.record.correlation_id.unwrap_or(0).into());
        args.remove("correlation_id");
    }
    let length_ns = slice.end_ns.map(|end_ns| end_ns - slice.start_ns).filter(|&ns| ns > 0);
    if let Some((bytes, ns)) = args.get("bytes").and_then(Json::as_f64).zip(length_ns) {
        args.insert("memory bandwidth (GB/s)".into(), (bytes / ns as f64).into());
    }
    if let Activity::Collective(collective) = &event.record.activity {
        args.insert("Collective name".into(), json!(collective.name));
    }
    args
}

fn category_and_name<'a>(activity: &Activity, slice: &Slice<'a>) -> (&'static str, Cow<'a, str>) {
    let category = match (activity, slice.place) {
        (_, Place::Enqueued(..)) => "enqueued",
        (Activity::Call(call), _) if &*call.domain == "cuda" => "cuda_driver",
        (Activity::Call(_), _) => "cuda_runtime",
        (Activity::Copy(_), _) => "gpu_memcpy",
        (Activity::Memset(_), _) => "gpu_memset",
        (Activity::Marker(_), _) => "user_annotation",
        // Only by such a name is a kernel taken for communication.
        (Activity::Collective(_), _) => {
            return ("kernel", format!("ncclKernel_{}", slice.name).into());
        }
        _ => "kernel",
    };
    (category, slice.name.into())
}

pub struct Trace<W> {
    pub out: W,
    context: Context,
    has_begun: bool,
    flows: u64,
    tracks: Tracks,
    labels: FxHashMap<usize, Arc<str>>,
}

impl<W: Write> Trace<W> {
    pub fn new(out: W, context: Context) -> Self {
        let (tracks, labels) = Default::default();
        Self { out, context, has_begun: false, flows: 0, tracks, labels }
    }

    fn begin(&mut self, rank: Option<u32>) -> Result<()> {
        self.has_begun = true;
        let (opening, base_ns) = (opening(rank), self.context.start_utc_ns);
        let clock = format!(r#""displayTimeUnit": "ms", "baseTimeNanoseconds": {base_ns}"#);
        Ok(writeln!(self.out, r#"{opening}{clock}, "traceEvents": ["#)?)
    }

    fn put(&mut self, process: &Process, tid: u64, at_ns: u64, rest: fmt::Arguments) -> Result<()> {
        if self.has_begun {
            self.out.write_all(b",\n")?
        } else {
            self.begin(process.info.rank)?
        }
        let ts = Micros(i128::from(at_ns) - i128::from(self.context.start_ns));
        Ok(write!(self.out, r#"{{{rest},"pid":{},"tid":{tid},"ts":{ts}}}"#, process.unique_pid)?)
    }

    fn name(&mut self, process: &Process, tid: u64, what: &str, name: &str) -> Result<()> {
        let name = json_text(&name)?;
        let rest = format_args!(r#""ph":"M","name":"{what}_name","args":{{"name":{name}}}"#);
        self.put(process, tid, self.context.from_ns, rest)
    }

    fn name_process(&mut self, process: &Process) -> Result<()> {
        if self.labels.get(&process.number) == Some(&process.label) {
            return Ok(());
        }
        self.labels.insert(process.number, process.label.clone());
        self.name(process, 0, "process", &process.label)
    }

    pub fn event(&mut self, event: &Event) -> Result<()> {
        let Some(slice) = Slice::of(event) else { return Ok(()) };
        let Event { record, process, .. } = event;
        self.name_process(process)?;
        let track = self.tracks.assign(process.number, &slice);
        let tid = match slice.place {
            Place::Thread(tid) => tid.into(),
            _ => FIRST_SPARE_TID + track.number,
        };
        if track.is_new {
            self.name(process, tid, "thread", &slice.place.name())?;
        }
        let args = match &record.activity {
            Activity::Call(call) => json_text(&call_args(call, record.correlation_id))?,
            _ => json_text(&other_args(event, &slice, &track))?,
        };
        let (category, name) = category_and_name(&record.activity, &slice);
        let name = json_text(&name)?;
        let what = format_args!(r#""cat":"{category}","name":{name},"args":{args}"#);
        let Some(end_ns) = slice.end_ns else {
            return self.put(
                process,
                tid,
                slice.start_ns,
                format_args!(r#""ph":"i","s":"t",{what}"#),
            );
        };
        let length = Micros((end_ns - slice.start_ns).into());
        self.put(process, tid, slice.start_ns, format_args!(r#""ph":"X",{what},"dur":{length}"#))?;
        self.flow(event, tid, slice.start_ns)
    }

    fn flow(&mut self, Event { record, process, .. }: &Event, tid: u64, at_ns: u64) -> Result<()> {
        let run = record.activity.execution();
        let in_window = run.filter(|run| run.end_ns >= Some(self.context.from_ns));
        let Some((called_ns, caller)) = in_window.and_then(|run| run.start_ns).zip(record.tid)
        else {
            return Ok(());
        };
        // Not the correlation id: a flow cannot fork, and a graph's launch has many kernels.
        self.flows += 1;
        let id = self.flows;
        let flow = format_args!(r#""cat":"ac2g","name":"ac2g","id":{id}"#);
        self.put(process, caller.into(), called_ns, format_args!(r#""ph":"s",{flow}"#))?;
        self.put(process, tid, at_ns, format_args!(r#""ph":"f","bp":"e",{flow}"#))
    }

    pub fn level(&mut self, level: Level, process: &Process) -> Result<()> {
        self.name_process(process)?;
        let (name, bytes) = (level.pool.name(), level.bytes);
        let rest = format_args!(r#""ph":"C","name":"{name}","args":{{"live bytes":{bytes}}}"#);
        self.put(process, 0, level.time_ns, rest)
    }

    pub fn finish(&mut self, notes: &[String]) -> Result<()> {
        if !self.has_begun {
            self.begin(None)?;
        }
        writeln!(self.out, "\n], \"notes\": {}}}", json_text(&notes)?)?;
        Ok(self.out.flush()?)
    }
}
