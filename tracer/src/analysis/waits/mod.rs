//! Who waits for the device: syncs and blocking copies, by thread and by line of Python.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::analyzer::{Analyzer, Context, End, Ended, Outcome};
use super::process::Process;
use super::tables::{Span, Tables};
use crate::base::bounded::Bounded;
use crate::base::units;
use crate::catalog::{Api, Kind, Role};
use crate::model::frames::{Frame, own_frame};
use crate::model::record::{Activity, Direction};
use crate::model::summary::WaitRow;

const MIN_SYNCS: u64 = 20;
const MIN_SYNC_PERCENT: u64 = 30;
const MIN_BLOCKING_COPIES: u64 = 100;
const MIN_COPY_PERCENT: u64 = 10;

#[derive(Default, Clone, Copy)]
struct Waited {
    syncs: u64,
    sync_ns: u64,
    blocking_copies: u64,
    copy_ns: u64,
    bytes_to_host: u64,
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
pub struct Waits {
    by_stack: Bounded<u32, Waited>,
    by_thread: Bounded<u32, Waited>,
}

impl Analyzer for Waits {
    /// A batch of copies has many directions, and is left out.
    fn follows(&self, api: &Api) -> bool {
        api.waits() && !api.has(Role::Sizes)
    }

    fn ended(&mut self, ended: &Ended, _context: &mut Context) {
        let call = ended.call;
        let ns = call.duration_ns().unwrap_or(0);
        let waited = match ended.activities {
            [Activity::Copy(copy)] => {
                let to_host = copy.bytes.filter(|_| copy.direction == Direction::DeviceToHost);
                Waited {
                    blocking_copies: 1,
                    copy_ns: ns,
                    bytes_to_host: to_host.unwrap_or(0),
                    ..Waited::default()
                }
            }
            // A sync that fails has waited all the same.
            _ if call.api().kind == Kind::Sync
                && call.exit.is_some()
                && ended.outcome != Outcome::Covered =>
            {
                Waited { syncs: 1, sync_ns: ns, ..Waited::default() }
            }
            _ => return,
        };
        for (table, key) in [(&mut self.by_thread, call.tid()), (&mut self.by_stack, call.stacks())]
        {
            if key != 0
                && let Some(sum) = table.get_or_insert_with(key, Waited::default)
            {
                sum.add(&waited);
            }
        }
    }

    fn program_ended(&mut self, _end: End, _context: &mut Context) {}

    fn evictions(&self) -> u64 {
        self.by_stack.evictions + self.by_thread.evictions
    }

    fn report(&self, process: &Process, tables: &mut Tables) {
        let rows = self.rows(process);
        tables.finding("sync_share", self.sync_share(process.info.pid, rows.first(), tables.span));
        tables.finding("synchronous_copies", self.synchronous_copies(tables.span));
        tables.add(|summary| &mut summary.waits, rows);
    }
}

impl Waits {
    fn rows(&self, process: &Process) -> Vec<WaitRow> {
        let mut by_line = BTreeMap::<&Frame, Waited>::new();
        for (id, waited) in self.by_stack.iter() {
            if let Some(frame) =
                process.stacks(*id).and_then(|stacks| own_frame(&stacks.python_stack))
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

    /// `longest` is the line that waits most.
    fn sync_share(&self, pid: u32, longest: Option<&WaitRow>, span: Span) -> Option<String> {
        let threads = self.by_thread.iter().filter(|(_, waited)| waited.syncs >= MIN_SYNCS);
        let (&tid, waited) = threads.max_by_key(|(_, waited)| waited.sync_ns)?;
        let percent =
            Some(span.percent(waited.sync_ns)).filter(|&percent| percent >= MIN_SYNC_PERCENT)?;
        let thread =
            if tid == pid { "The main thread".to_owned() } else { format!("Thread {tid}") };
        let line = longest.filter(|line| line.syncs > 0 && line.total_ns > waited.sync_ns / 2);
        let place = line.map(|line| format!(", most of it at {}", line.caller)).unwrap_or_default();
        Some(format!("{thread} waits in syncs {percent}% of the time{place}"))
    }

    fn synchronous_copies(&self, span: Span) -> Option<String> {
        let threads =
            self.by_thread.values().filter(|waited| waited.blocking_copies >= MIN_BLOCKING_COPIES);
        let waited = threads.max_by_key(|waited| waited.copy_ns)?;
        let percent =
            Some(span.percent(waited.copy_ns)).filter(|&percent| percent >= MIN_COPY_PERCENT)?;
        let copies = units::count(waited.blocking_copies);
        Some(format!("A thread is blocked {percent}% of the time by {copies} synchronous copies"))
    }
}
