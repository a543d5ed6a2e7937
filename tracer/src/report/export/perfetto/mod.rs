//! The `perfetto` export. Packets need not be in order of time, since Perfetto sorts them.

mod arguments;
mod messages;
mod names;

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use arguments::Arguments;
use messages::*;
use names::Table;
use prost::encoding;
use rustc_hash::FxHashMap;

use super::levels::{Level, Pool};
use super::processes::Process;
use super::timeline::{self, Place, Slice, Tracks};
use super::{Context, Ending, Event, Format, Needs, Out};
use crate::model::record::Activity;

/// All packets are one sequence, and so share their names.
const SEQUENCE_ID: u64 = 1;

pub struct Perfetto {
    out: Out,
    /// The packet that is being made.
    packet: Vec<u8>,
    /// The fields of the track event that is being made, in order of their tags.
    event: Vec<u8>,
    from_ns: u64,
    categories: Table,
    event_names: Table,
    arguments: Arguments,
    tracks: Tracks,
    /// By the process's number.
    processes: FxHashMap<usize, ProcessTrack>,
    /// The track of each pool, by the process's number and the pool.
    counters: FxHashMap<(usize, Pool), u64>,
}

struct ProcessTrack {
    uuid: u64,
    /// The name that it was last given.
    label: Arc<str>,
}

impl Perfetto {
    pub fn new(out: Out, context: Context) -> Result<Self> {
        let mut perfetto = Self {
            out,
            packet: Vec::new(),
            event: Vec::new(),
            from_ns: context.from_ns,
            categories: Table::default(),
            event_names: Table::default(),
            arguments: Arguments::new(),
            tracks: Tracks::default(),
            processes: FxHashMap::default(),
            counters: FxHashMap::default(),
        };
        delimited(&mut perfetto.packet, trace::PACKET, |out| {
            integer(out, trace_packet::TRUSTED_PACKET_SEQUENCE_ID, SEQUENCE_ID);
            integer(out, trace_packet::SEQUENCE_FLAGS, STATE_CLEARED);
        });
        perfetto.write_packet()?;
        Ok(perfetto)
    }

    fn write_packet(&mut self) -> Result<()> {
        self.out.write_all(&self.packet)?;
        self.packet.clear();
        Ok(())
    }

    fn describe(&mut self, uuid: u64, track: TrackDescriptor) -> Result<()> {
        let track = TrackDescriptor { uuid: Some(uuid), ..track };
        delimited(&mut self.packet, trace::PACKET, |out| {
            integer(out, trace_packet::TRUSTED_PACKET_SEQUENCE_ID, SEQUENCE_ID);
            encoding::message::encode(trace_packet::TRACK_DESCRIPTOR, &track, out);
        });
        self.write_packet()
    }

    /// Adds what every track event says to the one that is being made.
    fn place_event(&mut self, event_type: EventType, name: Option<&str>, track: u64) {
        integer(&mut self.event, track_event::TYPE, event_type as u64);
        if let Some(name) = name {
            integer(&mut self.event, track_event::NAME_IID, self.event_names.number(name));
        }
        integer(&mut self.event, track_event::TRACK_UUID, track);
    }

    /// Writes the track event that has been made, with the names that it is the first to use.
    fn write_event(&mut self, time_ns: u64, uses_names: bool) -> Result<()> {
        let tables = [&mut self.categories, &mut self.event_names, &mut self.arguments.names];
        delimited(&mut self.packet, trace::PACKET, |out| {
            integer(out, trace_packet::TIMESTAMP, time_ns);
            integer(out, trace_packet::TRUSTED_PACKET_SEQUENCE_ID, SEQUENCE_ID);
            encoding::bytes::encode(trace_packet::TRACK_EVENT, &self.event, out);
            if tables.iter().any(|table| table.has_unwritten()) {
                let [event_categories, event_names, debug_annotation_names] =
                    tables.map(Table::take_unwritten);
                let names = InternedData { event_categories, event_names, debug_annotation_names };
                encoding::message::encode(trace_packet::INTERNED_DATA, &names, out);
            }
            if uses_names {
                integer(out, trace_packet::SEQUENCE_FLAGS, NEEDS_STATE);
            }
        });
        self.event.clear();
        self.write_packet()
    }

    fn process_track(&mut self, process: &Process) -> Result<u64> {
        let uuid = match self.processes.get(&process.number) {
            Some(track) if track.label == process.label => return Ok(track.uuid),
            Some(track) => track.uuid,
            None => self.tracks.add(),
        };
        self.processes.insert(process.number, ProcessTrack { uuid, label: process.label.clone() });
        let process = Some(ProcessDescriptor {
            pid: Some(process.unique_pid as i32),
            process_name: Some(process.label.to_string()),
        });
        self.describe(uuid, TrackDescriptor { process, ..Default::default() })?;
        Ok(uuid)
    }

    /// Perfetto shows tracks with one parent and one name as a single track.
    fn slice_track(&mut self, process: &Process, slice: &Slice) -> Result<u64> {
        let parent_uuid = Some(self.process_track(process)?);
        let track = self.tracks.assign(process.number, slice);
        if track.is_new {
            let name = Some(slice.place.name());
            let descriptor = match slice.place {
                Place::Thread(tid) => {
                    let tid = if tid == process.info.pid { process.unique_pid } else { tid };
                    let thread = Some(ThreadDescriptor {
                        pid: Some(process.unique_pid as i32),
                        tid: Some(tid.into()),
                        thread_name: name,
                    });
                    TrackDescriptor { thread, ..Default::default() }
                }
                _ => TrackDescriptor { name, parent_uuid, ..Default::default() },
            };
            self.describe(track.number, descriptor)?;
        }
        Ok(track.number)
    }

    fn counter_track(&mut self, process: &Process, pool: Pool) -> Result<u64> {
        if let Some(&uuid) = self.counters.get(&(process.number, pool)) {
            return Ok(uuid);
        }
        let descriptor = TrackDescriptor {
            parent_uuid: Some(self.process_track(process)?),
            name: Some(pool.name()),
            counter: Some(CounterDescriptor { unit: Some(UNIT_SIZE_BYTES) }),
            ..Default::default()
        };
        let uuid = self.tracks.add();
        self.counters.insert((process.number, pool), uuid);
        self.describe(uuid, descriptor)?;
        Ok(uuid)
    }
}

impl Format for Perfetto {
    fn needs(&self) -> Needs {
        Needs::EVERYTHING
    }

    fn event(&mut self, event: Event) -> Result<()> {
        let Some(slice) = Slice::of(&event) else { return Ok(()) };
        let track = self.slice_track(event.process, &slice)?;
        let activity = &event.record.activity;
        let correlation_id = event.record.correlation_id;

        let category = match activity {
            Activity::Call(call) => &call.domain,
            _ => activity.kind(),
        };
        integer(&mut self.event, track_event::CATEGORY_IIDS, self.categories.number(category));
        match activity {
            Activity::Call(call) => self.arguments.of_call(&mut self.event, call, correlation_id),
            _ => self.arguments.of_fields(&mut self.event, timeline::details(&event)),
        }
        let is_instant = slice.end_ns.is_none();
        let event_type = if is_instant { EventType::Instant } else { EventType::SliceBegin };
        self.place_event(event_type, Some(slice.name), track);
        // A flow cannot fork, so that of a graph's launch runs through its kernels in turn.
        let is_in_flow = event.may_enqueue || activity.execution().is_some();
        if let Some(flow) = correlation_id.filter(|_| is_in_flow) {
            encoding::fixed64::encode(track_event::FLOW_IDS, &flow, &mut self.event);
        }
        self.write_event(slice.start_ns, true)?;

        let Some(end_ns) = slice.end_ns else { return Ok(()) };
        self.place_event(EventType::SliceEnd, None, track);
        self.write_event(end_ns, false)
    }

    fn level(&mut self, level: Level, process: &Process) -> Result<()> {
        let track = self.counter_track(process, level.pool)?;
        self.place_event(EventType::Counter, None, track);
        integer(&mut self.event, track_event::COUNTER_VALUE, level.bytes.min(i64::MAX as u64));
        self.write_event(level.time_ns, false)
    }

    fn finish(mut self: Box<Self>, ending: &Ending) -> Result<Option<String>> {
        let notes = &ending.summary.coverage.notes;
        let track = self.tracks.add();
        if !notes.is_empty() {
            let name = Some("npu-trace notes".to_owned());
            self.describe(track, TrackDescriptor { name, ..Default::default() })?;
        }
        for note in notes {
            self.place_event(EventType::Instant, Some(note), track);
            self.write_event(self.from_ns, true)?;
        }
        self.out.flush()?;
        Ok(None)
    }
}
