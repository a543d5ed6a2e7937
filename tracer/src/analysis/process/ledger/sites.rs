//! The ledger's blocks, added up by where they were asked for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Block;
use crate::base::bounded::Bounded;
use crate::catalog::call::Call;
use crate::frameworks::pytorch::is_pool_allocator;
use crate::model::frames::{Frame, Stacks, own_frame};
use crate::model::record::MemoryKind;
use crate::model::summary::{AllocationSiteRow, OutOfMemoryRow};

/// What a block remembers of its allocation.
#[derive(Clone, Copy, Default, Debug, PartialEq)]
pub struct AllocationOrigin {
    site: Option<u32>,
    pub birth: Birth,
}

#[derive(Clone, Copy, Default, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Birth {
    pub time_ns: u64,
    call_id: u64,
}

#[derive(PartialEq, Eq, Hash)]
struct SiteKey {
    kind: MemoryKind,
    stacks: u32,
    caller: u64,
}

#[derive(Default)]
struct CallSite {
    kind: MemoryKind,
    library: Option<Arc<str>>,
    stacks: Arc<Stacks>,
    allocations: u64,
    first_ns: u64,
    /// Left out of the growth, since a single block is none.
    first_bytes: u64,
    live_bytes: u64,
    live_blocks: BTreeSet<Birth>,
    /// Visiting every site at each new peak would be slow. So a site saves its bytes only when it
    /// first changes after a peak, with the number of that peak.
    bytes_at_peak: u64,
    peak: u64,
    bytes_at_oom: u64,
}

#[derive(Default)]
pub struct Sites {
    numbers: Bounded<SiteKey, u32, 16384>,
    sites: Vec<CallSite>,
    peak_bytes: u64,
    peaks: u64,
    pub out_of_memory: Option<OutOfMemoryRow>,
}

impl Sites {
    pub fn origin(
        &mut self,
        call: Call,
        kind: MemoryKind,
        library: Option<&Arc<str>>,
        stacks: Option<&Arc<Stacks>>,
    ) -> AllocationOrigin {
        let key = SiteKey { kind, stacks: call.stacks(), caller: call.caller() };
        let site = self.numbers.get_or_insert_with(key, || {
            self.sites.push(CallSite {
                kind,
                library: library.cloned(),
                stacks: stacks.cloned().unwrap_or_default(),
                first_ns: call.start_ns(),
                ..CallSite::default()
            });
            self.sites.len() as u32 - 1
        });
        AllocationOrigin {
            site: site.copied(),
            birth: Birth { time_ns: call.start_ns(), call_id: call.open.id },
        }
    }

    /// The site of a block that is about to change it.
    fn site_of(&mut self, block: Block) -> Option<&mut CallSite> {
        let site = self.sites.get_mut(block.origin.site? as usize)?;
        site.save_peak(self.peaks);
        Some(site)
    }

    pub(super) fn count_allocation(&mut self, block: Block) {
        if let Some(site) = self.site_of(block) {
            if site.allocations == 0 {
                site.first_bytes = block.bytes.unwrap_or(0);
            }
            site.allocations += 1;
        }
    }

    pub(super) fn add(&mut self, block: Block) {
        if let Some(site) = self.site_of(block) {
            site.live_bytes = site.live_bytes.saturating_add(block.bytes.unwrap_or(0));
            site.live_blocks.insert(block.origin.birth);
        }
    }

    pub(super) fn subtract(&mut self, block: Block) {
        if let Some(site) = self.site_of(block) {
            site.live_bytes = site.live_bytes.saturating_sub(block.bytes.unwrap_or(0));
            site.live_blocks.remove(&block.origin.birth);
        }
    }

    pub(super) fn note_level(&mut self, device_bytes: u64) {
        if device_bytes > self.peak_bytes {
            self.peak_bytes = device_bytes;
            self.peaks += 1;
        }
    }

    /// Only the first counts, since an allocator that is short of memory fails again and again.
    pub(super) fn note_out_of_memory(
        &mut self,
        call: Call,
        requested_bytes: Option<u64>,
        live_bytes: u64,
    ) {
        self.out_of_memory.get_or_insert_with(|| {
            self.sites.iter_mut().for_each(|site| site.bytes_at_oom = site.live_bytes);
            OutOfMemoryRow {
                name: call.api().name.clone(),
                time_ns: call.start_ns(),
                requested_bytes,
                live_bytes,
            }
        });
    }

    pub(super) fn free_everything(&mut self) {
        for site in &mut self.sites {
            site.save_peak(self.peaks);
            site.live_bytes = 0;
            site.live_blocks.clear();
        }
    }

    /// Stacks that differ only further out than the direct caller and the user's line share a row.
    pub fn rows(&self, end_ns: u64) -> Vec<AllocationSiteRow> {
        let mut groups = BTreeMap::<_, Vec<&CallSite>>::new();
        for site in &self.sites {
            let unnamed = || Frame { library: site.library.clone(), ..Frame::default() };
            let caller = site.stacks.stack.first().cloned().unwrap_or_else(unnamed);
            let python = own_frame(&site.stacks.python_stack);
            // An inlined helper is the caller at many places, and each of those is a site.
            groups
                .entry((site.kind, caller, site.stacks.calling_frames(), python))
                .or_default()
                .push(site);
        }
        let rows = groups.into_iter().map(|((kind, caller, _, python), sites)| {
            self.row(kind, caller, python, &sites, end_ns)
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| {
            Reverse((row.kind != MemoryKind::Reserved, row.live_bytes, row.bytes_at_peak))
        });
        rows
    }

    fn row(
        &self,
        kind: MemoryKind,
        caller: Frame,
        python: Option<&Frame>,
        sites: &[&CallSite],
        end_ns: u64,
    ) -> AllocationSiteRow {
        let sum = |part: &dyn Fn(&CallSite) -> u64| {
            sites.iter().map(|site| part(site)).fold(0, u64::saturating_add)
        };
        let live_bytes = sum(&|site| site.live_bytes);
        let oldest = sites.iter().filter_map(|site| site.live_blocks.first()).min();
        let firsts = sites.iter().map(|site| (site.first_ns, site.first_bytes));
        let (first_ns, first_bytes) = firsts.min().unwrap_or_default();
        let growth = live_bytes.saturating_sub(first_bytes) as f64 * 1e9
            / end_ns.saturating_sub(first_ns).max(1) as f64;
        let largest = sites.iter().max_by_key(|site| site.live_bytes);
        let stacks = largest.map(|site| site.stacks.clone()).unwrap_or_default();
        AllocationSiteRow {
            kind,
            in_pool: is_pool_allocator(&caller)
                || stacks.calling_frames().iter().any(is_pool_allocator),
            caller,
            python: python.cloned(),
            live_bytes,
            live_blocks: sum(&|site| site.live_blocks.len() as u64),
            allocations: sum(&|site| site.allocations),
            age_ns: oldest.map(|birth| end_ns.saturating_sub(birth.time_ns)),
            growth_bytes_per_second: growth as u64,
            bytes_at_peak: sum(&|site| site.bytes_at(self.peaks)),
            bytes_at_oom: self.out_of_memory.as_ref().map(|_| sum(&|site| site.bytes_at_oom)),
            stacks,
        }
    }

    pub fn evictions(&self) -> u64 {
        self.numbers.evictions
    }
}

impl CallSite {
    fn bytes_at(&self, latest_peak: u64) -> u64 {
        if self.peak == latest_peak { self.bytes_at_peak } else { self.live_bytes }
    }

    fn save_peak(&mut self, latest_peak: u64) {
        self.bytes_at_peak = self.bytes_at(latest_peak);
        self.peak = latest_peak;
    }
}
