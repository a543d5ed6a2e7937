//! Merges the ring, the kernel's totals and the attacher's news into one stream.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use npu_trace_common::places::thread_of;
use npu_trace_common::{RESIDENT_THREADS, counter};
use rustc_hash::FxHashMap;

use super::annotate::Annotator;
use super::ring::Ring;
use super::slow::SlowFilter;
use super::stacks::StackNamer;
use super::totals::Collector;
use super::windows::Windows;
use crate::base::by_slot::BySlot;
use crate::base::clock::ClockSample;
use crate::catalog::Api;
use crate::catalog::call::replace_secrets;
use crate::linux::procfs::Task;
use crate::linux::{Epoll, clock};
use crate::model::event::{Consumer, GapKind, Metadata, ProbeEvent, ProcessId};
use crate::probes::cost::{Costs, Usage};
use crate::probes::{BpfMaps, FreedSlots, Inbox, Message, host};

/// A little under a second, so that a recording is flushed at least once in each.
const TICK_NS: u64 = 900_000_000;

const FULL_TABLES: [(u32, &str); 4] = [
    (counter::STACKS_SKIPPED, "The ring was too full for some native stacks. Raise --ring-size."),
    (
        counter::THREADS_FULL,
        "The kernel's table of threads was full, so some calls were only counted.",
    ),
    (
        counter::OCTAVES_FULL,
        "The kernel's table of histograms was full, so some latencies are missing.",
    ),
    (
        counter::COMMUNICATORS_FULL,
        "The kernel's table of communicators was full, so some sizes are unknown.",
    ),
];

struct Slot {
    process: ProcessId,
    api: Arc<Api>,
    /// At its entries, and at its exits.
    is_annotated: [bool; 2],
}

pub struct Reader {
    kernel: Arc<BpfMaps>,
    ring: Ring,
    wakeups: Epoll,
    inbox: Inbox,
    freed_slots: FreedSlots,
    slots: BySlot<Slot>,
    annotators: FxHashMap<ProcessId, Annotator>,
    collector: Collector,
    windows: Windows,
    stack_namer: StackNamer,
    pub slow_filter: Option<SlowFilter>,
    /// With these, each process is told what its probes have cost it.
    pub costs: Option<Costs>,
    closed_at: Option<ClockSample>,
    /// Ended processes, each with the ring position after its last event.
    exits: Vec<(ProcessId, u64)>,
    forgotten_keys: Vec<u64>,
    reported_full: [u64; FULL_TABLES.len()],
    last_tick_ns: u64,
}

impl Reader {
    pub fn new(kernel: Arc<BpfMaps>, inbox: Inbox, freed_slots: FreedSlots) -> Result<Self> {
        let wakeups = Epoll::new()?;
        wakeups.add(kernel.events.fd(), libc::EPOLLIN | libc::EPOLLET)?;
        Ok(Self {
            wakeups,
            ring: Ring::new(kernel.events.fd(), kernel.ring_bytes)?,
            kernel,
            inbox,
            freed_slots,
            slots: BySlot::default(),
            annotators: FxHashMap::default(),
            collector: Collector::default(),
            windows: Windows::default(),
            stack_namer: StackNamer::default(),
            slow_filter: None,
            costs: None,
            closed_at: None,
            exits: Vec::new(),
            forgotten_keys: Vec::new(),
            reported_full: [0; _],
            last_tick_ns: clock::now_ns(),
        })
    }

    pub fn wake_on(&self, fd: std::os::fd::BorrowedFd) -> std::io::Result<()> {
        self.wakeups.add(fd, libc::EPOLLIN | libc::EPOLLET)
    }

    /// The probes wake us only when the ring is filling, so that events come in batches.
    pub fn wait(&self, timeout: Duration) {
        if self.ring.end() - self.ring.position < self.kernel.ring_bytes as u64 / 16 {
            self.wakeups.wait(timeout);
        }
    }

    /// Empties the ring before any target is probed, and gives the shortest call in it.
    pub fn take_shortest_call_ns(&mut self) -> Option<u64> {
        let (end, mut event, mut latencies) = (self.ring.end(), ProbeEvent::default(), Vec::new());
        while self.ring.next(end, &mut event) {
            latencies.extend(event.is_exit.then(|| event.time_ns - event.first));
        }
        latencies.into_iter().min()
    }

    /// Passes on what has come so far.
    pub fn read(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        self.take_news(consumer)?;
        let (start_ns, end, mut event) = (clock::now_ns(), self.ring.end(), ProbeEvent::default());
        while self.ring.next(end, &mut event) {
            if self.inbox.has_news() {
                self.take_news(consumer)?;
            }
            if self.windows.are_waiting() {
                self.pass_windows(event.time_ns, consumer)?;
            }
            let Some(slot) = self.slots.get(event.slot) else { continue };
            self.windows.note(slot.process, &event);
            if slot.is_annotated[usize::from(event.is_exit)]
                && let Some(annotator) = self.annotators.get_mut(&slot.process)
            {
                for metadata in
                    annotator.annotate(slot.process, &slot.api, &mut event).iter().flatten()
                {
                    consumer.metadata(metadata)?;
                }
                if Annotator::names_dispatches_of(&slot.api) {
                    for metadata in annotator.name_dispatches(slot.process, &slot.api, &event) {
                        consumer.metadata(&metadata)?;
                    }
                }
            }
            if slot.api.has_secrets && !event.is_exit {
                replace_secrets(&slot.api, &mut event);
            }
            let captured = &mut self.ring.stacks;
            if (captured.python.is_some() || captured.native.is_some())
                && let Some(Annotator { space, .. }) = self.annotators.get(&slot.process)
                && let Some(metadata) =
                    self.stack_namer.name(captured, slot.process, space, &mut event)
            {
                consumer.metadata(&metadata)?;
            }
            match &mut self.slow_filter {
                Some(filter) => filter.pass(&event, consumer)?,
                None => consumer.event(&event)?,
            }
        }
        self.pass_windows(start_ns, consumer)?;
        self.pass_exits(consumer)?;
        if clock::now_ns() - self.last_tick_ns >= TICK_NS {
            self.tick(consumer, true)?;
            self.sweep();
        }
        Ok(())
    }

    /// The same, waiting for events that are half written, and with fresh totals.
    pub fn catch_up(&mut self, consumer: &mut impl Consumer, only_changed: bool) -> Result<()> {
        let (end, deadline) = (self.ring.end(), clock::now_ns() + 5 * TICK_NS);
        self.read(consumer)?;
        while (self.ring.position < end || !self.exits.is_empty()) && clock::now_ns() < deadline {
            std::thread::sleep(Duration::from_millis(1));
            self.read(consumer)?;
        }
        self.tick(consumer, only_changed)
    }

    fn take_news(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        for message in self.inbox.take() {
            match message {
                Message::Metadata(metadata) => consumer.metadata(&metadata)?,
                Message::Slot { slot, process, api } => {
                    consumer.metadata(&Metadata::Api { slot, process, row: api.row.clone() })?;
                    self.slots.insert(
                        slot,
                        Slot { process, is_annotated: Annotator::is_needed_for(&api), api },
                    );
                }
                Message::Space { process, space } => {
                    self.annotators.entry(process).or_default().set_space(space)
                }
                Message::Window(sample) => self.windows.add(sample),
                Message::Closed(sample) => self.closed_at = Some(sample),
                Message::Forget { key } => self.forgotten_keys.push(key),
                Message::Exit { process } => self.exits.push((process, self.ring.end())),
            }
        }
        Ok(())
    }

    fn pass_clock(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        let now = clock::sample();
        self.take_news(consumer)?;
        consumer.metadata(&Metadata::Clock(self.closed_at.unwrap_or(now)))
    }

    fn pass_overheads(&self, consumer: &mut impl Consumer) -> Result<()> {
        let Some(costs) = self.costs else { return Ok(()) };
        let mut added_ns = BTreeMap::<ProcessId, f64>::new();
        for index in self.slots.slots() {
            let cost_ns = costs.of(Usage::read(&self.kernel, index));
            if let Some(slot) = self.slots.get(index).filter(|_| cost_ns > 0.0) {
                *added_ns.entry(slot.process).or_default() += cost_ns;
            }
        }
        let metadata =
            |(process, ns): (_, f64)| Metadata::Overhead { process, added_ns: ns as u64 };
        added_ns.into_iter().try_for_each(|it| consumer.metadata(&metadata(it)))
    }

    fn pass_windows(&mut self, until_ns: u64, consumer: &mut impl Consumer) -> Result<()> {
        while let Some(window) = self.windows.take(until_ns) {
            consumer.metadata(&Metadata::Window(window))?;
        }
        Ok(())
    }

    fn pass_exits(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        let due = self.exits.extract_if(.., |(_, end)| *end <= self.ring.position);
        let ended: Vec<_> = due.map(|(process, _)| process).collect();
        if ended.is_empty() {
            return Ok(());
        }
        self.pass_overheads(consumer)?;
        let slots = self.slots.remove_if(|slot| ended.contains(&slot.process));
        if let Some(filter) = &mut self.slow_filter {
            filter.end(|slot| slots.contains(&slot), consumer)?;
        }
        for totals in self.collector.collect(&self.kernel, slots.iter().copied(), false) {
            consumer.metadata(&Metadata::Totals(totals))?;
        }
        self.pass_clock(consumer)?;
        for process in ended {
            self.annotators.remove(&process);
            self.windows.forget(process);
            self.stack_namer.forget(process);
            consumer.metadata(&Metadata::Exit { process })?;
        }
        slots.iter().for_each(|&slot| self.collector.clear(&self.kernel, slot));
        self.freed_slots.lock().unwrap().extend(slots);
        Ok(())
    }

    fn tick(&mut self, consumer: &mut impl Consumer, only_changed: bool) -> Result<()> {
        self.last_tick_ns = clock::now_ns();
        for totals in self.collector.collect(&self.kernel, self.slots.slots(), only_changed) {
            consumer.metadata(&Metadata::Totals(totals))?;
        }
        self.pass_overheads(consumer)?;
        for ((index, sentence), reported) in FULL_TABLES.iter().zip(&mut self.reported_full) {
            let now = self.kernel.counter(*index).load(Relaxed);
            if now > *reported {
                consumer.metadata(&Metadata::gap(
                    GapKind::Evicted,
                    (now - *reported) as usize,
                    sentence.to_string(),
                ))?;
                *reported = now;
            }
        }
        self.pass_clock(consumer)
    }

    /// Drops the kernel's state of threads and processes that are gone. A live thread's must stay,
    /// since a program may be using it.
    fn sweep(&mut self) {
        let (kernel, keys) = (&self.kernel, std::mem::take(&mut self.forgotten_keys));
        let resident = kernel.counter(counter::RESIDENT_THREADS);
        if keys.is_empty() && resident.load(Relaxed) < RESIDENT_THREADS {
            return;
        }
        let is_on_host = !host::is_in_pid_namespace();
        let is_gone = |process: u64, tid: u64| match is_on_host {
            true => !Task(process as u32).path(format!("task/{tid}")).exists(),
            false => keys.contains(&process),
        };
        for (place, key) in kernel.threads.taken() {
            let thread = thread_of(key);
            if is_gone(thread.process, thread.value) {
                let is_resident = kernel.threads.values.get(place).unwrap_or(0);
                if kernel.threads.release(place, key) {
                    resident.fetch_sub(is_resident, Relaxed);
                }
            }
        }
        kernel.rank_counts.for_each(|key, _| {
            if keys.contains(&key.process) {
                kernel.rank_counts.remove(key);
            }
        });
    }
}
