//! Turns entries and exits into calls, with ids and parents.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Api;
use super::call::OpenCall;
use crate::model::event::ProbeEvent;

/// Idle threads are forgotten beyond this many. Nothing is lost with them.
const IDLE_THREADS: usize = 4096;

/// The open calls of one process, outermost first on each thread.
#[derive(Default)]
pub struct OpenCalls {
    #[expect(clippy::vec_box, reason = "calls are large, and their boxes are used again")]
    threads: FxHashMap<u32, Vec<Box<OpenCall>>>,
    spare: Option<Box<OpenCall>>,
}

impl OpenCalls {
    /// Takes one call that cannot be open any more now that `event` has come. Unless that is its
    /// exit, the exit was lost, or the call was left without returning.
    pub fn take_finished(&mut self, event: &ProbeEvent) -> Option<Box<OpenCall>> {
        let is_over =
            |open: &mut Box<OpenCall>| open.entry.depth >= event.depth || open.is_ended_by(event);
        self.take_innermost_if(event.tid, is_over)
    }

    pub fn take_innermost_if(
        &mut self,
        tid: u32,
        is_over: impl FnOnce(&mut Box<OpenCall>) -> bool,
    ) -> Option<Box<OpenCall>> {
        self.threads.get_mut(&tid)?.pop_if(is_over)
    }

    pub fn begin(&mut self, api: &Arc<Api>, entry: &ProbeEvent, id: u64) -> &mut OpenCall {
        if self.threads.len() >= IDLE_THREADS && !self.threads.contains_key(&entry.tid) {
            self.threads.retain(|_, calls| !calls.is_empty());
        }
        let calls = self.threads.entry(entry.tid).or_default();
        let mut open =
            self.spare.take().unwrap_or_else(|| OpenCall::alone(api, ProbeEvent::default()).into());
        open.start_over(api, entry);
        (open.id, open.parent_id) = (id, calls.last().map(|parent| parent.id));
        open.covered = calls.iter().any(|outer| {
            outer.api.kind.covers(api.kind)
                || api.parent_runtime.as_deref() == Some(&outer.api.domain)
        });
        calls.push_mut(open)
    }

    pub fn recycle(&mut self, open: Box<OpenCall>) {
        self.spare = Some(open);
    }

    pub fn take_if(&mut self, is_due: impl Fn(&OpenCall) -> bool) -> Vec<OpenCall> {
        self.threads
            .values_mut()
            .flat_map(|calls| calls.extract_if(.., |open| is_due(open)))
            .map(|open| *open)
            .collect()
    }

    pub fn on_thread(&mut self, tid: u32) -> &mut [Box<OpenCall>] {
        self.threads.get_mut(&tid).map_or(&mut [], Vec::as_mut_slice)
    }

    pub fn iter(&self) -> impl Iterator<Item = &OpenCall> {
        self.threads.values().flatten().map(Box::as_ref)
    }

    /// Newest first, so that children come before their parents.
    pub fn take_all(&mut self) -> Vec<OpenCall> {
        let mut calls: Vec<_> =
            std::mem::take(&mut self.threads).into_values().flatten().map(|open| *open).collect();
        calls.sort_by_key(|open| std::cmp::Reverse(open.id));
        calls
    }
}
