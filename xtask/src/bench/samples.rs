//! Repeated measurements of one thing.

use std::fmt;

use anyhow::Result;

use super::programs::Target;

pub const ROUNDS: usize = 31;

#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn push(&mut self, value: f64) {
        self.0.push(value);
    }

    fn quartiles(&self) -> [f64; 3] {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        [1, 2, 3].map(|quarters| sorted[sorted.len() * quarters / 4])
    }

    pub fn median(&self) -> f64 {
        self.quartiles()[1]
    }

    /// Combines the measurements that were taken in the same round.
    pub fn by_round(&self, other: &Self, combine: fn(f64, f64) -> f64) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| combine(*a, *b)).collect())
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [low, median, high] = self.quartiles();
        let digits = formatter.precision().unwrap_or(2);
        write!(formatter, "{median:8.digits$} [{low:.digits$}, {high:.digits$}]")
    }
}

pub fn in_turns<const N: usize>(
    targets: &mut [Target; N],
    measure: impl Fn(&mut Target) -> Result<f64>,
) -> Result<[Samples; N]> {
    let mut samples = std::array::from_fn(|_| Samples::default());
    for target in targets.iter_mut() {
        measure(target)?; // to warm up
    }
    for round in 0..ROUNDS {
        for index in (0..N).map(|turn| (round + turn) % N) {
            samples[index].push(measure(&mut targets[index])?);
            // The recorder finishes its backlog now, and not in another's turn.
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }
    Ok(samples)
}

pub fn print_row(title: &str, figure: impl fmt::Display) {
    println!("  {title:<48}{figure}");
}
