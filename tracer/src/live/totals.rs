//! Collects the kernel's counts and histograms.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use npu_trace_common::{BUCKETS_PER_OCTAVE, Octave, octave_key};
use rustc_hash::FxHashMap;

use crate::attach::Kernel;
use crate::event::Totals;

#[derive(Default)]
struct Slot {
    /// Each as the kernel last had it, and its buckets without their wrapping.
    octaves: BTreeMap<u32, (Octave, [u64; BUCKETS_PER_OCTAVE])>,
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
        kernel: &Kernel,
        slots: impl Iterator<Item = u32>,
        only_changed: bool,
    ) -> Vec<Totals> {
        let called: Vec<_> = slots.filter(|&slot| kernel.calls(slot).load(Relaxed) > 0).collect();
        let may_have_changed = |slot: &u32| {
            self.slots.get(slot).is_none_or(|known| {
                let returns: u64 = known.reported.buckets.iter().map(|(_, count)| count).sum();
                returns != kernel.calls(*slot).load(Relaxed)
            })
        };
        // The returns are read before the calls, so that they are never more.
        if called.iter().any(may_have_changed) {
            kernel.octaves.for_each(|key, now| {
                let slot = self.slots.entry(key >> 6).or_default();
                let (before, buckets) = slot.octaves.entry(key & 63).or_default();
                for (index, bucket) in buckets.iter_mut().enumerate() {
                    *bucket += u64::from(now.buckets[index].wrapping_sub(before.buckets[index]));
                }
                *before = now;
            });
        }
        let report = |slot| {
            let known = self.slots.entry(slot).or_default();
            let totals = sum_up(kernel, slot, known);
            let is_due = !only_changed || totals != known.reported;
            known.reported = totals.clone();
            is_due.then_some(totals)
        };
        called.into_iter().filter_map(report).collect()
    }

    /// Makes a slot as good as new.
    pub fn clear(&mut self, kernel: &Kernel, slot: u32) {
        for octave in self.slots.remove(&slot).unwrap_or_default().octaves.into_keys() {
            kernel.octaves.remove(octave_key(slot, octave));
        }
        kernel.calls(slot).store(0, Relaxed);
        kernel.lost_events(slot).store(0, Relaxed);
    }
}

fn sum_up(kernel: &Kernel, slot: u32, known: &Slot) -> Totals {
    let (calls, lost_events) =
        (kernel.calls(slot).load(Relaxed), kernel.lost_events(slot).load(Relaxed));
    let mut totals = Totals { slot, calls, lost_events, ..Totals::default() };
    for (&octave, (raw, buckets)) in &known.octaves {
        if totals.buckets.is_empty() {
            totals.min_ns = !raw.inverted_min_ns;
        }
        totals.max_ns = totals.max_ns.max(raw.max_ns);
        totals.errors += raw.errors;
        totals.total_ns += raw.total_ns;
        let numbered = (octave as u16 * BUCKETS_PER_OCTAVE as u16..).zip(*buckets);
        totals.buckets.extend(numbered.filter(|(_, count)| *count > 0));
    }
    totals
}
