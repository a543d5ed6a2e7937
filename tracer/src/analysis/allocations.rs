//! Where live memory was asked for, and how it has grown.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::ledger::Block;
use crate::base::bounded::Bounded;
use crate::catalog::call::Call;
use crate::frameworks::pytorch::is_pool_allocator;
use crate::model::frames::{Frame, Stacks, own_frame};
use crate::model::record::MemoryKind;
use crate::model::summary::{AllocationSiteRow, OutOfMemoryRow};

/// The history is thinned to between half this many intervals and all of them.
const INTERVALS: usize = 128;

/// What a block remembers of its allocation.
#[derive(Clone, Copy, Default, Debug, PartialEq)]
pub struct AllocationOrigin {
    site: Option<u32>,
    /// The time and the id of the call.
    birth: (u64, u64),
}

#[derive(Default)]
struct CallSite {
    kind: MemoryKind,
    library: Option<Arc<str>>,
    stacks: Arc<Stacks>,
    allocations: u64,
    first_ns: u64,
    /// One block is not growth.
    first_bytes: u64,
    live_bytes: u64,
    births: BTreeSet<(u64, u64)>,
    /// Valid if `peak` is the latest one. Otherwise the site has not changed since that.
    bytes_at_peak: u64,
    peak: u64,
    bytes_at_oom: u64,
}

#[derive(Default)]
pub struct Allocations {
    /// By kind, stacks and calling address.
    numbers: Bounded<(MemoryKind, u32, u64), u32, 16384>,
    sites: Vec<CallSite>,
    device_bytes: u64,
    peak_bytes: u64,
    peaks: u64,
    pub out_of_memory: Option<OutOfMemoryRow>,
    /// For each interval, its start and the least device memory in it.
    floors: Vec<(u64, u64)>,
    interval_ns: u64,
}

impl Allocations {
    pub fn origin(
        &mut self,
        call: Call,
        kind: MemoryKind,
        library: Option<&Arc<str>>,
        stacks: Option<&Arc<Stacks>>,
    ) -> AllocationOrigin {
        let site = self.numbers.get_or_insert_with((kind, call.stacks(), call.caller()), || {
            let (library, stacks) = (library.cloned(), stacks.cloned().unwrap_or_default());
            self.sites.push(CallSite {
                kind,
                library,
                stacks,
                first_ns: call.start_ns(),
                ..CallSite::default()
            });
            self.sites.len() as u32 - 1
        });
        AllocationOrigin { site: site.copied(), birth: (call.start_ns(), call.open.id) }
    }

    pub fn change(&mut self, block: Block, is_allocated: bool, time_ns: u64) {
        let Some(site) = block.origin.site.and_then(|site| self.sites.get_mut(site as usize))
        else {
            return;
        };
        if site.peak != self.peaks {
            (site.peak, site.bytes_at_peak) = (self.peaks, site.live_bytes);
        }
        let apply = if is_allocated { u64::saturating_add } else { u64::saturating_sub };
        site.live_bytes = apply(site.live_bytes, block.bytes.unwrap_or(0));
        if site.allocations == 0 {
            site.first_bytes = site.live_bytes;
        }
        site.allocations += u64::from(is_allocated);
        match is_allocated {
            true => site.births.insert(block.origin.birth),
            false => site.births.remove(&block.origin.birth),
        };
        if block.kind == MemoryKind::Device {
            self.device_bytes = apply(self.device_bytes, block.bytes.unwrap_or(0));
            if self.device_bytes > self.peak_bytes {
                (self.peak_bytes, self.peaks) = (self.device_bytes, self.peaks + 1);
            }
            self.note_floor(time_ns);
        }
    }

    fn note_floor(&mut self, time_ns: u64) {
        match self.floors.last_mut() {
            Some((start, floor)) if time_ns.saturating_sub(*start) < self.interval_ns => {
                *floor = self.device_bytes.min(*floor)
            }
            _ => self.floors.push((time_ns, self.device_bytes)),
        }
        if self.floors.len() == INTERVALS {
            self.floors =
                self.floors.chunks(2).map(|pair| (pair[0].0, pair[0].1.min(pair[1].1))).collect();
            self.interval_ns = time_ns.saturating_sub(self.floors[0].0) / (INTERVALS as u64 / 2);
        }
    }

    /// If the least device memory rose in each quarter of the history: by how much, from when and to when.
    pub fn steady_growth(&self) -> Option<(u64, u64, u64)> {
        let (first_ns, last_ns) = (self.floors.first()?.0, self.floors.last()?.0);
        let quarter_ns = last_ns.checked_sub(first_ns)? / 4 + 1;
        let floor = |quarter| {
            let inside = self
                .floors
                .iter()
                .filter(|(start, _)| start.saturating_sub(first_ns) / quarter_ns == quarter);
            inside.map(|(_, bytes)| *bytes).min()
        };
        let floors = [floor(0)?, floor(1)?, floor(2)?, floor(3)?];
        // From the first quarter's floor to the last one's is three quarters of the time.
        floors
            .is_sorted_by(|a, b| a < b)
            .then(|| (((floors[3] - floors[0]) / 3).saturating_mul(4), first_ns, last_ns))
    }

    pub fn note_out_of_memory(&mut self, call: Call, requested_bytes: Option<u64>) {
        self.out_of_memory.get_or_insert_with(|| {
            self.sites.iter_mut().for_each(|site| site.bytes_at_oom = site.live_bytes);
            let (name, time_ns) = (call.api().name.clone(), call.start_ns());
            OutOfMemoryRow { name, time_ns, requested_bytes, live_bytes: self.device_bytes }
        });
    }

    /// As after an exec.
    pub fn free_everything(&mut self) {
        self.device_bytes = 0;
        self.sites.iter_mut().for_each(|site| (site.live_bytes, site.births) = Default::default());
    }

    /// Stacks that differ only further out than the direct caller and the user's line share a row.
    pub fn rows(&self, end_ns: u64) -> Vec<AllocationSiteRow> {
        let mut groups = BTreeMap::<_, Vec<&CallSite>>::new();
        for site in &self.sites {
            let unnamed = || Frame { library: site.library.clone(), ..Frame::default() };
            let caller = site.stacks.stack.first().cloned().unwrap_or_else(unnamed);
            groups
                .entry((site.kind, caller, own_frame(&site.stacks.python_stack)))
                .or_default()
                .push(site);
        }
        let row =
            |((kind, caller, python), sites): ((_, Frame, Option<&Frame>), Vec<&CallSite>)| {
                let sum = |part: &dyn Fn(&CallSite) -> u64| {
                    sites.iter().map(|site| part(site)).fold(0, u64::saturating_add)
                };
                let live_bytes = sum(&|site| site.live_bytes);
                let oldest_ns =
                    sites.iter().filter_map(|site| site.births.first()).map(|birth| birth.0).min();
                let (first_ns, first_bytes) = sites
                    .iter()
                    .map(|site| (site.first_ns, site.first_bytes))
                    .min()
                    .unwrap_or_default();
                AllocationSiteRow {
                    kind,
                    in_pool: is_pool_allocator(&caller),
                    caller,
                    python: python.cloned(),
                    live_bytes,
                    live_blocks: sum(&|site| site.births.len() as u64),
                    allocations: sum(&|site| site.allocations),
                    age_ns: oldest_ns.map(|oldest_ns| end_ns.saturating_sub(oldest_ns)),
                    growth_bytes_per_second: (live_bytes.saturating_sub(first_bytes) as f64 * 1e9
                        / end_ns.saturating_sub(first_ns).max(1) as f64)
                        as u64,
                    bytes_at_peak: sum(&|site| {
                        if site.peak == self.peaks { site.bytes_at_peak } else { site.live_bytes }
                    }),
                    bytes_at_oom: self
                        .out_of_memory
                        .as_ref()
                        .map(|_| sum(&|site| site.bytes_at_oom)),
                    stacks: sites
                        .iter()
                        .max_by_key(|site| site.live_bytes)
                        .map(|site| site.stacks.clone())
                        .unwrap_or_default(),
                }
            };
        let mut rows: Vec<_> = groups.into_iter().map(row).collect();
        rows.sort_by_key(|row| {
            Reverse((row.kind != MemoryKind::Reserved, row.live_bytes, row.bytes_at_peak))
        });
        rows
    }

    pub fn evictions(&self) -> u64 {
        self.numbers.evictions
    }
}
