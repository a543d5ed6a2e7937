//! What a trace has missed, in counts and in sentences.

use std::collections::BTreeMap;

use super::latency::ApiTally;
use crate::base::units::{self, counted, duration};
use crate::model::event::{Gap, GapKind, Meta};
use crate::model::summary::{Coverage, RecordingId};

const MAX_NOTES: usize = 100;

/// The gaps that the stream itself has told of.
#[derive(Default)]
pub struct Gaps {
    coverage: Coverage,
    notes_left_out: u64,
}

/// The calls of a trace that have no duration, by their reason.
pub struct UntimedCalls {
    pub running: u64,
    /// By the close of a budget's window.
    pub cut: u64,
}

impl Gaps {
    pub fn coverage(&self) -> &Coverage {
        &self.coverage
    }

    pub fn count_eviction(&mut self) {
        self.coverage.evictions = self.coverage.evictions.saturating_add(1);
    }

    pub fn add(&mut self, gap: &Gap) {
        let coverage = &mut self.coverage;
        let counter = match gap.kind {
            GapKind::Blind => &mut coverage.blind_intervals,
            GapKind::Refused => &mut coverage.refused_sites,
            GapKind::Evicted => &mut coverage.evictions,
            GapKind::DamagedChunk => &mut coverage.damaged_chunks,
            GapKind::Remark => &mut 0,
        };
        *counter = counter.saturating_add(gap.count);
        if coverage.notes.len() >= MAX_NOTES {
            self.notes_left_out += 1;
        } else if !coverage.notes.contains(&gap.sentence) {
            coverage.notes.push(gap.sentence.clone());
        }
    }

    /// Adds the notes that the counts call for, and decides whether the trace is complete.
    pub fn complete<'a>(
        &self,
        coverage: &mut Coverage,
        meta: &Meta,
        tallies: impl Iterator<Item = &'a ApiTally>,
        UntimedCalls { running, cut }: UntimedCalls,
    ) {
        if let Some(threshold_ns) = meta.slower_than_ns {
            coverage.notes.push(format!(
                "Only calls of {} or more were recorded, so there is only the API table, which is complete.",
                duration(threshold_ns)
            ));
        }
        let untimed = note_untimed(coverage, tallies);
        let Coverage { lost_events, evictions, .. } = *coverage;
        let never_returned =
            coverage.unpaired_calls.saturating_sub(running + cut).saturating_sub(untimed);
        let notes = [
            (
                lost_events,
                "event",
                "lost to a full ring. Counts and latencies are still exact; records, copies and kernels are not. Raise --ring-size, or trace less.",
            ),
            (evictions, "item", "turned away from a full table, so some totals are too low."),
            (
                never_returned,
                "call",
                "without a duration: left by longjmp, an exception or a switch of stacks, or nested too deep.",
            ),
            (running, "call", "still running at the end, and so without a duration."),
            (cut, "call", "open at the close of a window, and so without a duration."),
            (self.notes_left_out, "further note", "left out."),
        ];
        let due = notes.iter().filter(|(count, ..)| *count > 0);
        coverage
            .notes
            .extend(due.map(|(count, noun, rest)| format!("{} {rest}", counted(*count, noun))));
        let gaps = [
            lost_events,
            evictions,
            coverage.refused_sites,
            coverage.blind_intervals,
            coverage.damaged_chunks,
            coverage.sampled_apis,
        ];
        coverage.complete = gaps.iter().all(|&count| count == 0);
    }
}

/// Adds the coverage of one of several recordings to that of them all.
pub fn merge(all: &mut Coverage, part: &Coverage, RecordingId { recording, host }: &RecordingId) {
    for (sum, count) in [
        (&mut all.lost_events, part.lost_events),
        (&mut all.unpaired_calls, part.unpaired_calls),
        (&mut all.evictions, part.evictions),
        (&mut all.refused_sites, part.refused_sites),
        (&mut all.blind_intervals, part.blind_intervals),
        (&mut all.damaged_chunks, part.damaged_chunks),
        (&mut all.sampled_apis, part.sampled_apis),
    ] {
        *sum = sum.saturating_add(count);
    }
    all.complete &= part.complete;
    all.notes
        .extend(part.notes.iter().map(|note| format!("{host}, recording {recording}: {note}")));
}

/// Names the APIs whose returns could not all be found, and gives their calls without a duration.
fn note_untimed<'a>(coverage: &mut Coverage, tallies: impl Iterator<Item = &'a ApiTally>) -> u64 {
    const NAMED: usize = 3;
    // For each API, its calls without a duration and all of its calls.
    let mut apis = BTreeMap::<&str, (u64, u64)>::new();
    for tally in tallies.filter(|tally| tally.totals.unsure_calls > 0) {
        let (untimed, all) = apis.entry(&tally.api.name).or_default();
        *untimed = untimed.saturating_add(tally.unpaired().min(tally.totals.unsure_calls));
        *all = all.saturating_add(tally.totals.calls);
    }
    apis.retain(|_, (untimed, _)| *untimed > 0);
    for (name, &(untimed, all)) in apis.iter().take(NAMED) {
        let part = if untimed < all {
            format!(" for {} of its calls", units::count(untimed))
        } else {
            String::new()
        };
        coverage.notes.push(format!(
            "{name} has no times or results{part}: where it returns could not be found, so it is counted at its entry."
        ));
    }
    if apis.len() > NAMED {
        coverage.notes.push(format!(
            "{} more APIs lack times too; see `npu-trace list -p`.",
            apis.len() - NAMED
        ));
    }
    apis.values().fold(0, |sum, (untimed, _)| sum.saturating_add(*untimed))
}
