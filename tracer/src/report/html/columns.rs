//! Figures over time in a fixed number of columns, which widen as the recording goes on.

use std::collections::BTreeMap;

const MAX_COLUMNS: u64 = 160;

/// What a column holds. Two columns become one when they widen.
pub trait Merge: Clone + Default {
    /// `later` is of the same time or a later one.
    fn merge(&mut self, later: &Self);
}

impl Merge for u64 {
    fn merge(&mut self, later: &Self) {
        *self = self.saturating_add(*later);
    }
}

impl<T: Merge> Merge for BTreeMap<u8, T> {
    fn merge(&mut self, later: &Self) {
        for (key, value) in later {
            self.entry(*key).or_default().merge(value);
        }
    }
}

#[derive(Clone, Default)]
pub struct Columns<T> {
    /// A column is `2^shift` nanoseconds wide.
    shift: u32,
    /// By time in units of that width.
    cells: BTreeMap<u64, T>,
}

impl<T: Merge> Columns<T> {
    /// The column of this time. All widen first if there would otherwise be too many.
    pub fn at(&mut self, time_ns: u64) -> &mut T {
        if !self.cells.contains_key(&(time_ns >> self.shift)) {
            let known = [self.cells.keys().next(), self.cells.keys().next_back()];
            let [first_ns, last_ns] = known.map(|key| key.map_or(time_ns, |key| key << self.shift));
            let shift = Period::new(first_ns.min(time_ns), last_ns.max(time_ns)).shift();
            if shift > self.shift {
                *self = Self { shift, cells: self.widened(shift) };
            }
        }
        self.cells.entry(time_ns >> self.shift).or_default()
    }

    fn widened(&self, shift: u32) -> BTreeMap<u64, T> {
        let mut cells = BTreeMap::<u64, T>::new();
        for (key, cell) in &self.cells {
            cells.entry(key << self.shift >> shift).or_default().merge(cell);
        }
        cells
    }

    /// The columns that hold anything, by their number in the period.
    pub fn over(&self, period: Period) -> BTreeMap<u64, T> {
        let shift = period.shift();
        let numbered =
            |(key, cell): (u64, T)| Some((key.checked_sub(period.start_ns >> shift)?, cell));
        self.widened(shift).into_iter().filter_map(numbered).collect()
    }
}

/// The time that all charts of a page show.
#[derive(Clone, Copy, Default)]
pub struct Period {
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Period {
    pub fn new(start_ns: u64, end_ns: u64) -> Self {
        Self { start_ns, end_ns: end_ns.max(start_ns) }
    }

    pub fn length_ns(self) -> u64 {
        (self.end_ns - self.start_ns).max(1)
    }

    /// The logarithm of the narrowest width with which `MAX_COLUMNS` cover the period.
    fn shift(self) -> u32 {
        (0..63)
            .find(|shift| (self.end_ns >> shift) - (self.start_ns >> shift) < MAX_COLUMNS)
            .unwrap_or(63)
    }

    pub fn column_ns(self) -> u64 {
        1 << self.shift()
    }

    /// When a column begins, from the start of the period and within it.
    pub fn offset_ns(self, column: u64) -> u64 {
        let first = self.start_ns >> self.shift();
        let time_ns = first.saturating_add(column).saturating_mul(self.column_ns());
        time_ns.clamp(self.start_ns, self.end_ns) - self.start_ns
    }

    /// Where a column begins and ends, from 0 to 1.
    pub fn edges(self, column: u64) -> [f64; 2] {
        [column, column + 1].map(|column| self.offset_ns(column) as f64 / self.length_ns() as f64)
    }
}

#[test]
fn nothing_is_lost_as_columns_widen() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut columns = Columns::<u64>::default();
    let period = Period::new(5_000_000_123, 905_000_000_123);
    let times: Vec<_> =
        (1..=90_000).map(|step| period.start_ns + random.u64(..step * 10_000_000)).collect();
    for &time_ns in &times {
        *columns.at(time_ns) += 1;
        assert!(columns.cells.len() as u64 <= MAX_COLUMNS);
    }
    let counts = columns.over(period);
    assert_eq!(counts.values().sum::<u64>(), 90_000);
    for (column, count) in counts {
        let span = period.offset_ns(column)..period.offset_ns(column + 1);
        assert_eq!(
            times.iter().filter(|ns| span.contains(&(*ns - period.start_ns))).count() as u64,
            count
        );
    }
}
