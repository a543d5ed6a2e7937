//! Graph capture and replay, and the live counts of streams, events and graphs.

use std::collections::BTreeMap;

use crate::accelerators::nvidia::PER_THREAD_STREAM;
use crate::base::bounded::Bounded;
use crate::catalog::call::Call;
use crate::catalog::{Kind, Role};
use crate::model::record::Handle;
use crate::model::summary::{GraphRow, ResourceRow};

/// A stream's handle, and the thread if each thread has its own stream under that handle.
type StreamKey = (u64, u32);

fn stream_of(call: Call) -> Option<StreamKey> {
    let stream = call.number(Role::Stream)?;
    let is_per_thread =
        stream == PER_THREAD_STREAM || (stream == 0 && call.api().per_thread_stream);
    Some(if is_per_thread { (PER_THREAD_STREAM, call.tid()) } else { (stream, 0) })
}

#[derive(Default)]
pub struct Graphs {
    /// Each capturing stream, and the stream on which its capture began.
    capturing: Bounded<StreamKey, StreamKey>,
    /// Waiting for one of these events draws a stream into that capture.
    captured_events: Bounded<u64, StreamKey>,
    launches: Bounded<StreamKey, u64>,
    /// The number in `rows` of the graph that each handle stands for now.
    current: Bounded<u64, u64>,
    rows: Bounded<u64, GraphRow>,
    next_row: u64,
}

impl Graphs {
    fn capture_of(&self, call: Call) -> Option<StreamKey> {
        self.capturing.get(&stream_of(call)?).copied()
    }

    pub fn captures(&self, call: Call) -> bool {
        !self.capturing.is_empty()
            && call.api().kind.is_stream_ordered()
            && self.capture_of(call).is_some()
    }

    pub fn count_captured_launch(&mut self, call: Call) -> Option<()> {
        *self.launches.get_mut(&self.capture_of(call)?)? += 1;
        None
    }

    /// A capture ends even when ending it fails.
    pub fn end_capture(&mut self, call: Call) -> Option<()> {
        let origin = stream_of(call)?;
        self.capturing.retain(|_, capture| *capture != origin);
        self.captured_events.retain(|_, capture| *capture != origin);
        let launches = self.launches.remove(&origin);
        self.add_row(call.number(Role::Graph)?, launches);
        None
    }

    fn add_row(&mut self, graph: u64, captured_launches: Option<u64>) {
        self.next_row += 1;
        self.current.insert(graph, self.next_row);
        let row = GraphRow { graph: Handle(graph), captured_launches, replays: 0 };
        self.rows.insert(self.next_row, row);
    }

    /// Learns from a successful call.
    pub fn observe(&mut self, call: Call) -> Option<()> {
        let graph = call.number(Role::Graph);
        match call.api().kind {
            Kind::BeginCapture => {
                let stream = stream_of(call)?;
                self.capturing.insert(stream, stream);
                self.launches.insert(stream, 0);
            }
            Kind::RecordEvent => match self.capture_of(call) {
                Some(capture) => {
                    _ = self.captured_events.insert(call.number(Role::Event)?, capture)
                }
                None => _ = self.captured_events.remove(&call.number(Role::Event)?),
            },
            Kind::WaitEvent => {
                let capture = *self.captured_events.get(&call.number(Role::Event)?)?;
                self.capturing.get_or_insert_with(stream_of(call)?, || capture);
            }
            Kind::Create => {
                let source = self.current.get(&call.number(Role::Source)?);
                let launches = source.and_then(|row| self.rows.get(row)?.captured_launches);
                self.add_row(graph?, launches);
            }
            Kind::Destroy => {
                let row = self.current.remove(&graph?)?;
                if self.rows.get(&row)?.replays == 0 {
                    self.rows.remove(&row);
                }
            }
            Kind::Replay => {
                if !self.current.contains_key(&graph?) {
                    self.add_row(graph?, None);
                }
                self.rows.get_mut(self.current.get(&graph?)?)?.replays += 1;
            }
            _ => {}
        }
        None
    }

    pub fn rows(&self) -> impl Iterator<Item = GraphRow> {
        self.rows.iter().collect::<BTreeMap<_, _>>().into_values().cloned()
    }

    pub fn evictions(&self) -> u64 {
        self.capturing.evictions + self.captured_events.evictions + self.rows.evictions
    }
}

/// Jobs run out of streams, events and graphs, so their numbers are followed.
#[derive(Default)]
pub struct Resources {
    live: Bounded<(usize, u64), (), { 1 << 20 }>,
    rows: [ResourceRow; 3],
}

const RESOURCES: [(&str, Role); 3] =
    [("stream", Role::Stream), ("event", Role::Event), ("graph", Role::Graph)];

impl Resources {
    pub fn observe(&mut self, call: Call) -> Option<()> {
        let api = call.api();
        let subject = if api.kind == Kind::EndCapture { "graph" } else { &api.subject };
        let index = RESOURCES.iter().position(|(name, _)| *name == subject)?;
        let key = (index, call.number(RESOURCES[index].1)?);
        let row = &mut self.rows[index];
        if api.kind == Kind::Destroy {
            row.destroyed += 1;
            row.live -= u64::from(self.live.remove(&key).is_some());
        } else {
            row.created += 1;
            row.live += u64::from(self.live.insert(key, ()).is_none());
            row.peak = row.peak.max(row.live);
        }
        None
    }

    pub fn rows(&self) -> impl Iterator<Item = ResourceRow> {
        let used =
            self.rows.iter().zip(RESOURCES).filter(|(row, _)| row.created + row.destroyed > 0);
        used.map(|(row, (name, _))| ResourceRow { kind: name.to_owned(), ..row.clone() })
    }

    pub fn evictions(&self) -> u64 {
        self.live.evictions
    }
}
