//! Links the sites of a process, and enters them in the kernel's table.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use npu_trace_common::{InProcess, Site, role};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Traced;
use super::choosing::Wanted;
use crate::base::arch::Arch;
use crate::catalog::Kind;
use crate::inspect::{MappedFile, lower_layers};
use crate::linux::clock::now_ns;
use crate::linux::process::read_memory;
use crate::linux::procfs::FileKey;
use crate::model::event::GapKind;
use crate::probes::Context;
use crate::probes::budget::sampled_sites::Gated;
use crate::probes::probed_file::{Offsets, ProbedFile};

impl Traced {
    pub(super) fn report_no_room(&mut self, context: &Context, count: usize) {
        if count > 0 {
            let sentence = format!(
                "{count} functions in pid {} found no room in the kernel's tables. Trace less with --api, --skip or --domain.",
                self.info.pid
            );
            self.report(context, GapKind::Refused, count, sentence);
        }
    }

    /// Links first, and the table of sites last: until an address is in it, its hits are ignored.
    pub(super) fn place_probes(
        &mut self,
        context: &mut Context,
        key: u64,
        blind_since: Option<u64>,
    ) -> io::Result<()> {
        let space = self.space.clone();
        let (mut chosen, mut sites) = (self.choose_sites(context), FxHashMap::default());
        self.sampled = self.with_all_that_share_sites(self.sampled.iter().copied().collect());
        let (mut fresh, mut gated) = (Vec::new(), Gated::default());
        for (&file_key, file) in &space.files {
            let mut wanted = chosen.remove(&file_key).unwrap_or_default();
            if wanted.is_empty() && !self.files.contains_key(&file_key) {
                continue;
            }
            let is_sampled = |_: &u64, (site, api): &mut (Site, Option<_>)| {
                api.is_some() && self.sampled.contains(&site.slot)
            };
            let sampled: Wanted = wanted.extract_if(.., is_sampled).collect();
            self.link_file(context, file_key, file, &mut wanted)?;
            self.add_gated(&mut gated, file_key, sampled);
            let mut new_entries = 0;
            for mapping in space.code_of(file_key) {
                for (&offset, (site, _)) in &wanted {
                    let Some(address) = mapping.address_of(offset) else { continue };
                    let was_entry = self
                        .sites
                        .get(&address)
                        .is_some_and(|old| is_entry(old) && old.slot == site.slot);
                    new_entries += usize::from(is_entry(site) && !was_entry);
                    sites.insert(address, *site);
                }
            }
            fresh.extend((new_entries > 0).then_some((file, new_entries)));
        }
        self.set_all_sites(context, key, sites, gated);
        for (file, count) in fresh {
            let (pid, path) = (self.info.pid, file.path.display());
            if let Some(since) = blind_since {
                context.outbox.blind(pid, since, &format!("before {} was probed", file.name()));
            }
            self.probed_ns.get_or_insert(self.scanned_ns);
            self.info.probed_functions = self
                .info
                .probed_functions
                .max(self.sites.values().filter(|site| is_entry(site)).count());
            self.send_info(context);
            log::info!("pid {pid}: probing {count} functions in {path}");
        }
        Ok(())
    }

    fn add_gated(&self, gated: &mut Gated, key: FileKey, mut sampled: Wanted) {
        let Some(probed) = self.files.get(&key).filter(|_| !sampled.is_empty()) else { return };
        sampled.retain(|offset, _| !probed.refused.contains_key(offset));
        for mapping in self.space.code_of(key) {
            let place = |(&offset, (site, _)): (&u64, &(Site, _))| {
                Some((mapping.address_of(offset)?, *site))
            };
            gated.sites.extend(sampled.iter().filter_map(place));
        }
        gated.files.extend(
            (!sampled.is_empty()).then(|| (probed.handle.clone(), sampled.into_keys().collect())),
        );
    }

    pub(super) fn set_all_sites(
        &mut self,
        context: &Context,
        key: u64,
        sites: FxHashMap<u64, Site>,
        gated: Gated,
    ) {
        let gate = self.gate.clone();
        let mut gate = gate.lock().unwrap();
        self.set_sites(context, key, sites);
        gate.replace(gated, &self.sites, (self.info.id, key), context);
    }

    /// Takes the sites that could not be linked out of `wanted`.
    fn link_file(
        &mut self,
        context: &mut Context,
        key: FileKey,
        file: &MappedFile,
        wanted: &mut Wanted,
    ) -> io::Result<()> {
        let offsets: Offsets = wanted.keys().copied().collect();
        let (pid, path, target) = (self.info.pid, file.path.display(), self.target());
        let is_new = !self.files.contains_key(&key);
        let mut probed =
            self.files.remove(&key).unwrap_or_else(|| ProbedFile::new(file.handle.clone()));
        let mut outcome = probed.cover(&offsets, target, &mut context.linker, &context.closer);
        if is_new && outcome.is_ok() && self.lacks_breakpoints(key, &offsets, &probed) {
            outcome = Err(io::Error::other(
                "its breakpoints did not arrive, as when an overlay copies a file up after it was mapped",
            ));
            for lower in lower_layers(self.thread, file) {
                std::mem::replace(&mut probed, ProbedFile::new(Arc::new(lower)))
                    .close(&context.closer, true);
                let covered = probed.cover(&offsets, target, &mut context.linker, &context.closer);
                if covered.is_ok() && !self.lacks_breakpoints(key, &offsets, &probed) {
                    outcome = covered;
                    break;
                }
            }
        }
        match outcome {
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) || !self.thread.is_live() => {
                self.files.insert(key, probed);
                return Err(io::Error::from_raw_os_error(libc::ESRCH));
            }
            Err(error) => {
                self.report(
                    context,
                    GapKind::Refused,
                    wanted.len(),
                    format!("{path} in pid {pid} is not traced: {error}."),
                );
                probed
                    .refused
                    .extend(std::mem::take(wanted).into_keys().map(|offset| (offset, None)));
            }
            Ok(()) => {}
        }
        for (offset, reason) in &probed.refused {
            if let (Some((site, Some(api))), Some(reason)) = (wanted.remove(offset), reason) {
                let what = if is_entry(&site) { "" } else { "A return of " };
                self.info.misses_frees |= api.kind == Kind::Free;
                self.send_info(context);
                self.report(
                    context,
                    GapKind::Refused,
                    1,
                    format!("{what}{} in {path} is not traced: {reason}.", api.name),
                );
            }
        }
        self.files.insert(key, probed);
        Ok(())
    }

    /// A link can succeed and never fire, so one site is read back.
    fn lacks_breakpoints(&self, key: FileKey, offsets: &Offsets, probed: &ProbedFile) -> bool {
        let breakpoint: &[u8] =
            if Arch::HOST == Arch::X86_64 { &[0xcc] } else { &[0xa0, 0x00, 0x20, 0xd4] };
        let mut linked = offsets.iter().filter(|offset| !probed.refused.contains_key(offset));
        let site = linked.find_map(|&offset| {
            self.space.code_of(key).find_map(|it| Some((it, it.address_of(offset)?)))
        });
        let Some((mapping, address)) = site else { return false };
        let mut found = vec![0; breakpoint.len()];
        let is_missing =
            read_memory(self.thread.0, address, &mut found).is_ok() && found != breakpoint;
        // The process may have put something else there since it was scanned.
        is_missing && self.thread.mappings().is_ok_and(|now| now.contains(mapping))
    }

    fn set_sites(&mut self, context: &Context, process: u64, mut sites: FxHashMap<u64, Site>) {
        let kernel = &context.kernel;
        for address in self.sites.keys().filter(|address| !sites.contains_key(address)) {
            kernel.remove_site(InProcess { process, value: *address });
        }
        let used: FxHashSet<_> =
            sites.values().filter(|site| is_entry(site)).map(|site| site.slot).collect();
        let now = now_ns();
        for slot in
            self.slots.values_mut().filter(|slot| slot.is_enabled != used.contains(&slot.slot))
        {
            slot.is_enabled = !slot.is_enabled;
            kernel
                .enabled_ns(slot.slot)
                .store(if slot.is_enabled { now } else { u64::MAX }, Ordering::SeqCst);
        }
        let wanted = sites.len();
        // Exits first, or a call that begins meanwhile would never be seen to end.
        for entries in [false, true] {
            sites.retain(|&address, site| {
                is_entry(site) != entries
                    || self.sites.get(&address) == Some(site)
                    || kernel.set_site(InProcess { process, value: address }, *site).is_ok()
            });
        }
        self.report_no_room(context, wanted - sites.len());
        self.sites = sites;
    }
}

fn is_entry(site: &Site) -> bool {
    site.role & role::ENTRY != 0
}
