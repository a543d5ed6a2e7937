//! What the stream is told of one process: who it is, and what the trace misses of it.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::model::event::{GapKind, Library, Metadata, ProcessInfo};
use crate::probes::inspector::Profile;
use crate::probes::{Message, Outbox};

const MAX_SENTENCES: usize = 4096;

pub struct Description {
    pub info: ProcessInfo,
    outbox: Outbox,
    /// The stream's copy of `info`.
    announced: Option<Arc<ProcessInfo>>,
    /// Each refresh finds the same gaps again, and each is reported once.
    reported: FxHashSet<String>,
}

impl Description {
    pub fn new(info: ProcessInfo, outbox: Outbox) -> Self {
        Self { info, outbox, announced: None, reported: FxHashSet::default() }
    }

    pub fn is_announced(&self) -> bool {
        self.announced.is_some()
    }

    pub fn announced_libraries(&self) -> Option<Vec<Library>> {
        self.announced.as_ref().map(|info| info.libraries.clone())
    }

    pub fn add(&mut self, profile: Profile) {
        let info = &mut self.info;
        info.libraries.extend(profile.new_libraries);
        if let Some(identity) = profile.identity {
            info.vendors = profile.vendors;
            // A process that is ending shows no command, and what was read before is better.
            if !identity.command.is_empty() {
                info.command = identity.command;
                info.container_pid = identity.container_pid;
                info.rank = identity.rank;
                info.inferred_device = identity.device;
                info.physical_device = identity.physical_device;
                info.container = identity.container;
                info.pod = identity.pod;
                info.slurm_job = identity.slurm_job;
            }
        }
        info.safe_returns = profile.safe_returns;
        info.may_be_profiled |= profile.may_be_profiled;
        info.reads_dispatches |= profile.reads_dispatches;
        info.has_helper |= profile.has_helper;
        info.traces_launcher |= profile.traces_launcher;
        info.misses_frees |= profile.misses_frees;
    }

    /// Sends `info` if it has changed.
    pub fn announce(&mut self) {
        if self.announced.as_deref() != Some(&self.info) {
            let info = self.announced.insert(Arc::new(self.info.clone()));
            self.outbox.send(Message::Metadata(Metadata::Process(info.clone())));
        }
    }

    pub fn report(&mut self, kind: GapKind, count: usize, sentence: String) {
        if self.reported.len() < MAX_SENTENCES && self.reported.insert(sentence.clone()) {
            log::info!("{sentence}");
            self.outbox.gap(kind, count, sentence);
        }
    }

    pub fn report_no_room(&mut self, count: usize) {
        if count > 0 {
            let sentence = format!(
                "{count} functions in pid {} found no room in the kernel's tables. Trace less with --api, --skip or --domain.",
                self.info.pid
            );
            self.report(GapKind::Refused, count, sentence);
        }
    }
}
