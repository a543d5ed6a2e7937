//! Writes the stream of a trace as chunks.

use std::io::{self, Write};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::codec::{Codec, put_metadata};
use super::{FILE_MAGIC, VERSION, chunk_header};
use crate::base::by_slot::BySlot;
use crate::base::clock::ClockSample;
use crate::model::event::{Metadata, ProbeEvent, ProcessId};

const CHUNK_BYTES: usize = 1 << 20;
const FAST_COMPRESSION: i32 = 1;

pub struct Writer<W> {
    out: W,
    content: Vec<u8>,
    codec: Codec,
    meta: Option<Metadata>,
    processes: FxHashMap<ProcessId, Metadata>,
    /// Most probed functions are never called, so a slot is written out only where it is used.
    slots: FxHashMap<u32, (ProcessId, Arc<str>)>,
    processes_in_chunk: FxHashSet<ProcessId>,
    slots_in_chunk: BySlot<()>,
    last_clock: Option<ClockSample>,
}

pub fn file_header() -> [u8; 12] {
    let mut header = [0; 12];
    header[..8].copy_from_slice(FILE_MAGIC);
    header[8..].copy_from_slice(&VERSION.to_le_bytes());
    header
}

pub fn seal(content: &[u8]) -> io::Result<Vec<u8>> {
    let stored = zstd::bulk::compress(content, FAST_COMPRESSION)?;
    Ok([&chunk_header(stored.len() as u32, crc32fast::hash(&stored))[..], &stored].concat())
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&file_header())?;
        Ok(Self {
            out,
            content: Vec::new(),
            codec: Codec::default(),
            meta: None,
            processes: FxHashMap::default(),
            slots: FxHashMap::default(),
            processes_in_chunk: FxHashSet::default(),
            slots_in_chunk: BySlot::default(),
            last_clock: None,
        })
    }

    pub fn event(&mut self, event: &ProbeEvent) -> io::Result<()> {
        self.introduce_slot(event.slot);
        self.codec.put_event(&mut self.content, event);
        if self.content.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn metadata(&mut self, metadata: &Metadata) -> io::Result<()> {
        match metadata {
            Metadata::Meta(_) => self.meta = Some(metadata.clone()),
            Metadata::Process(info) => {
                self.processes.insert(info.id, metadata.clone());
                self.processes_in_chunk.insert(info.id);
            }
            Metadata::Api { slot, process, row } => {
                self.slots.insert(*slot, (*process, row.clone()));
                self.slots_in_chunk.remove(*slot);
                return Ok(());
            }
            Metadata::Totals(totals) => self.introduce_slot(totals.slot),
            Metadata::Window(window) => {
                window.calls.iter().for_each(|calls| self.introduce_slot(calls.slot))
            }
            Metadata::Symbol { process, .. }
            | Metadata::Caller { process, .. }
            | Metadata::Stacks { process, .. }
            | Metadata::GpuKernel { process, .. } => self.introduce_process(*process),
            Metadata::Exit { process } => {
                self.processes.remove(process);
                self.slots.retain(|_, (owner, _)| owner != process);
            }
            _ => {}
        }
        self.put(metadata);
        match metadata {
            Metadata::End => self.flush(),
            // The clock is sampled once a second, and whenever a process ends.
            Metadata::Clock(now) => {
                let is_due =
                    |last: &ClockSample| now.monotonic_ns - last.monotonic_ns >= 400_000_000;
                if self.last_clock.as_ref().is_none_or(is_due) || self.content.len() >= CHUNK_BYTES
                {
                    self.last_clock = Some(*now);
                    self.flush()?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn put(&mut self, metadata: &Metadata) {
        if let Some(meta) =
            self.meta.as_ref().filter(|meta| self.content.is_empty() && *meta != metadata)
        {
            put_metadata(&mut self.content, meta);
        }
        put_metadata(&mut self.content, metadata);
    }

    fn introduce_process(&mut self, process: ProcessId) {
        if self.processes_in_chunk.insert(process)
            && let Some(metadata) = self.processes.get(&process).cloned()
        {
            self.put(&metadata);
        }
    }

    fn introduce_slot(&mut self, slot: u32) {
        if self.slots_in_chunk.get(slot).is_none() {
            self.define_slot(slot);
        }
    }

    #[cold]
    fn define_slot(&mut self, slot: u32) {
        self.slots_in_chunk.insert(slot, ());
        if let Some((process, row)) = self.slots.get(&slot).cloned() {
            self.introduce_process(process);
            self.put(&Metadata::Api { slot, process, row });
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        let chunk = seal(&self.content)?;
        self.content.clear();
        self.codec = Codec::default();
        self.processes_in_chunk.clear();
        self.slots_in_chunk.clear();
        self.out.write_all(&chunk)
    }
}
