//! Counts and latency histograms, which stay exact when the ring overflows.

use core::arch::asm;

use aya_ebpf::helpers::bpf_get_smp_processor_id;
use npu_trace_common::places::octave_key;
use npu_trace_common::{BUCKETS_PER_OCTAVE, Site, bucket_of, chill_after, counter, role};

use crate::maps::OctaveOwners;
use crate::{maps, places};

// Written out, because the fetching form that a compiler may choose needs Linux 5.12.
#[inline(always)]
pub fn add(target: &mut u64, amount: u64) {
    // SAFETY: `target` is a valid and aligned reference.
    unsafe { asm!("lock *(u64 *)({0} + 0) += {1}", in(reg) target, in(reg) amount) };
}

#[inline(always)]
fn increment(target: &mut u32) {
    // SAFETY: as in `add`.
    unsafe { asm!("lock *(u32 *)({0} + 0) += {1}", in(reg) target, in(reg) 1u64) };
}

#[inline(always)]
pub fn count(index: u32) {
    if let Some(counter) = maps::element(&maps::COUNTERS, index) {
        add(counter, 1);
    }
}

#[inline(always)]
pub fn count_trap(site: &Site) {
    if let Some(counts) = maps::element(&maps::COUNTS, site.slot) {
        add(&mut counts.traps, 1);
        if site.role & role::STEPPED != 0 {
            add(&mut counts.steps, 1);
        }
    }
}

#[inline(always)]
pub fn count_call(site: &Site) {
    if let Some(counts) = maps::element(&maps::COUNTS, site.slot) {
        add(&mut counts.calls, 1);
        if site.role & role::MAY_RETURN_UNSEEN != 0 {
            add(&mut counts.unsure_calls, 1);
        } else if site.role & role::TIMED == 0 {
            add(&mut counts.counted_calls, 1);
        }
    }
}

#[inline(always)]
pub fn count_chill(slot: u32, pause_ns: u64) {
    if chill_after(pause_ns) != 0 {
        add_chill(slot, pause_ns);
    }
}

#[inline(never)]
fn add_chill(slot: u32, pause_ns: u64) {
    if let Some(counts) = maps::element(&maps::COUNTS, slot) {
        add(&mut counts.chill, chill_after(pause_ns));
        // SAFETY: the helper takes no arguments.
        counts.cpu = unsafe { bpf_get_smp_processor_id() }.into();
    }
}

#[inline(always)]
pub fn count_loss(slot: u32) {
    if let Some(counts) = maps::element(&maps::COUNTS, slot) {
        add(&mut counts.lost_events, 1);
    }
}

#[inline(always)]
pub fn count_return(slot: u32, latency_ns: u64, failed: bool) {
    let bucket = bucket_of(latency_ns) as usize;
    let key = octave_key(slot, (bucket / BUCKETS_PER_OCTAVE) as u32);
    let octave = maps::element(&maps::OCTAVES, places::find::<OctaveOwners>(key));
    // Two threads may each claim a place for one key; the reader adds them up.
    let claimed = || maps::element(&maps::OCTAVES, places::claim::<OctaveOwners>(key));
    let Some(octave) = octave.or_else(claimed) else {
        return count(counter::OCTAVES_FULL);
    };
    // Two threads may race here; the reader keeps both extremes within their buckets.
    if !latency_ns > octave.inverted_min_ns {
        octave.inverted_min_ns = !latency_ns;
    }
    if latency_ns > octave.max_ns {
        octave.max_ns = latency_ns;
    }
    add(&mut octave.total_ns, latency_ns);
    if failed {
        add(&mut octave.errors, 1);
    }
    increment(&mut octave.buckets[maps::opaque(bucket) % BUCKETS_PER_OCTAVE]);
}
