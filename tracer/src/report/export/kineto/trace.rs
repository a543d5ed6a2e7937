//! One file in Chrome's trace format, with the categories and arguments of PyTorch's profiler.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::model::record::fields::{Field, ToField};
use crate::model::record::{Activity, Call};
use crate::report::export::fields::json::{self, Json, Style};
use crate::report::export::fields::{Callers, Entries};
use crate::report::export::levels::{Level, Pool};
use crate::report::export::processes::Process;
use crate::report::export::timeline::{self, Place, Slice, Track, Tracks};
use crate::report::export::{Context, Event};

/// Tracks that are no threads get thread ids above any real one.
const FIRST_SPARE_TID: u64 = 20_000_000;

/// The fields that PyTorch's profiler knows by another name, or whose name it uses otherwise.
const RENAMED: [(&str, &str); 4] = [
    ("stream", "stream_handle"),
    ("shared_bytes", "shared memory"),
    ("count", "In msg nelems"),
    ("data_type", "dtype"),
];

/// The start of the file. A rank may be known only at the end, so this has a fixed length and can
/// be written over. Holistic Trace Analysis finds the rank by a search for `"rank": `.
pub fn opening(rank: Option<u32>) -> String {
    format!(r#"{{"schemaVersion": 1, "distributedInfo": {{"rank": {:<10}}}, "#, rank.unwrap_or(0))
}

/// Appends nanoseconds as microseconds, without the rounding of a float.
fn microseconds(out: &mut Vec<u8>, ns: u64) {
    json::integer(out, ns / 1000);
    let digit = |unit: u64| b'0' + (ns / unit % 10) as u8;
    out.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
}

fn category(activity: &Activity, place: Place) -> &'static str {
    match activity {
        _ if matches!(place, Place::Enqueued(_)) => "enqueued",
        Activity::Call(call) if &*call.domain == "cuda" => "cuda_driver",
        Activity::Call(_) => "cuda_runtime",
        Activity::Copy(_) => "gpu_memcpy",
        Activity::Memset(_) => "gpu_memset",
        Activity::Marker(_) => "user_annotation",
        _ => "kernel",
    }
}

/// The arguments of a slice that is not a call.
fn other_arguments<'a>(event: &'a Event, slice: &Slice, track: &Track) -> Entries<'a> {
    let mut arguments = timeline::details(event);
    for (ours, theirs) in RENAMED {
        if let Some(value) = arguments.take(ours) {
            arguments.add(theirs, value);
        }
    }
    if let Place::Device(_) = slice.place {
        let correlation = arguments.take("correlation_id").unwrap_or(Field::Unsigned(0));
        arguments.add("correlation", correlation);
        arguments.add("stream", Field::Unsigned(track.first));
    }
    if let Some(end_ns) = slice.end_ns.filter(|&end_ns| end_ns > slice.start_ns)
        && let Some(Field::Unsigned(bytes)) = arguments.get("bytes")
    {
        let bytes_per_ns = bytes as f64 / (end_ns - slice.start_ns) as f64;
        arguments.add("memory bandwidth (GB/s)", Field::Double(bytes_per_ns));
    }
    if let Activity::Collective(collective) = &event.record.activity {
        arguments.add("Collective name", collective.name.to_field());
    }
    arguments
}

pub struct Trace<W> {
    pub out: W,
    context: Context,
    has_begun: bool,
    /// The trace event that is being made, which [`Self::end_entry`] completes and writes.
    entry: Vec<u8>,
    declared: Json,
    sorted: Json,
    callers: Callers,
    flows: u64,
    tracks: Tracks,
    /// The name that each process was last given, by its number.
    labels: FxHashMap<usize, Arc<str>>,
    pool_names: FxHashMap<Pool, String>,
}

impl<W: Write> Trace<W> {
    pub fn new(out: W, context: Context) -> Self {
        Self {
            out,
            context,
            has_begun: false,
            entry: Vec::new(),
            declared: Json::new(Style::Declared),
            sorted: Json::new(Style::Sorted),
            callers: Callers::default(),
            flows: 0,
            tracks: Tracks::default(),
            labels: FxHashMap::default(),
            pool_names: FxHashMap::default(),
        }
    }

    pub fn event(&mut self, event: &Event) -> Result<()> {
        let Some(slice) = Slice::of(event) else { return Ok(()) };
        let process = event.process;
        let activity = &event.record.activity;
        self.name_process(process)?;
        let track = self.tracks.assign(process.number, &slice);
        let tid = match slice.place {
            Place::Thread(tid) => tid.into(),
            _ => FIRST_SPARE_TID + track.number,
        };
        if track.is_new {
            self.name(process, tid, "thread_name", &slice.place.name())?;
        }

        self.append(if slice.end_ns.is_some() { r#"{"ph":"X""# } else { r#"{"ph":"i","s":"t""# });
        self.member("cat", &category(activity, slice.place));
        if let (Activity::Collective(_), Place::Device(_)) = (activity, slice.place) {
            // Only by such a name is a kernel taken for communication.
            self.member("name", &format!("ncclKernel_{}", slice.name));
        } else {
            self.member("name", &slice.name);
        }
        self.append(r#","args":"#);
        match activity {
            Activity::Call(call) => self.call_arguments(call, event.record.correlation_id),
            _ => self.sorted.sorted_object(&mut self.entry, other_arguments(event, &slice, &track)),
        }
        let Some(end_ns) = slice.end_ns else {
            return self.end_entry(process, tid, slice.start_ns);
        };
        self.append(r#","dur":"#);
        microseconds(&mut self.entry, end_ns - slice.start_ns);
        self.end_entry(process, tid, slice.start_ns)?;
        self.flow(event, tid, slice.start_ns)
    }

    pub fn level(&mut self, level: Level, process: &Process) -> Result<()> {
        self.name_process(process)?;
        self.append(r#"{"ph":"C""#);
        let name = self.pool_names.entry(level.pool).or_insert_with(|| level.pool.name());
        self.declared.member(&mut self.entry, "name", name.to_field());
        self.append(r#","args":{"#);
        self.member("live bytes", &level.bytes);
        self.append("}");
        self.end_entry(process, 0, level.time_ns)
    }

    pub fn finish(&mut self, notes: &[String]) -> Result<()> {
        if !self.has_begun {
            self.begin(None)?;
        }
        self.append("\n], \"notes\": ");
        json::serialize(&mut self.entry, &notes);
        self.append("}\n");
        self.write_entry()?;
        Ok(self.out.flush()?)
    }

    fn call_arguments(&mut self, call: &Call, correlation_id: Option<u64>) {
        self.append("{");
        self.member("correlation", &correlation_id);
        self.member("result", &call.result);
        if let Some(error) = &call.error {
            self.member("error", error);
        }
        if let Some(caller) = self.callers.of(call.stacks.as_ref()) {
            self.declared.member(&mut self.entry, "caller", Field::Text(caller));
        }
        if call.captured {
            self.member("captured", &true);
        }
        if call.end_ns.is_none() {
            self.member("unfinished", &true);
        }
        // A slice with a `stream` is taken for device work, so these are one level down.
        self.member("arguments", &call.args);
        self.append("}");
    }

    /// Draws an arrow from the call to the work that it enqueued.
    fn flow(&mut self, event: &Event, tid: u64, start_ns: u64) -> Result<()> {
        let run = event.record.activity.execution();
        let in_window = run.filter(|run| run.end_ns >= Some(self.context.from_ns));
        let called_ns = in_window.and_then(|run| run.start_ns);
        let Some((called_ns, caller)) = called_ns.zip(event.record.tid) else { return Ok(()) };
        // A flow cannot fork, and a graph's launch has many kernels. So the correlation id will
        // not do as the flow's id.
        self.flows += 1;
        self.append(r#"{"ph":"s","cat":"ac2g","name":"ac2g","id":"#);
        json::integer(&mut self.entry, self.flows);
        self.end_entry(event.process, caller.into(), called_ns)?;
        self.append(r#"{"ph":"f","bp":"e","cat":"ac2g","name":"ac2g","id":"#);
        json::integer(&mut self.entry, self.flows);
        self.end_entry(event.process, tid, start_ns)
    }

    fn name_process(&mut self, process: &Process) -> Result<()> {
        if self.labels.get(&process.number) == Some(&process.label) {
            return Ok(());
        }
        self.labels.insert(process.number, process.label.clone());
        self.name(process, 0, "process_name", &process.label)
    }

    fn name(&mut self, process: &Process, tid: u64, property: &str, name: &str) -> Result<()> {
        self.append(r#"{"ph":"M""#);
        self.member("name", &property);
        self.append(r#","args":{"#);
        self.member("name", &name);
        self.append("}");
        self.end_entry(process, tid, self.context.from_ns)
    }

    #[inline]
    fn append(&mut self, json: &str) {
        self.entry.extend_from_slice(json.as_bytes());
    }

    #[inline(always)]
    fn member(&mut self, name: &'static str, value: &impl ToField) {
        self.declared.member(&mut self.entry, name, value.to_field());
    }

    /// Adds what every trace event ends with, and writes the event.
    fn end_entry(&mut self, process: &Process, tid: u64, time_ns: u64) -> Result<()> {
        self.member("pid", &process.unique_pid);
        self.member("tid", &tid);
        self.append(if time_ns < self.context.start_ns { r#","ts":-"# } else { r#","ts":"# });
        microseconds(&mut self.entry, time_ns.abs_diff(self.context.start_ns));
        self.append("}");
        if self.has_begun {
            self.out.write_all(b",\n")?;
        } else {
            self.begin(process.info.rank)?;
        }
        self.write_entry()
    }

    fn write_entry(&mut self) -> Result<()> {
        json::make_terminal_safe(&mut self.entry);
        self.out.write_all(&self.entry)?;
        self.entry.clear();
        Ok(())
    }

    fn begin(&mut self, rank: Option<u32>) -> Result<()> {
        self.has_begun = true;
        let base_ns = self.context.start_utc_ns;
        let clock = format!(r#""displayTimeUnit": "ms", "baseTimeNanoseconds": {base_ns}"#);
        Ok(writeln!(self.out, r#"{}{clock}, "traceEvents": ["#, opening(rank))?)
    }
}
