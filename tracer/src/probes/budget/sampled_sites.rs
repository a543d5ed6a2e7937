//! The sites of a process's sampled functions, which count only while a window is open.
//!
//! It has a lock of its own, so that a window never waits for other processes before it shuts.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use npu_trace_common::{InProcess, ProbeSite, role};
use rustc_hash::FxHashMap;

use crate::linux::clock::now_ns;
use crate::model::event::ProcessId;
use crate::probes::maps::is_entry;
use crate::probes::probed_file::Offsets;
use crate::probes::state::Context;
use crate::probes::{BpfMaps, Message};

/// What a window saw. One of no length saw nothing, and the rates of the last still hold.
#[derive(Default)]
pub struct Sample {
    pub process: ProcessId,
    pub start_ns: u64,
    pub end_ns: u64,
    /// What its calls cost the process's threads.
    pub cost_ns: f64,
    pub slots: Vec<SampledSlot>,
}

pub struct SampledSlot {
    pub slot: u32,
    pub calls: u64,
    /// The time without probes that the window stands for.
    pub off_ns: u64,
}

#[derive(Default)]
pub struct SiteSet {
    pub sites: BTreeMap<u64, ProbeSite>,
    pub files: Vec<(Arc<File>, Offsets)>,
}

#[derive(Default)]
pub struct SampledSites {
    pub set: SiteSet,
    /// A window that spans a change is of no use.
    pub version: u64,
    pub idle_slot: Option<u32>,
    /// For each slot, the time up to which its calls are counted or estimated.
    pub covered_ns: BTreeMap<u32, u64>,
    key: u64,
}

impl SampledSites {
    /// `steady` has the sites that are traced in full, which may have been ours until now.
    pub fn replace(
        &mut self,
        set: SiteSet,
        steady: &FxHashMap<u64, ProbeSite>,
        process: ProcessId,
        key: u64,
        context: &Context,
    ) {
        if set.sites == self.set.sites {
            self.set = set;
            return;
        }
        let is_kept =
            |address: &u64| set.sites.contains_key(address) || steady.contains_key(address);
        for &value in self.set.sites.keys().filter(|address| !is_kept(address)) {
            context.maps.remove_site(InProcess { process: key, value });
        }
        let end_ns = now_ns();
        // When tracing ends, nothing follows the last window to stand for the time since.
        let last = self.covered_ns.iter().filter(|_| steady.is_empty() && set.sites.is_empty());
        let last = Vec::from_iter(last.map(|(&slot, covered_ns)| SampledSlot {
            slot,
            calls: 0,
            off_ns: end_ns - covered_ns,
        }));
        let covered =
            |site: &ProbeSite| (site.slot, *self.covered_ns.get(&site.slot).unwrap_or(&end_ns));
        self.covered_ns = set.sites.values().map(covered).collect();
        self.set = set;
        self.key = key;
        self.version += 1;
        self.shut(&context.maps);
        let slots = self.covered_ns.keys().map(|&slot| SampledSlot { slot, calls: 0, off_ns: 0 });
        let sample = Sample {
            process,
            start_ns: end_ns,
            end_ns,
            cost_ns: 0.0,
            slots: slots.chain(last).collect(),
        };
        if !sample.slots.is_empty() {
            context.outbox.send(Message::Window(sample));
        }
    }

    pub fn open(&self, maps: &BpfMaps) {
        let now = now_ns();
        self.covered_ns.keys().for_each(|&slot| maps.enabled_ns(slot).store(now, SeqCst));
        // Exits first, or a call that begins meanwhile would never be seen to end.
        for (value, site) in self.sites(false).chain(self.sites(true)) {
            let _ = maps.set_site(InProcess { process: self.key, value }, site);
        }
    }

    fn sites(&self, entries: bool) -> impl Iterator<Item = (u64, ProbeSite)> {
        let all = self.set.sites.iter().map(|(&address, &site)| (address, site));
        all.filter(move |(_, site)| is_entry(site) == entries)
    }

    /// Traps still cost until the breakpoints are gone, so they go on being counted, in the idle slot.
    /// Gives the time from which no call was counted.
    pub fn shut(&self, maps: &BpfMaps) -> u64 {
        let make_idle = |(value, site): (u64, ProbeSite)| {
            let place = InProcess { process: self.key, value };
            let idle =
                |slot| ProbeSite { slot, role: site.role & role::STEPPED, ..ProbeSite::default() };
            match self.idle_slot {
                Some(slot) => _ = maps.set_site(place, idle(slot)),
                None => maps.remove_site(place),
            }
        };
        self.sites(true).for_each(make_idle);
        let end_ns = now_ns();
        self.sites(false).for_each(make_idle);
        self.covered_ns.keys().for_each(|&slot| maps.enabled_ns(slot).store(u64::MAX, SeqCst));
        end_ns
    }
}
