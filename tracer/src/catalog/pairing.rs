//! Turns entries and exits into calls, with ids and parents.

use std::sync::Arc;

use npu_trace_common::flag;
use rustc_hash::FxHashMap;

use super::Api;
use super::call::OpenCall;
use crate::model::event::ProbeEvent;

/// Threads come and go, so beyond this many those without an open call are dropped from the table.
const IDLE_THREADS: usize = 4096;

/// Whether the call that began with `entry` cannot be open any more, now that `event` has come on
/// its thread. Unless that is its exit, the exit was lost, or the call was left without returning.
fn is_over(entry: &ProbeEvent, event: &ProbeEvent) -> bool {
    entry.depth >= event.depth || is_exit_of(entry, event)
}

pub(super) fn is_exit_of(entry: &ProbeEvent, event: &ProbeEvent) -> bool {
    event.is_exit && event.slot == entry.slot && event.first == entry.time_ns
}

/// Pairs the events of one process, for those who keep or drop whole calls without decoding them.
pub struct OpenEntries {
    /// Outermost first on each thread.
    threads: FxHashMap<u32, Vec<ProbeEvent>>,
    max_threads: usize,
}

impl OpenEntries {
    /// Beyond `max_threads` with open calls, the thread that has waited longest is forgotten.
    pub fn new(max_threads: usize) -> Self {
        Self { threads: FxHashMap::default(), max_threads }
    }

    /// Keeps an entry. For an exit, gives its entry if that was seen.
    pub fn pair(&mut self, event: &ProbeEvent) -> Option<ProbeEvent> {
        if self.threads.len() >= self.max_threads && !self.threads.contains_key(&event.tid) {
            self.make_room();
        }
        let entries = self.threads.entry(event.tid).or_default();
        while let Some(entry) = entries.pop_if(|entry| is_over(entry, event)) {
            if is_exit_of(&entry, event) {
                return Some(entry);
            }
        }
        if !event.is_exit && event.flags & flag::NO_RETURN == 0 {
            entries.push(event.clone());
        }
        None
    }

    fn make_room(&mut self) {
        self.threads.retain(|_, entries| !entries.is_empty());
        if self.threads.len() >= self.max_threads
            && let Some(oldest) = self.iter().min_by_key(|entry| entry.time_ns)
        {
            let tid = oldest.tid;
            self.threads.remove(&tid);
        }
    }

    /// The entries that still wait for their exits, in no order.
    pub fn iter(&self) -> impl Iterator<Item = &ProbeEvent> {
        self.threads.values().flatten()
    }
}

/// The open calls of one process, outermost first on each thread.
#[derive(Default)]
pub struct OpenCalls {
    threads: Vec<Thread>,
    places: FxHashMap<u32, usize>,
    /// A place in `threads`. Events come in runs from one thread, which then needs no lookup.
    latest: usize,
    /// Ended calls, by their slot. One that is used again for its API keeps its reference to that.
    spares: [Option<Box<OpenCall>>; SPARES],
}

struct Thread {
    tid: u32,
    calls: Stack,
}

/// Calls are large, and their boxes are used again.
type Stack = Vec<Box<OpenCall>>;

const SPARES: usize = 16;

impl OpenCalls {
    #[inline]
    pub fn on_thread(&mut self, tid: u32) -> &mut Stack {
        if self.threads.get(self.latest).is_none_or(|thread| thread.tid != tid) {
            self.latest = self.places.get(&tid).copied().unwrap_or_else(|| self.add_thread(tid));
        }
        &mut self.threads[self.latest].calls
    }

    /// Gives its place.
    fn add_thread(&mut self, tid: u32) -> usize {
        // Only every so often, since the threads may all have an open call.
        if self.threads.len() % IDLE_THREADS == IDLE_THREADS - 1 {
            self.threads.retain(|thread| !thread.calls.is_empty());
            self.places = self.threads.iter().map(|thread| thread.tid).zip(0..).collect();
        }
        self.places.insert(tid, self.threads.len());
        self.threads.push(Thread { tid, calls: Stack::new() });
        self.threads.len() - 1
    }

    fn stacks(&mut self) -> impl Iterator<Item = &mut Stack> {
        self.threads.iter_mut().map(|thread| &mut thread.calls)
    }

    /// Takes one call that cannot be open any more now that `event` has come.
    #[inline]
    pub fn take_finished(&mut self, event: &ProbeEvent) -> Option<Box<OpenCall>> {
        self.take_innermost_if(event.tid, |open| is_over(&open.entry, event))
    }

    pub fn take_innermost_if(
        &mut self,
        tid: u32,
        is_over: impl FnOnce(&mut Box<OpenCall>) -> bool,
    ) -> Option<Box<OpenCall>> {
        self.on_thread(tid).pop_if(is_over)
    }

    #[inline]
    pub fn begin(&mut self, api: &Arc<Api>, entry: &ProbeEvent, id: u64) -> &mut OpenCall {
        let spare = self.spares[entry.slot as usize % SPARES].take();
        let mut open = spare.unwrap_or_else(|| OpenCall::alone(api, ProbeEvent::default()).into());
        let calls = self.on_thread(entry.tid);
        open.start_over(api, entry);
        open.id = id;
        open.parent_id = calls.last().map(|parent| parent.id);
        open.covered = calls.iter().any(|outer| {
            outer.api.kind.covers(api.kind)
                || api.parent_runtime.as_deref() == Some(&outer.api.domain)
        });
        calls.push_mut(open)
    }

    pub fn recycle(&mut self, open: Box<OpenCall>) {
        let place = open.entry.slot as usize % SPARES;
        self.spares[place] = Some(open);
    }

    pub fn take_if(&mut self, is_due: impl Fn(&OpenCall) -> bool) -> Vec<OpenCall> {
        self.stacks()
            .flat_map(|calls| calls.extract_if(.., |open| is_due(open)))
            .map(|open| *open)
            .collect()
    }

    pub fn of_thread(&self, tid: u32) -> &[Box<OpenCall>] {
        self.places.get(&tid).map_or(&[], |&place| &self.threads[place].calls)
    }

    pub fn iter(&self) -> impl Iterator<Item = &OpenCall> {
        self.threads.iter().flat_map(|thread| &thread.calls).map(Box::as_ref)
    }

    /// Newest first, so that children come before their parents.
    pub fn take_all(&mut self) -> Vec<OpenCall> {
        let mut calls: Vec<_> =
            std::mem::take(self).stacks().flat_map(std::mem::take).map(|open| *open).collect();
        calls.sort_by_key(|open| std::cmp::Reverse(open.id));
        calls
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(tid: u32, depth: u8, time_ns: u64) -> ProbeEvent {
        ProbeEvent { tid, depth, time_ns, slot: depth.into(), ..ProbeEvent::default() }
    }

    fn exit_of(entry: &ProbeEvent, time_ns: u64) -> ProbeEvent {
        ProbeEvent { is_exit: true, first: entry.time_ns, time_ns, ..entry.clone() }
    }

    #[test]
    fn an_exit_gets_its_own_entry_or_none_whichever_events_are_lost() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut open = OpenEntries::new(8);
            // What each thread is really in, with whether that entry arrived.
            let mut stacks: [Vec<(ProbeEvent, bool)>; 3] = Default::default();
            for time_ns in 1..500 {
                let tid = random.usize(..stacks.len());
                let stack = &mut stacks[tid];
                let arrives = random.u8(..10) > 0;
                if let Some((began, has_arrived)) = stack.pop_if(|_| random.bool()) {
                    if arrives {
                        let paired = open.pair(&exit_of(&began, time_ns));
                        assert_eq!(paired, has_arrived.then_some(began), "seed {seed}");
                    }
                } else {
                    let began = entry(tid as u32, stack.len() as u8, time_ns);
                    if arrives {
                        assert_eq!(open.pair(&began), None);
                    }
                    stack.push((began, arrives));
                }
            }
        }
    }

    #[test]
    fn a_full_table_forgets_idle_threads_first_and_then_the_oldest_call() {
        let mut open = OpenEntries::new(2);
        let brief = entry(2, 0, 20);
        for event in [entry(1, 0, 10), brief.clone(), exit_of(&brief, 21), entry(3, 0, 30)] {
            open.pair(&event);
        }
        let times = |open: &OpenEntries| open.iter().map(|entry| entry.time_ns).sum::<u64>();
        assert_eq!(times(&open), 10 + 30);
        open.pair(&entry(4, 0, 40));
        assert_eq!(times(&open), 30 + 40);
    }
}
