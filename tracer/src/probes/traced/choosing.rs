//! Turns a process's probes into sites: one for each address, whichever APIs need it.

use std::collections::BTreeMap;

use npu_trace_common::exits::{EXITS_PER_SITE, Exit};
use npu_trace_common::{ProbeSite, role, special};

use super::Traced;
use super::slots::SlotAndLayer;
use crate::catalog::Kind;
use crate::inspect::Place;
use crate::linux::procfs::FileKey;
use crate::probes::inspector::PlannedProbe;
use crate::probes::state::Context;

#[derive(Clone, Copy)]
pub struct ChosenSite {
    /// In its file.
    pub offset: u64,
    pub site: ProbeSite,
    /// False for the site in the loader, which only holds a thread and has no slot.
    pub has_api: bool,
}

#[derive(Default)]
struct Draft {
    site: ProbeSite,
    exits: Vec<Exit>,
    /// All that need it.
    slots: Vec<u32>,
}

/// By file and offset.
#[derive(Default)]
struct Drafts(BTreeMap<(FileKey, u64), Draft>);

impl Drafts {
    /// A site's traps are charged to its entry's API, or else to the first that needs it.
    fn at(&mut self, place: Place, slot: u32) -> &mut Draft {
        let draft = self.0.entry((place.file, place.offset)).or_default();
        if draft.slots.is_empty() {
            draft.site.slot = slot;
        }
        if draft.slots.last() != Some(&slot) {
            draft.slots.push(slot);
        }
        if place.is_stepped {
            draft.site.role |= role::STEPPED;
        }
        draft
    }
}

/// One of the BPF maps is full.
struct NoRoom;

impl Traced {
    pub(super) fn choose_sites(&mut self, context: &mut Context, probes: &[PlannedProbe]) {
        let mut drafts = Drafts::default();
        let mut without_room = 0;
        for probe in probes {
            without_room += usize::from(self.draft(context, probe, &mut drafts).is_err());
        }
        for (&key, file) in &self.space.files {
            if let Some(offset) = file.contents.loader_notice.filter(|_| self.reason.is_held) {
                drafts.0.entry((key, offset)).or_default().site.role |= role::HOLD;
            }
        }

        self.chosen.clear();
        self.slots.sharing_a_site.clear();
        for ((key, offset), Draft { site, mut exits, slots }) in drafts.0 {
            // The first that applies is taken, so those for one caller come before those for all.
            exits.sort_by_key(|exit| (exit.caller == 0, exit.not_for, *exit));
            exits.dedup();
            let exit = context.tables.exits(&exits).filter(|_| exits.len() <= EXITS_PER_SITE);
            without_room += usize::from(exit.is_none());
            let site = ProbeSite { exit: exit.unwrap_or(0), ..site };
            let chosen = ChosenSite { offset, site, has_api: !slots.is_empty() };
            self.chosen.entry(key).or_default().push(chosen);
            if slots.len() > 1 {
                self.slots.sharing_a_site.push(slots);
            }
        }
        self.chosen.values_mut().for_each(Vec::shrink_to_fit);
        self.description.report_no_room(without_room);
    }

    fn draft(
        &mut self,
        context: &mut Context,
        probe: &PlannedProbe,
        drafts: &mut Drafts,
    ) -> Result<(), NoRoom> {
        let api = &probe.api;
        let SlotAndLayer { slot, layer } =
            self.slots.for_entry(context, self.id(), api, probe.entry).ok_or(NoRoom)?;
        let mut plan = probe.plan;
        if self.reason.is_held && (api.kind == Kind::Code || api.loads_tools) {
            plan.special = special::HOLD_AFTER;
        }
        let plan = context.tables.plan(&plan).ok_or(NoRoom)?;
        let mut role = probe.role;
        // Once the thread has come to the jump, its pointer is set, and there is time to follow it.
        for &jump in probe.blind_jumps.iter().filter(|_| self.reason.is_held) {
            drafts.at(Place { is_stepped: false, ..jump }, slot).site.role |= role::HOLD;
            role |= role::TIMED;
        }
        let entry = &mut drafts.at(probe.entry, slot).site;
        role |= entry.role;
        *entry = ProbeSite { slot, plan, exit: 0, role, layer, own_code: probe.own_code };
        for &(place, exit) in &probe.exits {
            drafts.at(place, slot).exits.push(exit);
        }
        Ok(())
    }
}
