//! Counts and latency histograms, which stay exact when the ring overflows.

use aya_ebpf::helpers::bpf_get_smp_processor_id;
use npu_trace_common::slot_table::octave_key;
use npu_trace_common::{
    BUCKETS_PER_OCTAVE, ProbeSite, bucket_of, cold_cache_weight, counter, role,
};

use crate::maps::OctaveOwners;
use crate::{maps, slot_table};

#[inline(always)]
pub fn count(index: u32) {
    if let Some(counter) = maps::COUNTERS.get(index) {
        counter.add(1);
    }
}

#[inline(always)]
pub fn count_trap(site: &ProbeSite) {
    if let Some(counts) = maps::COUNTS.get(site.slot) {
        counts.traps.add(1);
        if site.role & role::STEPPED != 0 {
            counts.steps.add(1);
        }
    }
}

#[inline(always)]
pub fn count_call(site: &ProbeSite) {
    if let Some(counts) = maps::COUNTS.get(site.slot) {
        counts.calls.add(1);
        if site.role & role::MAY_RETURN_UNSEEN != 0 {
            counts.unsure_calls.add(1);
        } else if site.role & role::TIMED == 0 {
            counts.counted_calls.add(1);
        }
    }
}

#[inline(always)]
pub fn count_cold_caches(slot: u32, pause_ns: u64) {
    if cold_cache_weight(pause_ns) != 0 {
        add_cold_cache_weight(slot, pause_ns);
    }
}

#[inline(never)]
fn add_cold_cache_weight(slot: u32, pause_ns: u64) {
    if let Some(counts) = maps::COUNTS.get(slot) {
        counts.cold_cache_weight.add(cold_cache_weight(pause_ns));
        // SAFETY: the helper takes no arguments.
        counts.cpu.store(unsafe { bpf_get_smp_processor_id() }.into());
    }
}

#[inline(always)]
pub fn count_loss(slot: u32) {
    if let Some(counts) = maps::COUNTS.get(slot) {
        counts.lost_events.add(1);
    }
}

#[inline(always)]
pub fn count_return(slot: u32, latency_ns: u64, failed: bool) {
    let bucket = bucket_of(latency_ns) as usize;
    let key = octave_key(slot, (bucket / BUCKETS_PER_OCTAVE) as u32);
    let page = maps::OCTAVES.get(slot_table::find::<OctaveOwners>(key));
    // Two threads may each claim a page for one key; the reader adds them up.
    let claimed = || maps::OCTAVES.get(slot_table::claim::<OctaveOwners>(key));
    let Some(page) = page.or_else(claimed) else {
        return count(counter::OCTAVES_FULL);
    };
    // Two threads may race here; the reader keeps both extremes within their buckets.
    if !latency_ns > page.inverted_min_ns.load() {
        page.inverted_min_ns.store(!latency_ns);
    }
    if latency_ns > page.max_ns.load() {
        page.max_ns.store(latency_ns);
    }
    page.total_ns.add(latency_ns);
    if failed {
        page.errors.add(1);
    }
    page.buckets[maps::opaque(bucket) % BUCKETS_PER_OCTAVE].increment();
}
