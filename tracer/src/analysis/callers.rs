//! Who waits, and the slowest calls.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::bounded::Bounded;
use crate::catalog::Kind;
use crate::catalog::call::Call;
use crate::model::frames::{Frame, Stacks, own_frame};
use crate::model::summary::{SlowCallRow, WaitRow};

const SLOW_CALLS: usize = 1000;

#[derive(Default, Clone, Copy)]
pub struct Waited {
    pub syncs: u64,
    pub sync_ns: u64,
    pub blocking_copies: u64,
    pub copy_ns: u64,
    pub bytes_to_host: u64,
}

impl Waited {
    fn add(&mut self, other: &Self) {
        self.syncs += other.syncs;
        self.blocking_copies += other.blocking_copies;
        self.sync_ns = self.sync_ns.saturating_add(other.sync_ns);
        self.copy_ns = self.copy_ns.saturating_add(other.copy_ns);
        self.bytes_to_host = self.bytes_to_host.saturating_add(other.bytes_to_host);
    }
}

#[derive(Default)]
pub struct Callers {
    stacks: Bounded<u32, Arc<Stacks>>,
    waits_by_stack: Bounded<u32, Waited>,
    pub waits_by_thread: Bounded<u32, Waited>,
    /// By duration and id, without the time in UTC.
    slow_calls: BTreeMap<(u64, u64), SlowCallRow>,
}

impl Callers {
    pub fn define(&mut self, id: u32, stacks: &Arc<Stacks>) {
        self.stacks.insert(id, stacks.clone());
    }

    pub fn stacks(&self, id: u32) -> Option<&Arc<Stacks>> {
        self.stacks.get(&id)
    }

    pub fn count_wait(&mut self, call: Call, bytes_to_host: u64) {
        let ns = call.duration_ns().unwrap_or(0);
        let waited = match call.api().kind {
            Kind::Sync => Waited { syncs: 1, sync_ns: ns, ..Waited::default() },
            _ => Waited { blocking_copies: 1, copy_ns: ns, bytes_to_host, ..Waited::default() },
        };
        for (table, key) in
            [(&mut self.waits_by_thread, call.tid()), (&mut self.waits_by_stack, call.stacks())]
        {
            if key != 0
                && let Some(sum) = table.get_or_insert_with(key, Waited::default)
            {
                sum.add(&waited);
            }
        }
    }

    pub fn keep_if_among_slowest(&mut self, call: Call) {
        let Some(duration_ns) = call.duration_ns() else { return };
        let row = SlowCallRow {
            tid: call.tid(),
            name: call.api().name.clone(),
            start_ns: call.start_ns(),
            utc: None,
            duration_ns,
            stacks: self.stacks(call.stacks()).cloned().unwrap_or_default(),
        };
        self.slow_calls.insert((duration_ns, call.open.id), row);
        if self.slow_calls.len() > SLOW_CALLS {
            self.slow_calls.pop_first();
        }
    }

    pub fn slow_calls(&self) -> impl Iterator<Item = SlowCallRow> {
        self.slow_calls.values().rev().cloned()
    }

    pub fn waits(&self) -> Vec<WaitRow> {
        let mut by_line = BTreeMap::<&Frame, Waited>::new();
        for (id, waited) in self.waits_by_stack.iter() {
            if let Some(frame) = self.stacks(*id).and_then(|stacks| own_frame(&stacks.python_stack))
            {
                by_line.entry(frame).or_default().add(waited);
            }
        }
        let row = |(frame, waited): (&Frame, Waited)| WaitRow {
            caller: frame.clone(),
            calls: if waited.syncs > 0 { waited.syncs } else { waited.blocking_copies },
            syncs: waited.syncs,
            blocking_copies: waited.blocking_copies,
            total_ns: waited.sync_ns.saturating_add(waited.copy_ns),
            bytes_to_host: waited.bytes_to_host,
        };
        let mut rows: Vec<_> = by_line.into_iter().map(row).collect();
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }

    pub fn evictions(&self) -> u64 {
        self.stacks.evictions + self.waits_by_stack.evictions + self.waits_by_thread.evictions
    }
}
