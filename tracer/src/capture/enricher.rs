//! Completes each event with what only the live host can tell. This is where files are symbolised.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::annotate::Annotator;
use super::stacks::{Captured, StackNamer};
use crate::catalog::Api;
use crate::catalog::call::replace_secrets;
use crate::inspect::AddressSpace;
use crate::model::event::{Consumer, ProbeEvent, ProcessId};

/// What a slot stands for.
pub struct Slot {
    pub process: ProcessId,
    api: Arc<Api>,
    annotates_entries: bool,
    annotates_exits: bool,
}

impl Slot {
    pub fn new(process: ProcessId, api: Arc<Api>) -> Self {
        let annotates_entries = Annotator::is_needed_for_entries(&api);
        let annotates_exits = Annotator::is_needed_for_exits(&api);
        Self { process, api, annotates_entries, annotates_exits }
    }
}

#[derive(Default)]
pub struct Enricher {
    annotators: FxHashMap<ProcessId, Annotator>,
    stack_namer: StackNamer,
}

impl Enricher {
    pub fn set_space(&mut self, process: ProcessId, space: Arc<AddressSpace>) {
        self.annotators.entry(process).or_default().set_space(space);
    }

    pub fn forget(&mut self, process: ProcessId) {
        self.annotators.remove(&process);
        self.stack_namer.forget(process);
    }

    /// Gives the consumer the metadata that must come before the event.
    #[inline]
    pub fn enrich(
        &mut self,
        slot: &Slot,
        event: &mut ProbeEvent,
        stacks: &mut Captured,
        consumer: &mut impl Consumer,
    ) -> Result<()> {
        let Slot { process, ref api, .. } = *slot;
        let is_annotated =
            if event.is_exit { slot.annotates_exits } else { slot.annotates_entries };
        if is_annotated && let Some(annotator) = self.annotators.get_mut(&process) {
            for metadata in annotator.annotate(process, api, event).iter().flatten() {
                consumer.metadata(metadata)?;
            }
            if Annotator::names_dispatches_of(api) {
                for metadata in annotator.name_dispatches(process, api, event) {
                    consumer.metadata(&metadata)?;
                }
            }
        }
        if api.has_secrets && !event.is_exit {
            replace_secrets(api, event);
        }
        if (stacks.python.is_some() || stacks.native.is_some())
            && let Some(Annotator { space, .. }) = self.annotators.get(&process)
            && let Some(metadata) = self.stack_namer.name(stacks, process, space, event)
        {
            consumer.metadata(&metadata)?;
        }
        Ok(())
    }
}
