//! The few things that the data shows clearly. docs/slow.md lists the thresholds.

use super::arrivals::Arrivals;
use super::process::Process;
use crate::base::units;
use crate::model::record::MemoryKind;
use crate::model::summary::{FindingRow, PerProcess};

const SECOND_NS: u64 = 1_000_000_000;

/// From the process's start or the attach, to its end or that of the trace.
#[derive(Clone, Copy)]
pub struct Span {
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Span {
    pub fn of(process: &Process, last_ns: u64) -> Self {
        Self { start_ns: process.start_ns, end_ns: process.end_ns.unwrap_or(last_ns) }
    }

    pub fn length_ns(self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns).max(1)
    }

    fn percent(self, ns: u64) -> u64 {
        (ns as f64 * 100.0 / self.length_ns() as f64) as u64
    }
}

pub fn in_process(process: &Process, span: Span, is_memory_exact: bool) -> Vec<FindingRow> {
    let found = [
        (FindingRow::KILLED, killed(process)),
        ("sync_share", sync_share(process, span)),
        ("memory_growth", memory_growth(process, span).filter(|_| is_memory_exact)),
        ("synchronous_copies", synchronous_copies(process, span)),
        ("small_copies", small_copies(process)),
        ("allocation_churn", allocation_churn(process, span)),
    ];
    found.into_iter().filter_map(|(kind, text)| Some(FindingRow { kind, text: text? })).collect()
}

fn killed(process: &Process) -> Option<String> {
    let signal = process.info.killed_by?;
    let name = signal_hook::low_level::signal_name(signal)
        .map_or(format!("signal {signal}"), |name| format!("{name} (signal {signal})"));
    let who = process.info.rank.map_or("The process".to_owned(), |rank| format!("Rank {rank}"));
    Some(format!("{who} died of {name}"))
}

fn sync_share(process: &Process, span: Span) -> Option<String> {
    let threads = process.callers.waits_by_thread.iter().filter(|(_, waited)| waited.syncs >= 20);
    let (&tid, waited) = threads.max_by_key(|(_, waited)| waited.sync_ns)?;
    let percent = Some(span.percent(waited.sync_ns)).filter(|&percent| percent >= 30)?;
    let thread = if tid == process.info.pid {
        "The main thread".to_owned()
    } else {
        format!("Thread {tid}")
    };
    let top = process
        .callers
        .waits()
        .into_iter()
        .next()
        .filter(|top| top.syncs > 0 && top.total_ns > waited.sync_ns / 2);
    let place = top.map(|top| format!(", most of it at {}", top.caller)).unwrap_or_default();
    Some(format!("{thread} waits in syncs {percent}% of the time{place}"))
}

fn memory_growth(process: &Process, span: Span) -> Option<String> {
    let (bytes, first_ns, last_ns) = process.allocations.steady_growth()?;
    let goes_on = span.end_ns.saturating_sub(last_ns) < span.length_ns() / 3;
    (goes_on && bytes >= 16 << 20 && last_ns - first_ns >= 2 * SECOND_NS).then(|| {
        let rate = bytes as f64 * 60e9 / (last_ns - first_ns) as f64;
        format!(
            "Device memory grows steadily, by {}/min; `report --memory` shows where",
            units::bytes(rate as u64)
        )
    })
}

fn synchronous_copies(process: &Process, span: Span) -> Option<String> {
    let threads = process.callers.waits_by_thread.values();
    let waited = threads.filter(|it| it.blocking_copies >= 100).max_by_key(|it| it.copy_ns)?;
    let percent = Some(span.percent(waited.copy_ns)).filter(|&percent| percent >= 10)?;
    Some(format!(
        "A thread is blocked {percent}% of the time by {} synchronous copies",
        units::count(waited.blocking_copies)
    ))
}

fn small_copies(process: &Process) -> Option<String> {
    let (small, all) =
        (process.work.small_copies, process.work.copies().map(|row| row.count).sum::<u64>());
    (small >= 500 && 2 * small >= all).then(|| {
        format!(
            "Many copies are small: {} of {} are under 4 KiB",
            units::count(small),
            units::count(all)
        )
    })
}

fn allocation_churn(process: &Process, span: Span) -> Option<String> {
    let on_device = process.ledger.rows(true).filter(|row| row.kind == MemoryKind::Device);
    let frees: u64 = on_device.map(|row| row.frees).sum();
    let rate = (frees as f64 * 1e9 / span.length_ns() as f64) as u64;
    (frees >= 200 && rate >= 20).then(|| {
        format!("Device memory is allocated and freed again {} times a second", units::count(rate))
    })
}

pub fn late_rank(arrivals: &Arrivals) -> Option<PerProcess<FindingRow>> {
    let (late, rounds) = arrivals.latest()?;
    let mean_ns = late.lag_ns / late.times_last;
    (rounds >= 20 && 10 * late.times_last >= 7 * rounds && mean_ns >= 1_000_000).then(|| {
        let (times, rounds, lag) =
            (units::count(late.times_last), units::count(rounds), units::duration(mean_ns));
        let text = format!(
            "Rank {} arrives last at {times} of {rounds} collectives, by {lag} on average",
            late.rank
        );
        PerProcess {
            pid: late.pid,
            process: 0,
            origin: None,
            row: FindingRow { kind: "late_rank", text },
        }
    })
}
