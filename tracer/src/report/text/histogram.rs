//! A latency histogram drawn in text, a line for each power of two.

use super::table::{cells, table};
use crate::base::text::printable;
use crate::base::units;
use crate::model::summary::ApiRow;

const BAR_COLUMNS: u64 = 40;

pub fn draw(api: &ApiRow) -> String {
    // The count at index n is then of the calls from 2^n ns.
    let bounds_ns = Vec::from_iter((1..u64::BITS).map(|power| 1 << power));
    let counts = api.latency().counts_below(&bounds_ns);
    let is_used = |count: &u64| *count > 0;
    let (Some(first), Some(last)) =
        (counts.iter().position(is_used), counts.iter().rposition(is_used))
    else {
        return String::new();
    };
    let tallest = counts.iter().copied().max().unwrap_or(1);
    let line = |power: usize| {
        let low_ns = 1u64 << power;
        let [low, high] = [low_ns, low_ns.saturating_mul(2)].map(units::duration);
        let bar = "#".repeat(counts[power].saturating_mul(BAR_COLUMNS).div_ceil(tallest) as usize);
        cells!["", low, "..", high, units::count(counts[power]), bar]
    };
    let lines = Vec::from_iter((first..=last).map(line));
    format!("{}\n{}", printable(&api.name), table("lrlrrl", &lines))
}
