//! The `perfetto` export. Packets need not be in order of time, since Perfetto sorts them.

mod messages;
mod names;

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use messages::*;
use names::Names;
use prost::Message;
use rustc_hash::FxHashMap;

use super::levels::{Level, Pool};
use super::processes::Process;
use super::timeline::{self, Place, Slice, Tracks};
use super::{Context, Ending, Event, Format, Out};
use crate::model::record::{Activity, Call, Value};

pub struct Perfetto {
    out: Out,
    buffer: Vec<u8>,
    from_ns: u64,
    names: Names,
    tracks: Tracks,
    /// Each process's track, and the name that it was last given.
    processes: FxHashMap<usize, (u64, Arc<str>)>,
    counters: FxHashMap<(usize, Pool), u64>,
}

impl Perfetto {
    pub fn new(out: Out, context: Context) -> Result<Self> {
        let (buffer, names, tracks, processes, counters) = Default::default();
        let from_ns = context.from_ns;
        let mut perfetto = Self { out, buffer, from_ns, names, tracks, processes, counters };
        perfetto
            .write(TracePacket { sequence_flags: Some(STATE_CLEARED), ..Default::default() })?;
        Ok(perfetto)
    }

    fn write(&mut self, mut packet: TracePacket) -> Result<()> {
        packet.trusted_packet_sequence_id = Some(1);
        self.buffer.clear();
        Trace { packet: Some(packet) }.encode(&mut self.buffer)?;
        Ok(self.out.write_all(&self.buffer)?)
    }

    fn describe(&mut self, uuid: u64, track: TrackDescriptor) -> Result<()> {
        let track_descriptor = Some(TrackDescriptor { uuid: Some(uuid), ..track });
        self.write(TracePacket { track_descriptor, ..Default::default() })
    }

    fn put(&mut self, track: u64, time_ns: u64, kind: i32, event: TrackEvent) -> Result<()> {
        let interned_data = self.names.take_unwritten();
        self.write(TracePacket {
            timestamp: Some(time_ns),
            sequence_flags: event.name_iid.map(|_| NEEDS_STATE),
            track_event: Some(TrackEvent { track_uuid: Some(track), kind: Some(kind), ..event }),
            interned_data,
            ..Default::default()
        })
    }

    fn process_track(&mut self, process: &Process) -> Result<u64> {
        let uuid = match self.processes.get(&process.number) {
            Some((uuid, label)) if *label == process.label => return Ok(*uuid),
            Some((uuid, _)) => *uuid,
            None => self.tracks.add(),
        };
        self.processes.insert(process.number, (uuid, process.label.clone()));
        let (pid, process_name) =
            (Some(process.unique_pid as i32), Some(process.label.to_string()));
        let process = Some(ProcessDescriptor { pid, process_name });
        self.describe(uuid, TrackDescriptor { process, ..Default::default() })?;
        Ok(uuid)
    }

    /// Perfetto shows tracks with one parent and one name as a single track.
    fn track(&mut self, process: &Process, slice: &Slice) -> Result<u64> {
        let parent_uuid = Some(self.process_track(process)?);
        let track = self.tracks.assign(process.number, slice);
        if track.is_new {
            let name = Some(slice.place.name());
            let descriptor = match slice.place {
                Place::Thread(tid) => {
                    let tid = if tid == process.info.pid { process.unique_pid } else { tid };
                    let (pid, tid) = (Some(process.unique_pid as i32), Some(tid.into()));
                    let thread = Some(ThreadDescriptor { pid, tid, thread_name: name });
                    TrackDescriptor { thread, ..Default::default() }
                }
                _ => TrackDescriptor { name, parent_uuid, ..Default::default() },
            };
            self.describe(track.number, descriptor)?;
        }
        Ok(track.number)
    }

    /// Calls are most of a trace, so they do not go by way of JSON as the other records do.
    fn arguments(&mut self, call: &Call, event: &Event) -> Vec<DebugAnnotation> {
        let caller = call.stacks.as_deref().and_then(crate::model::frames::Stacks::caller);
        let about = [
            ("correlation_id", event.record.correlation_id.map(Value::Unsigned)),
            ("result", Some(call.result.clone())),
            ("error", call.error.clone().map(Value::Text)),
            ("caller", caller.map(|frame| Value::Text(frame.to_string().into()))),
        ];
        let about = about.iter().filter_map(|(name, value)| Some((*name, value.as_ref()?)));
        let all = call.args.iter().map(|(name, value)| (&**name, value)).chain(about);
        let mut arguments = Vec::with_capacity(call.args.len() + 4);
        for (name, value) in all.filter(|(_, value)| **value != Value::Unknown) {
            arguments.push(self.names.argument(name, value));
        }
        let flags = [("captured", call.captured), ("unfinished", call.end_ns.is_none())];
        for (name, _) in flags.into_iter().filter(|(_, is_set)| *is_set) {
            arguments.push(self.names.field(name, true.into()));
        }
        arguments
    }
}

impl Format for Perfetto {
    fn event(&mut self, event: Event) -> Result<()> {
        let Some(slice) = Slice::of(&event) else { return Ok(()) };
        let track = self.track(event.process, &slice)?;
        let activity = &event.record.activity;
        let (category, debug_annotations) = match activity {
            Activity::Call(call) => (&*call.domain, self.arguments(call, &event)),
            _ => {
                let details = timeline::details(&event).into_iter();
                let details = details.map(|(name, value)| self.names.field(&name, value));
                (activity.kind(), details.collect())
            }
        };
        // A flow cannot fork, so that of a graph's launch runs through its kernels in turn.
        let is_in_flow = event.may_enqueue || activity.execution().is_some();
        let begin = TrackEvent {
            name_iid: Some(self.names.events.number(slice.name)),
            category_iids: vec![self.names.categories.number(category)],
            flow_ids: event.record.correlation_id.filter(|_| is_in_flow).into_iter().collect(),
            debug_annotations,
            ..Default::default()
        };
        let Some(end_ns) = slice.end_ns else {
            return self.put(track, slice.start_ns, INSTANT, begin);
        };
        self.put(track, slice.start_ns, SLICE_BEGIN, begin)?;
        self.put(track, end_ns, SLICE_END, TrackEvent::default())
    }

    fn level(&mut self, level: Level, process: &Process) -> Result<()> {
        let key = (process.number, level.pool);
        if !self.counters.contains_key(&key) {
            let descriptor = TrackDescriptor {
                parent_uuid: Some(self.process_track(process)?),
                name: Some(level.pool.name()),
                counter: Some(CounterDescriptor { unit: Some(UNIT_SIZE_BYTES) }),
                ..Default::default()
            };
            self.counters.insert(key, self.tracks.add());
            self.describe(self.counters[&key], descriptor)?;
        }
        let counter_value = Some(level.bytes.try_into().unwrap_or(i64::MAX));
        let event = TrackEvent { counter_value, ..Default::default() };
        self.put(self.counters[&key], level.time_ns, COUNTER, event)
    }

    fn finish(mut self: Box<Self>, ending: &Ending) -> Result<Option<String>> {
        let notes = &ending.summary.coverage.notes;
        let track = self.tracks.add();
        if !notes.is_empty() {
            let name = Some("npu-trace notes".to_owned());
            self.describe(track, TrackDescriptor { name, ..Default::default() })?;
        }
        for note in notes {
            let name_iid = Some(self.names.events.number(note));
            self.put(track, self.from_ns, INSTANT, TrackEvent { name_iid, ..Default::default() })?;
        }
        Ok(self.out.flush().map(|()| None)?)
    }
}
