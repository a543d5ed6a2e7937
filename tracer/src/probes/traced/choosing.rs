//! Turns a process's probes into sites: one for each address, whichever APIs need it.

use std::collections::BTreeMap;
use std::sync::Arc;

use npu_trace_common::exits::{EXITS_PER_SITE, Exit};
use npu_trace_common::{REACH_BYTES, Site, role, special};

use super::{SlotUse, Traced};
use crate::catalog::{Api, Kind};
use crate::inspect::{Place, Probe};
use crate::linux::procfs::FileKey;
use crate::probes::{Context, Message};

/// What one file should have: the site at each offset, with its API.
pub type Wanted = BTreeMap<u64, (Site, Option<Arc<Api>>)>;

#[derive(Default)]
struct Draft {
    site: Site,
    api: Option<Arc<Api>>,
    exits: Vec<Exit>,
    slots: Vec<u32>,
}

#[derive(Default)]
struct Drafts(BTreeMap<(FileKey, u64), Draft>);

impl Drafts {
    /// A site's traps are charged to its entry's API, or else to the first that needs it.
    fn at(&mut self, place: Place, slot: u32, api: &Arc<Api>) -> &mut Draft {
        let draft = self.0.entry((place.file, place.offset)).or_default();
        if draft.api.is_none() {
            (draft.site.slot, draft.api) = (slot, Some(api.clone()));
        }
        if draft.slots.last() != Some(&slot) {
            draft.slots.push(slot);
        }
        draft.site.role |= if place.is_stepped { role::STEPPED } else { 0 };
        draft
    }
}

impl Traced {
    pub(super) fn choose_sites(&mut self, context: &mut Context) -> BTreeMap<FileKey, Wanted> {
        let space = self.space.clone();
        let (probes, mut drafts) = (
            context.policy.probes(&space, &|api| context.policy.selection.wants(api)),
            Drafts::default(),
        );
        let mut add = |probe: &&Probe| self.add(context, probe, &mut drafts).is_none();
        let mut without_room =
            probes.all.iter().filter(|it| it.entry.is_some()).filter(&mut add).count();
        self.readings = probes.readings;
        for (&key, file) in space.files.iter().filter(|_| self.origin.is_held) {
            if let Some(offset) = file.contents.loader_notice {
                drafts.0.entry((key, offset)).or_default().site.role |= role::HOLD;
            }
        }

        let mut files = BTreeMap::<_, Wanted>::new();
        self.shared_sites.clear();
        for ((key, offset), Draft { site, api, mut exits, slots }) in drafts.0 {
            // The first that applies is taken, so those for one caller come before those for all.
            exits.sort_by_key(|exit| (exit.caller == 0, exit.not_for, *exit));
            exits.dedup();
            let exit = context.tables.exits(&exits).filter(|_| exits.len() <= EXITS_PER_SITE);
            without_room += usize::from(exit.is_none());
            let site = Site { exit: exit.unwrap_or(0), ..site };
            files.entry(key).or_default().insert(offset, (site, api));
            self.shared_sites.extend((slots.len() > 1).then_some(slots));
        }
        self.report_no_room(context, without_room);
        files
    }

    /// `None` if the kernel's tables have no room for it.
    fn add(&mut self, context: &mut Context, probe: &Probe, drafts: &mut Drafts) -> Option<()> {
        let (api, entry) = (&probe.function.api, probe.entry?);
        let (slot, layer) = self.slot_and_layer(context, api, entry)?;
        let mut plan = context.policy.stacks.plan_for(api);
        if self.origin.is_held && (api.kind == Kind::Code || api.loads_tools) {
            plan.special = special::HOLD_AFTER;
        }
        let (plan, mut role) = (context.tables.plan(&plan)?, probe.role);
        // Once the thread has come to the jump, its pointer is set, and there is time to follow it.
        for &jump in probe.blind_jumps.iter().filter(|_| self.origin.is_held) {
            drafts.at(Place { is_stepped: false, ..jump }, slot, api).site.role |= role::HOLD;
            role |= role::TIMED;
        }
        let own_code =
            probe.is_behind_table.then(|| self.code_around(entry)).flatten().unwrap_or_default();
        let draft = drafts.at(entry, slot, api);
        draft.site = Site { slot, plan, exit: 0, role: role | draft.site.role, layer, own_code };
        draft.api = Some(api.clone());
        for &(place, exit) in &probe.exits {
            drafts.at(place, slot, api).exits.push(exit);
        }
        Some(())
    }

    fn slot_and_layer(
        &mut self,
        context: &mut Context,
        api: &Arc<Api>,
        entry: Place,
    ) -> Option<(u32, u16)> {
        if !self.slots.contains_key(&api.name) {
            let slot = context.tables.slot()?;
            context.outbox.send(Message::Slot { slot, process: self.info.id, api: api.clone() });
            let used = SlotUse { slot, api: api.clone(), layers: Vec::new(), is_enabled: false };
            self.slots.insert(api.name.clone(), used);
            self.sorted_slots.insert(self.sorted_slots.partition_point(|&it| it < slot), slot);
        }
        let SlotUse { slot, layers, .. } = self.slots.get_mut(&api.name)?;
        let own = (entry.file, entry.offset);
        let layer = layers.iter().position(|layer| *layer == own).unwrap_or_else(|| {
            layers.push(own);
            layers.len() - 1
        });
        Some((*slot, 1 << (layer as u32 % u16::BITS)))
    }

    /// As [`Site::own_code`] has it.
    fn code_around(&self, place: Place) -> Option<[u16; 2]> {
        let mut mappings = self.space.code_of(place.file);
        let (mapping, address) =
            mappings.find_map(|it| Some((it, it.address_of(place.offset)?)))?;
        let [start, site, end] = [mapping.start, address, mapping.end].map(|it| it / REACH_BYTES);
        Some([site - start, end - site].map(|reach| reach.try_into().unwrap_or(u16::MAX)))
    }
}
