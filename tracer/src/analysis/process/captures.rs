//! Which streams are being captured into a graph. Work on those does not run.

use crate::accelerators::nvidia::PER_THREAD_STREAM;
use crate::base::bounded::Bounded;
use crate::catalog::call::Call;
use crate::catalog::{Kind, Role};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StreamKey {
    handle: u64,
    /// For the handle under which each thread has a stream of its own.
    thread: Option<u32>,
}

impl StreamKey {
    pub fn of(call: Call) -> Option<Self> {
        let handle = call.number(Role::Stream)?;
        Some(if handle == PER_THREAD_STREAM || (handle == 0 && call.api().per_thread_stream) {
            Self { handle: PER_THREAD_STREAM, thread: Some(call.tid()) }
        } else {
            Self { handle, thread: None }
        })
    }
}

/// A capture is known by the stream on which it began.
#[derive(Default)]
pub struct Captures {
    by_stream: Bounded<StreamKey, StreamKey>,
    /// Waiting for one of these events draws a stream into that capture.
    by_event: Bounded<u64, StreamKey>,
}

impl Captures {
    /// The capture that the call's stream is in.
    pub fn of(&self, call: Call) -> Option<StreamKey> {
        self.by_stream.get(&StreamKey::of(call)?).copied()
    }

    pub fn takes(&self, call: Call) -> bool {
        !self.by_stream.is_empty() && call.api().kind.is_stream_ordered() && self.of(call).is_some()
    }

    /// Learns from a successful call.
    pub fn observe(&mut self, call: Call) {
        let stream = StreamKey::of(call);
        match (call.api().kind, stream, call.number(Role::Event)) {
            (Kind::BeginCapture, Some(stream), _) => _ = self.by_stream.insert(stream, stream),
            (Kind::RecordEvent, _, Some(event)) => match self.of(call) {
                Some(capture) => _ = self.by_event.insert(event, capture),
                None => _ = self.by_event.remove(&event),
            },
            (Kind::WaitEvent, Some(stream), Some(event)) => {
                if let Some(&capture) = self.by_event.get(&event) {
                    self.by_stream.get_or_insert_with(stream, || capture);
                }
            }
            _ => {}
        }
    }

    pub fn end(&mut self, call: Call) {
        let ended = StreamKey::of(call);
        self.by_stream.retain(|_, capture| Some(*capture) != ended);
        self.by_event.retain(|_, capture| Some(*capture) != ended);
    }

    pub fn forget_all(&mut self) {
        self.by_stream.clear();
        self.by_event.clear();
    }

    pub fn evictions(&self) -> u64 {
        self.by_stream.evictions + self.by_event.evictions
    }
}
