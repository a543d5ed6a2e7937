//! A process's recent allocations, collectives and errors, in bounded memory.

use std::collections::VecDeque;

use npu_trace_common::flag;
use rustc_hash::FxHashMap;

use crate::catalog::call::{Call, OpenCall};
use crate::catalog::{Api, Kind};
use crate::model::event::ProbeEvent;
use std::sync::Arc;

/// For each of the lists, so that one sort of call cannot push out the others.
const LIST_BYTES: usize = 128 << 10;
const MAX_OPEN: usize = 1024;

#[derive(Default)]
struct List {
    calls: VecDeque<[ProbeEvent; 2]>,
    bytes: usize,
}

#[derive(Default)]
pub struct History {
    /// Memory, collectives, errors.
    lists: [List; 3],
    /// By thread and depth.
    open: FxHashMap<(u32, u8), ProbeEvent>,
    /// The latest choice of a device on each thread, which allocations depend on.
    devices: FxHashMap<u32, [ProbeEvent; 2]>,
    pub dropped: usize,
}

fn weight(call: &[ProbeEvent; 2]) -> usize {
    let blobs = call.iter().flat_map(|event| event.blobs.iter().flatten());
    size_of_val(call) + blobs.map(|blob| blob.len()).sum::<usize>()
}

impl History {
    /// Gives the error, if this is the return of an allocation that failed.
    pub fn note(&mut self, api: &Arc<Api>, event: &ProbeEvent) -> Option<Arc<str>> {
        if !event.is_exit {
            if self.open.len() >= MAX_OPEN {
                let oldest = self.open.iter().min_by_key(|(_, entry)| entry.time_ns);
                self.open.remove(&oldest.map(|(key, _)| *key)?);
            }
            if event.flags & flag::NO_RETURN == 0 {
                self.open.insert((event.tid, event.depth), event.clone());
            }
            return None;
        }
        let entry =
            self.open.remove(&(event.tid, event.depth)).filter(|it| it.time_ns == event.first)?;
        let open = OpenCall::alone(api, entry);
        let error = Call { open: &open, exit: Some(event) }.error();
        let call = [open.entry, event.clone()];
        let list = &mut self.lists[match api.kind {
            _ if error.is_some() => 2,
            Kind::Allocate | Kind::Free | Kind::Map | Kind::Unmap | Kind::Heap => 0,
            Kind::Collective | Kind::Join | Kind::Leave => 1,
            Kind::SetDevice if self.devices.len() < 64 || self.devices.contains_key(&event.tid) => {
                self.devices.insert(event.tid, call);
                return None;
            }
            _ => return None,
        }];
        list.bytes += weight(&call);
        list.calls.push_back(call);
        while list.bytes > LIST_BYTES {
            list.bytes -= weight(&list.calls.pop_front()?);
            self.dropped += 1;
        }
        error.filter(|_| api.kind == Kind::Allocate)
    }

    /// In order of time, with the entries of those calls that `is_open` confirms.
    pub fn hits(&self, is_open: impl Fn(&ProbeEvent) -> bool) -> Vec<&ProbeEvent> {
        let ended = self.lists.iter().flat_map(|list| &list.calls).chain(self.devices.values());
        let mut hits =
            Vec::from_iter(ended.flatten().chain(self.open.values().filter(|it| is_open(it))));
        hits.sort_by_key(|event| event.time_ns);
        hits
    }
}
