//! A process's recent allocations, collectives and errors, in bounded memory.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::catalog::call::{Call, OpenCall};
use crate::catalog::pairing::OpenEntries;
use crate::catalog::{Api, Kind};
use crate::model::event::ProbeEvent;

/// The limit of each list, so that one sort of call cannot push out the others.
const LIST_BYTES: usize = 128 << 10;
const MAX_THREADS_IN_CALLS: usize = 1024;
const MAX_THREADS_WITH_DEVICE: usize = 64;

struct EndedCall {
    entry: ProbeEvent,
    exit: ProbeEvent,
}

impl EndedCall {
    fn events(&self) -> [&ProbeEvent; 2] {
        [&self.entry, &self.exit]
    }

    fn bytes(&self) -> usize {
        let blobs = self.events().into_iter().flat_map(|event| event.blobs.iter().flatten());
        size_of::<Self>() + blobs.map(|blob| blob.len()).sum::<usize>()
    }
}

/// The latest calls of one sort, oldest first.
#[derive(Default)]
struct RecentCalls {
    calls: VecDeque<EndedCall>,
    bytes: usize,
    dropped: usize,
}

impl RecentCalls {
    fn push(&mut self, call: EndedCall) {
        self.bytes += call.bytes();
        self.calls.push_back(call);
        while self.bytes > LIST_BYTES
            && let Some(oldest) = self.calls.pop_front()
        {
            self.bytes -= oldest.bytes();
            self.dropped += 1;
        }
    }
}

pub struct History {
    memory: RecentCalls,
    collectives: RecentCalls,
    errors: RecentCalls,
    open: OpenEntries,
    /// The latest choice of a device on each thread, which says where its allocations went.
    devices: FxHashMap<u32, EndedCall>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            memory: RecentCalls::default(),
            collectives: RecentCalls::default(),
            errors: RecentCalls::default(),
            open: OpenEntries::new(MAX_THREADS_IN_CALLS),
            devices: FxHashMap::default(),
        }
    }
}

impl History {
    /// Gives the error, if this is the exit of a call that failed.
    pub fn note(&mut self, api: &Arc<Api>, event: &ProbeEvent) -> Option<Arc<str>> {
        let open = OpenCall::alone(api, self.open.pair(event)?);
        let error = Call { open: &open, exit: Some(event) }.error();
        let call = EndedCall { entry: open.entry, exit: event.clone() };
        if error.is_some() {
            self.errors.push(call);
        } else if api.kind.changes_memory() || api.kind == Kind::Heap {
            self.memory.push(call);
        } else if api.kind.uses_communicator() {
            self.collectives.push(call);
        } else if api.kind == Kind::SetDevice
            && (self.devices.len() < MAX_THREADS_WITH_DEVICE
                || self.devices.contains_key(&event.tid))
        {
            self.devices.insert(event.tid, call);
        }
        error
    }

    fn lists(&self) -> impl Iterator<Item = &RecentCalls> {
        [&self.memory, &self.collectives, &self.errors].into_iter()
    }

    /// The calls that had to make room for later ones.
    pub fn dropped(&self) -> usize {
        self.lists().map(|list| list.dropped).sum()
    }

    /// In order of time. An entry with no exit may belong to a call that a window cut off, so it is
    /// included only if `is_open` confirms it.
    pub fn events(&self, is_open: impl Fn(&ProbeEvent) -> bool) -> Vec<&ProbeEvent> {
        let ended = self.lists().flat_map(|list| &list.calls).chain(self.devices.values());
        let open = self.open.iter().filter(|entry| is_open(entry));
        let mut events = Vec::from_iter(ended.flat_map(EndedCall::events).chain(open));
        events.sort_by_key(|event| event.time_ns);
        events
    }
}
