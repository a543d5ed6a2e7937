//! Puts the breakpoints for a process's sites into its files, and reports those that are refused.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Traced;
use super::choosing::ChosenSite;
use crate::base::arch::Arch;
use crate::catalog::Kind;
use crate::inspect::MappedFile;
use crate::linux::process::read_memory;
use crate::linux::procfs::FileKey;
use crate::model::event::GapKind;
use crate::probes::maps::is_entry;
use crate::probes::probed_file::{Offsets, ProbedFile};
use crate::probes::state::Context;

/// For each file that was asked about, what [`crate::inspect::lower_layers`] found.
pub type LowerLayers = FxHashMap<FileKey, Vec<Arc<File>>>;

/// Why the probes could not be placed for now.
pub enum Obstacle {
    /// The thread that the links were to hang on has ended.
    ThreadEnded,
    /// The breakpoints did not arrive in this file. The search for the copy that the process
    /// really runs reads files, so it is left to the caller, who can let go of the lock.
    NeedsLowerLayers(FileKey),
}

impl Traced {
    /// Takes the sites that could not be linked out of `wanted`.
    pub(super) fn link_file(
        &mut self,
        context: &mut Context,
        key: FileKey,
        file: &MappedFile,
        lower_layers: &LowerLayers,
        wanted: &mut Vec<ChosenSite>,
    ) -> Result<(), Obstacle> {
        let offsets: Offsets = wanted.iter().map(|chosen| chosen.offset).collect();
        let target = self.target();
        let is_new = !self.files.contains_key(&key);
        let mut probed =
            self.files.remove(&key).unwrap_or_else(|| ProbedFile::new(file.handle.clone()));
        let mut outcome = probed.cover(&offsets, target, &mut context.linker, &context.reaper);
        if is_new && outcome.is_ok() && self.lacks_breakpoints(key, &offsets, &probed) {
            let Some(layers) = lower_layers.get(&key) else {
                probed.close(&context.reaper, true);
                return Err(Obstacle::NeedsLowerLayers(key));
            };
            outcome = Err(io::Error::other(
                "its breakpoints did not arrive, as when an overlay copies a file up after it was mapped",
            ));
            for lower in layers {
                let failed = std::mem::replace(&mut probed, ProbedFile::new(lower.clone()));
                failed.close(&context.reaper, true);
                let covered = probed.cover(&offsets, target, &mut context.linker, &context.reaper);
                if covered.is_ok() && !self.lacks_breakpoints(key, &offsets, &probed) {
                    outcome = covered;
                    break;
                }
            }
        }
        if let Err(error) = outcome {
            if error.raw_os_error() == Some(libc::ESRCH) || !self.thread.is_live() {
                self.files.insert(key, probed);
                return Err(Obstacle::ThreadEnded);
            }
            let sentence =
                format!("{} in pid {} is not traced: {error}.", file.path.display(), target.pid);
            self.description.report(GapKind::Refused, wanted.len(), sentence);
            probed.refused.extend(offsets.iter().map(|&offset| (offset, None)));
        }
        for chosen in wanted.extract_if(.., |chosen| probed.refused.contains_key(&chosen.offset)) {
            if let Some(reason) = probed.refused[&chosen.offset].filter(|_| chosen.has_api) {
                self.report_refused(file, chosen, reason);
            }
        }
        self.files.insert(key, probed);
        Ok(())
    }

    fn report_refused(&mut self, file: &MappedFile, chosen: ChosenSite, reason: &str) {
        let Some(api) = self.slots.api(chosen.site.slot) else { return };
        let part = if is_entry(&chosen.site) { "" } else { "A return of " };
        let sentence =
            format!("{part}{} in {} is not traced: {reason}.", api.name, file.path.display());
        self.description.info.misses_frees |= api.kind == Kind::Free;
        self.description.announce();
        self.description.report(GapKind::Refused, 1, sentence);
    }

    /// A link can succeed and never fire, so one site is read back.
    fn lacks_breakpoints(&self, key: FileKey, offsets: &Offsets, probed: &ProbedFile) -> bool {
        let breakpoint: &[u8] =
            if Arch::HOST == Arch::X86_64 { &[0xcc] } else { &[0xa0, 0x00, 0x20, 0xd4] };
        let mut linked = offsets.iter().filter(|offset| !probed.refused.contains_key(offset));
        let site = linked.find_map(|&offset| {
            self.space.code_of(key).find_map(|mapping| Some((mapping, mapping.address_of(offset)?)))
        });
        let Some((mapping, address)) = site else { return false };
        let mut found = vec![0; breakpoint.len()];
        let is_missing =
            read_memory(self.thread.0, address, &mut found).is_ok() && found != breakpoint;
        // The process may have put something else there since it was scanned.
        is_missing && self.thread.mappings().is_ok_and(|now| now.contains(mapping))
    }
}
