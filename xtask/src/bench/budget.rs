//! Whether a budget is kept, and what sampling does to the figures.

use std::env::consts::ARCH;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdout, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::programs::Tool;
use super::samples::Samples;
use crate::build::standins;
use crate::process::{Process, reader, wait_for_line};
use crate::shell::command;

/// With the runs for each. At the highest, much of a call is the probes' cost, which drifts.
const RATES: [(u64, usize); 4] = [(1000, 1), (10_000, 1), (100_000, 5), (500_000, 5)];
const SETTLING: Duration = Duration::from_secs(5);
const MEASURED: Duration = Duration::from_secs(8);
const REFERENCE: Duration = Duration::from_secs(2);

/// A running `tests/standins/fleet/paced.c`.
struct Paced(Process, BufReader<ChildStdout>);

impl Paced {
    fn idle(rate: u64, threads: u64) -> Result<Self> {
        let mut paced = command(standins(ARCH).join("fleet/paced"));
        paced.args([rate, threads].map(|number| number.to_string()));
        let mut process = Process::spawn(paced.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let mut answers = reader(&mut process.stdout);
        wait_for_line(&mut answers, "ready")?;
        Ok(Self(process, answers))
    }

    fn go(&mut self) -> Result<()> {
        Ok(self.0.stdin.as_mut().context("no stdin")?.write_all(b"\n")?)
    }

    /// Calls, the time added to them, and wall time, all since the start.
    fn after(&mut self, time: Duration) -> Result<[f64; 3]> {
        sleep(time);
        self.go()?;
        let mut line = String::new();
        self.1.read_line(&mut line)?;
        let numbers = Vec::from_iter(line.split_whitespace().flat_map(str::parse));
        numbers.try_into().ok().context("the workload died")
    }

    fn attach(&self, tracer: &Path, options: &[&str]) -> Result<Tool> {
        let mut attach = command(tracer);
        attach.args(["attach", "--json", "-p", &self.0.id().to_string()]).args(options);
        Tool::tracing(&mut attach)
    }

    fn end(self, tool: Tool) -> Result<Value> {
        drop(self);
        Ok(tool.wait()?.summary()?["apis"][0].clone())
    }
}

pub fn measure(tracer: &Path) -> Result<()> {
    println!("\nA step from idle to full rate under --budget 1%, in %");
    println!("  Slowdown is that of all threads together, after the first 5 s. The last three are");
    println!("  errors: against the workload's count, and against a full trace's percentiles.");
    let titles =
        ["slowdown", "seen", "count", "p50", "p99"].map(|title| format!("{title:>9}")).concat();
    println!("  {:>8}{:>8}{titles}", "calls/s", "threads");
    for threads in [1, 2] {
        for (rate, runs) in RATES {
            let mut figures = <[Samples; 5]>::default();
            for _ in 0..runs {
                let run = one_run(tracer, rate, threads)?;
                print_run(rate, threads, run, "");
                figures.iter_mut().zip(run).for_each(|(samples, figure)| samples.push(figure));
            }
            if runs > 1 {
                print_run(rate, threads, figures.map(|samples| samples.median()), "  median");
            }
        }
    }
    Ok(())
}

fn print_run(rate: u64, threads: u64, figures: [f64; 5], remark: &str) {
    let holds = figures[0] <= 1.0 && figures[2..].iter().all(|error| error.abs() <= 10.0);
    let figures = figures.map(|figure| format!("{figure:9.2}")).concat();
    println!("  {rate:8}{threads:8}{figures}{remark}{}", if holds { "" } else { "  MISSED" });
}

fn one_run(tracer: &Path, rate: u64, threads: u64) -> Result<[f64; 5]> {
    let mut paced = Paced::idle(rate, threads)?;
    let tool = paced.attach(tracer, &[])?;
    paced.go()?;
    sleep(REFERENCE);
    let full = paced.end(tool)?;

    let mut paced = Paced::idle(rate, threads)?;
    let tool = paced.attach(tracer, &["--budget", "1%"])?;
    sleep(Duration::from_secs(1));
    paced.go()?;
    let start = paced.after(SETTLING)?;
    let end = paced.after(MEASURED)?;
    let sampled = paced.end(tool)?;

    let slowdown = 100.0 * (end[1] - start[1]) / (end[2] - start[2]);
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NAN);
    let seen = number(&sampled["calls"]);
    let estimate = sampled["sampled"]["estimated_calls"].as_f64().unwrap_or(seen);
    let ratio = |key| number(&sampled[key]) / number(&full[key]);
    let [count, p50, p99] =
        [estimate / end[0], ratio("p50_ns"), ratio("p99_ns")].map(|ratio| 100.0 * (ratio - 1.0));
    Ok([slowdown, 100.0 * seen / end[0], count, p50, p99])
}
