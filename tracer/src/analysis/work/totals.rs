//! Copies by direction and kernels by name, added up.

use std::sync::Arc;

use super::counters::CounterTotals;
use crate::base::bounded::{Bounded, add_known};
use crate::base::units;
use crate::model::record::{Activity, Memcpy};
use crate::model::summary::{CopyRow, KernelRow};

const SMALL_COPY_BYTES: u64 = 4096;
const MIN_SMALL_COPIES: u64 = 500;

#[derive(Default)]
pub struct WorkTotals {
    /// There are only five directions, so a search is quicker than any map.
    copies: Vec<CopyRow>,
    kernels: Bounded<Arc<str>, (KernelRow, CounterTotals)>,
    pub has_device_times: bool,
    small_copies: u64,
}

impl WorkTotals {
    /// `executions` is 0 for a profiler's record of work that was counted already.
    pub fn add(&mut self, activity: &Activity, executions: u64) {
        let device_ns = activity
            .execution()
            .and_then(|execution| execution.device_end_ns?.checked_sub(execution.device_start_ns?));
        self.has_device_times |= device_ns.is_some();
        match activity {
            Activity::Copy(Memcpy { direction, bytes, .. }) if executions > 0 => {
                let place = self.copies.iter().position(|row| row.direction == *direction);
                let row = match place {
                    Some(place) => &mut self.copies[place],
                    None => self.copies.push_mut(CopyRow {
                        direction: *direction,
                        count: 0,
                        bytes: Some(0),
                    }),
                };
                row.count += 1;
                self.small_copies += u64::from(bytes.is_some_and(|bytes| bytes < SMALL_COPY_BYTES));
                add_known(&mut row.bytes, *bytes);
            }
            Activity::Kernel(kernel) => {
                let name = &kernel.name;
                let empty =
                    || (KernelRow { name: name.clone(), ..Default::default() }, Default::default());
                // Cloning the name for each launch would cost two atomic operations.
                let known = match self.kernels.get_mut(name) {
                    Some(known) => Some(known),
                    None => self.kernels.get_or_insert_with(name.clone(), empty),
                };
                let Some((row, counters)) = known else { return };
                row.launches += executions;
                kernel.counters().iter().for_each(|reading| counters.add(reading));
                if let Some(device_ns) = device_ns {
                    row.device_ns = Some(row.device_ns.unwrap_or(0).saturating_add(device_ns));
                }
            }
            _ => {}
        }
    }

    pub fn copies(&self) -> impl Iterator<Item = CopyRow> {
        let mut rows = self.copies.clone();
        rows.sort_by_key(|row| row.direction);
        rows.into_iter()
    }

    pub fn kernels(&self) -> impl Iterator<Item = KernelRow> {
        let row = |(row, counters): &(KernelRow, CounterTotals)| KernelRow {
            counters: counters.rows(),
            ..row.clone()
        };
        let mut rows: Vec<_> = self.kernels.values().map(row).collect();
        rows.sort_by(|one, other| {
            (other.device_ns, other.launches, &one.name).cmp(&(
                one.device_ns,
                one.launches,
                &other.name,
            ))
        });
        rows.into_iter()
    }

    pub fn small_copies_finding(&self) -> Option<String> {
        let all: u64 = self.copies().map(|row| row.count).sum();
        (self.small_copies >= MIN_SMALL_COPIES && 2 * self.small_copies >= all).then(|| {
            let small = units::count(self.small_copies);
            format!("Many copies are small: {small} of {} are under 4 KiB", units::count(all))
        })
    }

    pub fn evictions(&self) -> u64 {
        self.kernels.evictions
    }
}
