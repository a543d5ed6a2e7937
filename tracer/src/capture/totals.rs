//! Collects the kernel's counts and histograms.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use npu_trace_common::slot_table::{octave_key, octave_of};
use npu_trace_common::{BUCKETS_PER_OCTAVE, HistogramPage};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::event::Totals;
use crate::probes::BpfMaps;

#[derive(Default)]
struct Page {
    /// As the kernel last had it. Its buckets are narrow, and wrap.
    last_read: HistogramPage,
    buckets: [u64; BUCKETS_PER_OCTAVE],
}

#[derive(Default)]
struct Slot {
    /// By octave, and by index in the kernel's table.
    octaves: BTreeMap<(u32, u32), Page>,
    reported: Totals,
}

#[derive(Default)]
pub struct Collector {
    /// Only slots that have been called.
    slots: FxHashMap<u32, Slot>,
}

impl Collector {
    /// The totals of those among `slots` that have changed, or of all that were ever called.
    pub fn collect(
        &mut self,
        maps: &BpfMaps,
        slots: impl Iterator<Item = u32>,
        only_changed: bool,
    ) -> Vec<Totals> {
        let called: Vec<_> = slots.filter(|&slot| maps.calls(slot).load(Relaxed) > 0).collect();
        let may_have_changed = |slot: &u32| {
            self.slots.get(slot).is_none_or(|known| {
                let returns: u64 = known.reported.buckets.iter().map(|(_, count)| count).sum();
                returns != maps.calls(*slot).load(Relaxed)
            })
        };
        let changed: FxHashSet<_> = called.iter().copied().filter(may_have_changed).collect();
        if !changed.is_empty() {
            // The returns are read before the calls, so that they are never more.
            self.read_octaves(maps, &changed);
        }
        let report = |slot| {
            let known = self.slots.entry(slot).or_default();
            let totals = sum_up(maps, slot, known);
            let is_due = !only_changed || totals != known.reported;
            known.reported = totals.clone();
            is_due.then_some(totals)
        };
        called.into_iter().filter_map(report).collect()
    }

    fn read_octaves(&mut self, maps: &BpfMaps, slots: &FxHashSet<u32>) {
        for (entry, key) in maps.octaves.taken() {
            let (slot, octave) = octave_of(key);
            if slots.contains(&slot)
                && let Ok(now) = maps.octaves.values.get(entry)
            {
                let octaves = &mut self.slots.entry(slot).or_default().octaves;
                let Page { last_read: before, buckets } =
                    octaves.entry((octave, entry)).or_default();
                for (index, bucket) in buckets.iter_mut().enumerate() {
                    *bucket += u64::from(now.buckets[index].wrapping_sub(before.buckets[index]));
                }
                *before = now;
            }
        }
    }

    /// Makes a slot as good as new.
    pub fn clear(&mut self, maps: &BpfMaps, slot: u32) {
        for (octave, entry) in self.slots.remove(&slot).unwrap_or_default().octaves.into_keys() {
            let _ = maps.octaves.values.insert(entry, HistogramPage::default());
            maps.octaves.release(entry, octave_key(slot, octave));
        }
        maps.clear_counts(slot);
    }
}

fn sum_up(maps: &BpfMaps, slot: u32, known: &Slot) -> Totals {
    // A call is counted before its kind is, so in this order no kind has more than all.
    let counted_calls = maps.counted_calls(slot).load(Relaxed);
    let unsure_calls = maps.unsure_calls(slot).load(Relaxed);
    let calls = maps.calls(slot).load(Relaxed);
    let lost_events = maps.lost_events(slot).load(Relaxed);
    let mut totals =
        Totals { slot, calls, lost_events, unsure_calls, counted_calls, ..Totals::default() };
    let mut counts = BTreeMap::new();
    let mut inverted_min_ns = 0;
    for (&(octave, _), Page { last_read: raw, buckets }) in &known.octaves {
        inverted_min_ns = inverted_min_ns.max(raw.inverted_min_ns);
        totals.max_ns = totals.max_ns.max(raw.max_ns);
        totals.errors += raw.errors;
        totals.total_ns += raw.total_ns;
        let numbered = (octave as u16 * BUCKETS_PER_OCTAVE as u16..).zip(*buckets);
        for (bucket, count) in numbered.filter(|(_, count)| *count > 0) {
            *counts.entry(bucket).or_default() += count;
        }
    }
    totals.buckets = counts.into_iter().collect();
    totals.min_ns = if totals.buckets.is_empty() { 0 } else { !inverted_min_ns };
    totals
}
