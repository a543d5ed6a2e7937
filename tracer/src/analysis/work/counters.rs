//! Adds up one kernel's hardware counters over its dispatches.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::counters::{Formula, Reading};
use crate::model::summary::CounterRow;

/// A counter has another formula on each kind of chip.
const MAX_FORMULAS: usize = 256;

struct Tally {
    formula: Arc<Formula>,
    dispatches: u64,
    operand_sums: Vec<u128>,
}

#[derive(Default)]
pub struct CounterTotals(Vec<Tally>);

impl CounterTotals {
    pub fn add(&mut self, Reading { formula, operands }: &Reading) {
        let is_its = |tally: &Tally| Arc::ptr_eq(&tally.formula, formula);
        if !self.0.iter().any(is_its) && self.0.len() < MAX_FORMULAS {
            let operand_sums = vec![0; operands.len()];
            self.0.push(Tally { formula: formula.clone(), dispatches: 0, operand_sums });
        }
        if let Some(tally) = self.0.iter_mut().find(|tally| is_its(tally)) {
            tally.dispatches += 1;
            tally
                .operand_sums
                .iter_mut()
                .zip(operands)
                .for_each(|(sum, &operand)| *sum += u128::from(operand));
        }
    }

    /// A formula is applied to the means of its operands, so a short dispatch weighs little in a ratio.
    pub fn rows(&self) -> BTreeMap<Arc<str>, CounterRow> {
        let mut rows = BTreeMap::new();
        for Tally { formula, dispatches, operand_sums } in &self.0 {
            let mean =
                formula.evaluate(operand_sums.iter().map(|&sum| sum as f64 / *dispatches as f64));
            let sum = operand_sums.first().filter(|_| formula.is_plain());
            let total = sum.and_then(|&sum| sum.try_into().ok());
            merge_counter(
                &mut rows,
                &formula.name,
                CounterRow { dispatches: *dispatches, total, mean },
            );
        }
        rows
    }
}

pub fn merge_counter(rows: &mut BTreeMap<Arc<str>, CounterRow>, name: &Arc<str>, row: CounterRow) {
    let merge = |other: &mut CounterRow| {
        let dispatches = row.dispatches + other.dispatches;
        let share =
            |part: &CounterRow| Some(part.mean? * part.dispatches as f64 / dispatches as f64);
        let mean = share(&row).zip(share(other)).map(|(ours, theirs)| ours + theirs);
        let total = row.total.zip(other.total).and_then(|(ours, theirs)| ours.checked_add(theirs));
        *other = CounterRow { dispatches, total, mean };
    };
    rows.entry(name.clone()).and_modify(merge).or_insert(row);
}
