//! Adds what only the live host can tell, so that a recording needs nothing else.

use std::sync::Arc;

use npu_trace_common::{MAX_BLOB_BYTES, Read, flag, read};

use super::gpu_kernels::GpuKernels;
use crate::base::bytes::little_endian;
use crate::base::cache::Cache;
use crate::catalog::{Api, Kind, Role, Source};
use crate::inspect::{AddressSpace, SymbolIndex};
use crate::model::event::{Metadata, ProbeEvent, ProcessId};

const MAX_CACHED: usize = 65536;
const MAX_INDEXED_FILES: usize = 16;

#[derive(Default)]
pub struct Annotator {
    pub space: Arc<AddressSpace>,
    /// The addresses that the stream has been told about.
    explained: Cache<u64, (), MAX_CACHED>,
    /// Strings that records share, by address. The probes send each only now and then.
    shared_texts: Cache<u64, Arc<[u8]>, MAX_CACHED>,
    symbols: Cache<std::path::PathBuf, SymbolIndex, MAX_INDEXED_FILES>,
    gpu_kernels: GpuKernels,
}

impl Annotator {
    pub fn is_needed_for_entries(api: &Api) -> bool {
        let plan = &api.plan;
        plan.wants_caller != 0
            || api.host_stub
            || plan.reads[0].kind != read::NONE
            || Self::names_dispatches_of(api)
    }

    pub fn is_needed_for_exits(api: &Api) -> bool {
        api.kind == Kind::Records || Self::names_dispatches_of(api)
    }

    pub fn names_dispatches_of(api: &Api) -> bool {
        matches!(api.kind, Kind::Doorbell | Kind::Code | Kind::Report)
    }

    pub fn set_space(&mut self, space: Arc<AddressSpace>) {
        if space.mappings != self.space.mappings {
            self.explained.clear();
            self.symbols.clear();
        }
        self.space = space;
    }

    /// Fills in the event's missing strings and constants, and gives the metadata that must precede it.
    pub fn annotate(
        &mut self,
        process: ProcessId,
        api: &Api,
        event: &mut ProbeEvent,
    ) -> [Option<Metadata>; 2] {
        if event.is_exit {
            if api.kind == Kind::Records {
                self.fill_record_texts(api, event);
            }
            return [None, None];
        }
        for (index, wanted) in api.plan.reads.iter().enumerate() {
            if wanted.kind != read::NONE && event.blobs[index].is_none() {
                event.blobs[index] = self.read_again(wanted, event.words());
            }
        }
        if let Some(upper) = &api.parent_runtime {
            let caller = self.space.locate(event.first).map(|(file, _)| &file.contents.functions);
            if caller.is_some_and(|all| all.iter().any(|function| *function.api.domain == **upper))
            {
                event.flags |= flag::FROM_ABOVE;
                return [None, None];
            }
        }
        [self.caller(process, event.first), self.host_stub(process, api, event)]
    }

    /// The metadata about the kernels that an event dispatches.
    pub fn name_dispatches(
        &mut self,
        process: ProcessId,
        api: &Api,
        event: &ProbeEvent,
    ) -> Vec<Metadata> {
        self.gpu_kernels.explain(process, &self.space, api, event)
    }

    /// A probe cannot read a page that is not in memory.
    fn read_again(&self, wanted: &Read, words: &[u64]) -> Option<Arc<[u8]>> {
        let address = *words.get(usize::from(wanted.pointer_word))?;
        let elements = match wanted.kind {
            read::TEXT => return self.text_at(address),
            read::FIXED => 1,
            read::ARRAY => *words.get(usize::from(wanted.length_word))? as u32 as usize,
            _ => return None,
        };
        let length =
            Some(elements * wanted.bytes as usize).filter(|&bytes| bytes <= MAX_BLOB_BYTES)?;
        Some(self.space.constant_at(address, length)?.into())
    }

    fn text_at(&self, address: u64) -> Option<Arc<[u8]>> {
        Some(self.space.text_at(Some(address).filter(|&address| address != 0)?)?.into())
    }

    fn is_new(&mut self, address: u64) -> bool {
        address != 0
            && !self.explained.contains(&address)
            && self.explained.put(address, ()).is_none()
    }

    fn caller(&mut self, process: ProcessId, address: u64) -> Option<Metadata> {
        let (file, _) = self.is_new(address).then(|| self.space.locate(address))??;
        Some(Metadata::Caller { process, address, library: file.name() })
    }

    fn host_stub(&mut self, process: ProcessId, api: &Api, event: &ProbeEvent) -> Option<Metadata> {
        let argument = api
            .argument(Role::Source)
            .or(api.argument(Role::Function))
            .filter(|_| api.host_stub)?;
        let Source::Words { first, .. } = argument.source else { return None };
        let address = *event.words().get(first)?;
        let (file, offset) = self.is_new(address).then(|| self.space.locate(address))??;
        let symbols = self.symbols.get_or_insert_mut(file.path.clone(), || SymbolIndex::of(file));
        Some(Metadata::Symbol { process, address, name: symbols.starting_at(offset)? })
    }

    fn fill_record_texts(&mut self, api: &Api, event: &mut ProbeEvent) {
        let Some(profiler) = api.profiler else { return };
        let Some(record) = event.blobs[0].clone() else { return };
        let Some(layout) = profiler.layout(&record) else { return };
        let is_shared = profiler.shares_texts(layout);
        for (blob, offset) in layout.texts() {
            let Some(address) = little_endian(&record, offset, 8) else { return };
            let cached = || self.shared_texts.peek(&address).filter(|_| is_shared).cloned();
            event.blobs[blob] =
                event.blobs[blob].take().or_else(cached).or_else(|| self.text_at(address));
            if let Some(text) = event.blobs[blob].as_ref().filter(|_| is_shared) {
                self.shared_texts.put(address, text.clone());
            }
        }
    }
}
