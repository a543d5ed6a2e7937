//! A run of checks that goes on after a failure, so that one run shows them all.

use std::time::Instant;

use anyhow::{Result, ensure};

#[derive(Default)]
pub struct Steps {
    failed: Vec<String>,
}

impl Steps {
    pub fn run(&mut self, name: &str, step: impl FnOnce() -> Result<()>) {
        println!("== {name}");
        let start = Instant::now();
        match step() {
            Ok(()) => println!("== {name}: ok in {} s", start.elapsed().as_secs()),
            Err(error) => {
                println!("== {name}: FAILED: {error:#}");
                self.failed.push(name.into());
            }
        }
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.failed.is_empty(), "failed: {}", self.failed.join(", "));
        Ok(())
    }
}
