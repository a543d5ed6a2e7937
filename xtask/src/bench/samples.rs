//! Repeated measurements of one thing.

use std::fmt;

#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn push(&mut self, value: f64) {
        self.0.push(value);
    }

    /// Combines the measurements that were taken in the same round.
    pub fn by_round(&self, other: &Self, combine: fn(f64, f64) -> f64) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| combine(*a, *b)).collect())
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarters| sorted[sorted.len() * quarters / 4]);
        let digits = formatter.precision().unwrap_or(2);
        write!(formatter, "{median:8.digits$} [{low:.digits$}, {high:.digits$}]")
    }
}

pub fn print_row(title: &str, figure: impl fmt::Display) {
    println!("  {title:<48}{figure}");
}
