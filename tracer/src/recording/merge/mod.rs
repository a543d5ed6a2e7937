//! Several recordings, perhaps from several hosts, as one stream on one clock.
//!
//! They take turns in the order of time, so an analysis meets what happened together on different
//! hosts together, and can compare it in flat memory. Each holds one chunk meanwhile.

mod clock;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, Result};
pub use clock::{CommonClock, Placement, since_epoch_ns};

use super::codec::Item;
use super::reader::{Reader, cannot_read, open};
use crate::model::event::{Consumer, Meta, Metadata, ProbeEvent};
use crate::model::summary::RecordingId;

/// How far one recording may run ahead of the others. Switching at every event would be slow.
const TURN_NS: u64 = 200_000;
/// A recording starts with its `Meta`. Only a report of each damaged chunk can come before that.
const MAX_ITEMS_BEFORE_META: usize = 1024;

/// Where a part of the stream comes from. The default stands for a live trace.
#[derive(Clone, Default)]
pub struct Source {
    pub origin: RecordingId,
    pub clock: Placement,
    /// There are others beside it, so its rows must say whose they are.
    pub is_merged: bool,
}

/// Takes a merged stream in. Each recording numbers its slots and processes by itself.
pub trait MergedConsumer: Consumer {
    /// What follows comes from this recording, with its times on the common clock.
    fn switch_to(&mut self, source: &Source);

    /// The current recording has no more to give.
    fn source_ended(&mut self) -> Result<()>;
}

pub struct Recordings<R> {
    inputs: Vec<Input<R>>,
    pub clock: CommonClock,
}

struct Input<R> {
    path: PathBuf,
    reader: Reader<R>,
    source: Source,
    /// Items that were read and have not had their turn. Only the last can be an event.
    held: Vec<Item>,
}

impl<R: Read> Recordings<R> {
    /// Reads the start of each file. `wrap` lets the caller see how much has been read.
    pub fn open(paths: &[PathBuf], wrap: impl Fn(BufReader<File>) -> R) -> Result<Self> {
        let opened = paths
            .iter()
            .map(|path| Ok((path.clone(), wrap(open(path).with_context(|| cannot_read(path))?))));
        Self::of(opened.collect::<Result<Vec<_>>>()?)
    }

    /// The same for inputs that are open already, each with its name for errors.
    pub fn of(named: impl IntoIterator<Item = (PathBuf, R)>) -> Result<Self> {
        let begin = |(path, input): (PathBuf, R)| {
            Input::begin(path.clone(), input).with_context(|| cannot_read(&path))
        };
        let mut inputs = named.into_iter().map(begin).collect::<Result<Vec<_>>>()?;
        let mut clock = CommonClock::of(inputs.iter().filter_map(Input::meta));
        let is_merged = inputs.len() > 1;
        for (recording, input) in inputs.iter_mut().enumerate() {
            let meta = input.meta();
            let host = meta.map_or("", |meta| &meta.host).into();
            let clock = meta.map(|meta| clock.place(meta)).unwrap_or_default();
            input.source = Source { origin: RecordingId { recording, host }, clock, is_merged };
        }
        Ok(Self { inputs, clock })
    }

    pub fn play(mut self, consumer: &mut impl MergedConsumer) -> Result<()> {
        let turn = |(index, input): (usize, &Input<R>)| {
            let start_ns = input.meta().map_or(0, |meta| meta.start_ns);
            Reverse((start_ns.saturating_add_signed(input.source.clock.shift_ns), index))
        };
        let mut turns: BinaryHeap<_> = self.inputs.iter().enumerate().map(turn).collect();
        while let Some(Reverse((_, index))) = turns.pop() {
            let until_ns = turns
                .peek()
                .map_or(u64::MAX, |Reverse((next_ns, _))| next_ns.saturating_add(TURN_NS));
            let input = &mut self.inputs[index];
            consumer.switch_to(&input.source);
            match input.play_until(until_ns, consumer).with_context(|| cannot_read(&input.path))? {
                Some(next_ns) => turns.push(Reverse((next_ns, index))),
                None => consumer.source_ended()?,
            }
        }
        Ok(())
    }
}

impl<R: Read> Input<R> {
    fn begin(path: PathBuf, input: R) -> Result<Self> {
        let reader = Reader::new(input)?;
        let mut input = Self { path, reader, source: Source::default(), held: Vec::new() };
        while let Some(item) = input.reader.next(|_| Ok(false))? {
            let is_gap =
                matches!(&item, Item::Metadata(metadata) if matches!(**metadata, Metadata::Gap(_)));
            input.held.push(item);
            if !is_gap || input.held.len() == MAX_ITEMS_BEFORE_META {
                break;
            }
        }
        Ok(input)
    }

    /// Where and when it began, until it has had its first turn.
    fn meta(&self) -> Option<&Meta> {
        let Item::Metadata(metadata) = self.held.last()? else { return None };
        let Metadata::Meta(meta) = &**metadata else { return None };
        Some(meta)
    }

    /// Gives the time of the first item that is too late for this turn, unless the recording ends.
    fn play_until(&mut self, until_ns: u64, consumer: &mut impl Consumer) -> Result<Option<u64>> {
        let mut held = std::mem::take(&mut self.held);
        held.drain(..).try_for_each(|item| self.give(item, consumer))?;
        let shift_ns = self.source.clock.shift_ns;
        let own_limit_ns = until_ns.saturating_sub_signed(shift_ns);
        loop {
            let give_if_due = |event: &mut ProbeEvent| {
                let is_due = event.time_ns <= own_limit_ns;
                if is_due {
                    event.shift(shift_ns);
                    consumer.event(event)?;
                }
                Ok(is_due)
            };
            let Some(item) = self.reader.next(give_if_due)? else { return Ok(None) };
            let own_ns = match &item {
                Item::Event => self.reader.event().time_ns,
                Item::Metadata(metadata) => match **metadata {
                    Metadata::Clock(sample) => sample.monotonic_ns,
                    _ => 0,
                },
            };
            if own_ns > own_limit_ns {
                held.push(item);
                self.held = held;
                return Ok(Some(own_ns.saturating_add_signed(shift_ns)));
            }
            self.give(item, consumer)?;
        }
    }

    fn give(&mut self, mut item: Item, consumer: &mut impl Consumer) -> Result<()> {
        let shift_ns = self.source.clock.shift_ns;
        match &mut item {
            Item::Event => self.reader.event().shift(shift_ns),
            Item::Metadata(metadata) => metadata.shift(shift_ns),
        }
        self.reader.give(&item, consumer)
    }
}
