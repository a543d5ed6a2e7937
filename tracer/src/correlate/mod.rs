//! Turns entries and exits into calls, with ids and parents.

mod call;

use std::sync::Arc;

pub use call::{Call, Open, decode_plain};
use rustc_hash::FxHashMap;

use crate::catalog::Api;
use crate::event::Hit;

/// Idle threads are forgotten beyond this many. Nothing is lost with them.
const IDLE_THREADS: usize = 4096;

/// The open calls of one process, outermost first on each thread.
#[derive(Default)]
pub struct OpenCalls {
    threads: FxHashMap<u32, Vec<Open>>,
}

impl OpenCalls {
    /// Takes one call that cannot be open any more now that `hit` has come: its exit was lost,
    /// or it was left without returning.
    pub fn take_abandoned(&mut self, hit: &Hit) -> Option<Open> {
        self.threads
            .get_mut(&hit.tid)?
            .pop_if(|open| open.entry.depth >= hit.depth && !open.is_ended_by(hit))
    }

    pub fn take_ended(&mut self, exit: &Hit) -> Option<Open> {
        self.threads.get_mut(&exit.tid)?.pop_if(|open| open.is_ended_by(exit))
    }

    pub fn begin(&mut self, api: &Arc<Api>, entry: &Hit, id: u64) -> &mut Open {
        if self.threads.len() >= IDLE_THREADS && !self.threads.contains_key(&entry.tid) {
            self.threads.retain(|_, calls| !calls.is_empty());
        }
        let calls = self.threads.entry(entry.tid).or_default();
        calls.push_mut(Open {
            api: api.clone(),
            entry: entry.clone(),
            id,
            parent_id: calls.last().map(|parent| parent.id),
            covered: calls.iter().any(|outer| {
                outer.api.kind.covers(api.kind) || api.under.as_deref() == Some(&outer.api.domain)
            }),
            captured: false,
            inner_name: None,
            prepared_by: None,
        })
    }

    pub fn take_if(&mut self, is_due: impl Fn(&Open) -> bool) -> Vec<Open> {
        self.threads
            .values_mut()
            .flat_map(|calls| calls.extract_if(.., |open| is_due(open)))
            .collect()
    }

    pub fn on_thread(&mut self, tid: u32) -> &mut [Open] {
        self.threads.get_mut(&tid).map_or(&mut [], Vec::as_mut_slice)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Open> {
        self.threads.values().flatten()
    }

    /// Newest first, so that children come before their parents.
    pub fn take_all(&mut self) -> Vec<Open> {
        let mut calls: Vec<_> = std::mem::take(&mut self.threads).into_values().flatten().collect();
        calls.sort_by_key(|open| std::cmp::Reverse(open.id));
        calls
    }
}
