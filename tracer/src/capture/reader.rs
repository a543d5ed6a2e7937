//! Merges the ring, the kernel's totals and the attacher's messages into one stream, in order.
//!
//! A message comes before every event that happened after it was sent, and a process's exit comes
//! after its last event and its last totals.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::decoder::Decoder;
use super::drain::Drain;
use super::enricher::{Enricher, Slot};
use super::ring::Ring;
use super::slow::SlowFilter;
use super::totals::Collector;
use super::upkeep::Upkeep;
use super::windows::Windows;
use crate::base::by_slot::BySlot;
use crate::base::clock::ClockSample;
use crate::base::sync::lock;
use crate::linux::{Epoll, clock};
use crate::model::event::{Consumer, Metadata, ProbeEvent, ProcessId};
use crate::probes::cost::{Costs, Usage};
use crate::probes::{BpfMaps, FreedSlots, Inbox, Message};

/// A little under a second, so that a recording is flushed at least once in each.
const TICK_NS: u64 = 900_000_000;

/// Which slots' totals to pass on.
#[derive(Clone, Copy, PartialEq)]
pub enum WhichTotals {
    Changed,
    All,
}

struct PendingExit {
    process: ProcessId,
    /// The ring's position after its last event.
    end: u64,
}

pub struct Reader {
    maps: Arc<BpfMaps>,
    decoder: Decoder,
    wakeups: Epoll,
    inbox: Inbox,
    freed_slots: FreedSlots,
    slots: BySlot<Slot>,
    enricher: Enricher,
    collector: Collector,
    windows: Windows,
    upkeep: Upkeep,
    pub slow_filter: Option<SlowFilter>,
    /// With these, each process is told what its probes have cost it.
    pub costs: Option<Costs>,
    closed_at: Option<ClockSample>,
    exits: Vec<PendingExit>,
    last_tick_ns: u64,
}

impl Reader {
    /// See [`Drain::start`] for `patience`.
    pub fn new(
        maps: Arc<BpfMaps>,
        inbox: Inbox,
        freed_slots: FreedSlots,
        patience: Duration,
    ) -> Result<Self> {
        let wakeups = Epoll::new()?;
        wakeups.add(maps.events.fd(), libc::EPOLLIN | libc::EPOLLET)?;
        let ring = Ring::new(maps.events.fd(), maps.ring_bytes)?;
        Ok(Self {
            decoder: Decoder::new(Drain::start(ring, maps.events.fd(), patience)?),
            wakeups,
            maps,
            inbox,
            freed_slots,
            slots: BySlot::default(),
            enricher: Enricher::default(),
            collector: Collector::default(),
            windows: Windows::default(),
            upkeep: Upkeep::default(),
            slow_filter: None,
            costs: None,
            closed_at: None,
            exits: Vec::new(),
            last_tick_ns: clock::now_ns(),
        })
    }

    /// Makes `wait` return when this becomes readable.
    pub fn wake_on(&self, fd: BorrowedFd) -> io::Result<()> {
        self.wakeups.add(fd, libc::EPOLLIN | libc::EPOLLET)
    }

    /// The probes wake us only when the ring is filling, so that events come in batches.
    pub fn wait(&self, timeout: Duration) {
        if self.decoder.end() - self.decoder.position() < self.maps.ring_bytes as u64 / 16 {
            self.wakeups.wait(timeout);
        }
    }

    /// Empties the ring before any target is probed, and gives the shortest call in it.
    pub fn take_shortest_call_ns(&mut self) -> Option<u64> {
        let end = self.decoder.end();
        let mut event = ProbeEvent::default();
        let mut latencies = Vec::new();
        while self.decoder.next(end, &mut event) {
            latencies.extend(event.is_exit.then(|| event.time_ns - event.first));
        }
        latencies.into_iter().min()
    }

    /// Passes on what has come so far.
    pub fn read(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        self.take_messages(consumer)?;
        let start_ns = clock::now_ns();
        let end = self.decoder.end();
        let mut event = ProbeEvent::default();
        while self.decoder.next(end, &mut event) {
            if self.inbox.has_news() {
                self.take_messages(consumer)?;
            }
            if self.windows.are_waiting() {
                self.pass_windows(event.time_ns, consumer)?;
            }
            let Some(slot) = self.slots.get(event.slot) else { continue };
            self.windows.note(slot.process, &event);
            self.enricher.enrich(slot, &mut event, &mut self.decoder.stacks, consumer)?;
            match &mut self.slow_filter {
                Some(filter) => filter.pass(slot.process, &event, consumer)?,
                None => consumer.event(&event)?,
            }
        }
        self.pass_windows(start_ns, consumer)?;
        self.pass_exits(consumer)?;
        if clock::now_ns() - self.last_tick_ns >= TICK_NS {
            self.tick(consumer, WhichTotals::Changed)?;
            self.upkeep.sweep(&self.maps);
        }
        Ok(())
    }

    /// The same, waiting for events that are half written, and with fresh totals.
    pub fn catch_up(&mut self, consumer: &mut impl Consumer, which: WhichTotals) -> Result<()> {
        let end = self.decoder.end();
        let deadline_ns = clock::now_ns() + 5 * TICK_NS;
        self.read(consumer)?;
        while (self.decoder.position() < end || !self.exits.is_empty())
            && clock::now_ns() < deadline_ns
        {
            std::thread::sleep(Duration::from_millis(1));
            self.read(consumer)?;
        }
        self.tick(consumer, which)
    }

    fn take_messages(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        for message in self.inbox.take() {
            match message {
                Message::Metadata(metadata) => consumer.metadata(&metadata)?,
                Message::Slot { slot, process, api } => {
                    consumer.metadata(&Metadata::Api { slot, process, row: api.row.clone() })?;
                    self.slots.insert(slot, Slot::new(process, api));
                }
                Message::Space { process, space } => self.enricher.set_space(process, space),
                Message::Window(sample) => self.windows.add(sample),
                Message::Closed(sample) => self.closed_at = Some(sample),
                Message::Forget { key } => self.upkeep.forget(key),
                Message::Exit { process } => {
                    self.exits.push(PendingExit { process, end: self.decoder.end() });
                }
            }
        }
        Ok(())
    }

    fn pass_clock(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        let now = clock::sample();
        self.take_messages(consumer)?;
        consumer.metadata(&Metadata::Clock(self.closed_at.unwrap_or(now)))
    }

    fn pass_overheads(&self, consumer: &mut impl Consumer) -> Result<()> {
        let Some(costs) = self.costs else { return Ok(()) };
        let mut by_process = BTreeMap::<ProcessId, f64>::new();
        for index in self.slots.slots() {
            let cost_ns = costs.of(Usage::read(&self.maps, index));
            if let Some(slot) = self.slots.get(index).filter(|_| cost_ns > 0.0) {
                *by_process.entry(slot.process).or_default() += cost_ns;
            }
        }
        for (process, added_ns) in by_process {
            consumer.metadata(&Metadata::Overhead { process, added_ns: added_ns as u64 })?;
        }
        Ok(())
    }

    fn pass_windows(&mut self, until_ns: u64, consumer: &mut impl Consumer) -> Result<()> {
        while let Some(window) = self.windows.take(until_ns) {
            consumer.metadata(&Metadata::Window(window))?;
        }
        Ok(())
    }

    fn pass_exits(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        let due = self.exits.extract_if(.., |exit| exit.end <= self.decoder.position());
        let ended = Vec::from_iter(due.map(|exit| exit.process));
        if ended.is_empty() {
            return Ok(());
        }
        self.pass_overheads(consumer)?;
        let slots = self.slots.remove_if(|slot| ended.contains(&slot.process));
        if let Some(filter) = &mut self.slow_filter {
            filter.end(|process| ended.contains(&process), consumer)?;
        }
        for totals in self.collector.collect(&self.maps, slots.iter().copied(), false) {
            consumer.metadata(&Metadata::Totals(totals))?;
        }
        self.pass_clock(consumer)?;
        for process in ended {
            self.enricher.forget(process);
            self.windows.forget(process);
            consumer.metadata(&Metadata::Exit { process })?;
        }
        slots.iter().for_each(|&slot| self.collector.clear(&self.maps, slot));
        lock(&self.freed_slots).extend(slots);
        Ok(())
    }

    fn tick(&mut self, consumer: &mut impl Consumer, which: WhichTotals) -> Result<()> {
        self.last_tick_ns = clock::now_ns();
        let only_changed = which == WhichTotals::Changed;
        for totals in self.collector.collect(&self.maps, self.slots.slots(), only_changed) {
            consumer.metadata(&Metadata::Totals(totals))?;
        }
        self.pass_overheads(consumer)?;
        for gap in self.upkeep.new_gaps(&self.maps) {
            consumer.metadata(&gap)?;
        }
        self.pass_clock(consumer)
    }
}
