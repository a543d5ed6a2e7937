//! Enters the chosen sites of a process in the BPF maps, each as traced in full or as sampled.

use npu_trace_common::{InProcess, ProbeSite};
use rustc_hash::FxHashMap;

use super::Traced;
use super::choosing::ChosenSite;
use super::linking::{LowerLayers, Obstacle};
use crate::base::sync::lock;
use crate::inspect::MappedFile;
use crate::linux::procfs::FileKey;
use crate::probes::budget::sampled_sites::SiteSet;
use crate::probes::maps::is_entry;
use crate::probes::state::Context;

impl Traced {
    /// Links first, and the table of sites last: until an address is in it, its traps are ignored.
    pub fn place_probes(
        &mut self,
        context: &mut Context,
        lower_layers: &LowerLayers,
        blind_since: Option<u64>,
    ) -> Result<(), Obstacle> {
        let Some(key) = self.key else { return Ok(()) };
        let space = self.space.clone();
        self.sampled = self.slots.with_all_that_share_sites(self.sampled.iter().copied());
        let mut steady_sites = FxHashMap::default();
        let mut sampled_sites = SiteSet::default();
        let mut newly_probed = Vec::new();
        for (&file_key, file) in &space.files {
            let chosen = self.chosen.get(&file_key).map_or(&[][..], Vec::as_slice);
            if chosen.is_empty() && !self.files.contains_key(&file_key) {
                continue;
            }
            let is_sampled =
                |chosen: &ChosenSite| chosen.has_api && self.sampled.contains(&chosen.site.slot);
            let (sampled, mut steady): (Vec<_>, Vec<_>) =
                chosen.iter().copied().partition(is_sampled);
            self.link_file(context, file_key, file, lower_layers, &mut steady)?;
            self.add_sampled(&mut sampled_sites, file_key, sampled);
            let mut new_slots = Vec::new();
            for (address, site) in self.at_addresses(file_key, &steady) {
                let old = self.sites.get(&address);
                let was_entry = old.is_some_and(|old| is_entry(old) && old.slot == site.slot);
                if is_entry(&site) && !was_entry {
                    new_slots.push(site.slot);
                }
                steady_sites.insert(address, site);
            }
            if !new_slots.is_empty() {
                newly_probed.push((file, new_slots));
            }
        }
        self.set_all_sites(context, key, steady_sites, sampled_sites);
        for (file, new_slots) in newly_probed {
            self.note_probed(context, file, &new_slots, blind_since);
        }
        Ok(())
    }

    /// A file may be mapped more than once, and then each site has several addresses.
    fn at_addresses(
        &self,
        file: FileKey,
        sites: &[ChosenSite],
    ) -> impl Iterator<Item = (u64, ProbeSite)> {
        self.space.code_of(file).flat_map(move |mapping| {
            sites
                .iter()
                .filter_map(|chosen| Some((mapping.address_of(chosen.offset)?, chosen.site)))
        })
    }

    fn note_probed(
        &mut self,
        context: &Context,
        file: &MappedFile,
        new_slots: &[u32],
        blind_since: Option<u64>,
    ) {
        let pid = self.pid();
        if let Some(since_ns) = blind_since {
            let when = format!("before {} was probed", file.name());
            context.outbox.blind(pid, since_ns, &when, self.slots.any_changes_memory(new_slots));
        }
        self.probed_ns.get_or_insert(self.scanned_ns);
        let entries = self.sites.values().filter(|site| is_entry(site)).count();
        self.description.info.probed_functions = self.probed_functions().max(entries);
        self.description.announce();
        log::info!("pid {pid}: probing {} functions in {}", new_slots.len(), file.path.display());
    }

    fn add_sampled(&self, set: &mut SiteSet, file: FileKey, mut sampled: Vec<ChosenSite>) {
        let Some(probed) = self.files.get(&file) else { return };
        sampled.retain(|chosen| !probed.refused.contains_key(&chosen.offset));
        if !sampled.is_empty() {
            set.sites.extend(self.at_addresses(file, &sampled));
            let offsets = sampled.iter().map(|chosen| chosen.offset).collect();
            set.files.push((probed.handle.clone(), offsets));
        }
    }

    pub(super) fn set_all_sites(
        &mut self,
        context: &Context,
        key: u64,
        steady: FxHashMap<u64, ProbeSite>,
        sampled: SiteSet,
    ) {
        // No window may open or shut while sites move between the two sets.
        let shared = self.sampled_sites.clone();
        let mut sampled_sites = lock(&shared);
        self.set_steady_sites(context, key, steady);
        sampled_sites.replace(sampled, &self.sites, self.id(), key, context);
    }

    fn set_steady_sites(
        &mut self,
        context: &Context,
        key: u64,
        mut sites: FxHashMap<u64, ProbeSite>,
    ) {
        let maps = &context.maps;
        for &address in self.sites.keys().filter(|address| !sites.contains_key(address)) {
            maps.remove_site(InProcess { process: key, value: address });
        }
        let entered = sites.values().filter(|site| is_entry(site)).map(|site| site.slot);
        self.slots.enable_only(&entered.collect(), maps);
        let wanted = sites.len();
        // Exits first, or a call that begins meanwhile would never be seen to end.
        for entries in [false, true] {
            sites.retain(|&address, site| {
                is_entry(site) != entries
                    || self.sites.get(&address) == Some(site)
                    || maps.set_site(InProcess { process: key, value: address }, *site).is_ok()
            });
        }
        self.description.report_no_room(wanted - sites.len());
        self.sites = sites;
    }
}
