//! A latency histogram drawn in text, a line for each power of two.

use super::table::{cells, table};
use crate::base::units;
use crate::model::summary::ApiRow;

const BAR_CHARS: u64 = 40;

pub fn draw(api: &ApiRow) -> String {
    let mut counts = [0u64; 64];
    for bucket in &api.histogram {
        let count = &mut counts[bucket.low_ns.max(1).ilog2() as usize];
        *count = count.saturating_add(bucket.count);
    }
    let is_used = |count: &u64| *count > 0;
    let Some((first, last)) = counts.iter().position(is_used).zip(counts.iter().rposition(is_used))
    else {
        return String::new();
    };
    let tallest = counts.iter().copied().max().unwrap_or(1);
    let line = |power: usize| {
        let length = (u128::from(counts[power]) * u128::from(BAR_CHARS)).div_ceil(tallest.into());
        let [low, high] = [1 << power, 2u64.saturating_mul(1 << power)].map(units::duration);
        cells!["", low, "..", high, units::count(counts[power]), "#".repeat(length as usize)]
    };
    format!(
        "{}\n{}",
        crate::base::text::printable(&api.name),
        table("lrlrrl", &(first..=last).map(line).collect::<Vec<_>>())
    )
}
