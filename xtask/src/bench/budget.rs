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
use crate::build::standins;
use crate::process::{Process, reader, wait_for_line};
use crate::shell::command;

const SETTLING: Duration = Duration::from_secs(5);
const MEASURED: Duration = Duration::from_secs(8);
const REFERENCE: Duration = Duration::from_secs(2);

/// A running `tests/standins/fleet/paced.c`.
struct Paced(Process, BufReader<ChildStdout>);

impl Paced {
    fn idle(rate: u64, threads: u64) -> Result<Self> {
        let mut paced = command(standins(ARCH).join("fleet/paced"));
        paced.args([rate, threads].map(|it| it.to_string()));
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
    println!("\nA step from idle to full rate under --budget 1%; one run each");
    println!(
        "  Slowdown is that of all threads together, after the first 5 s. The rest are errors:"
    );
    println!("  of the count against the workload's, and of the percentiles against a full trace.");
    println!(
        "  {:>8} {:>7} {:>8} {:>7} {:>7} {:>7} {:>7}",
        "calls/s", "threads", "slowdown", "seen", "count", "p50", "p99"
    );
    for threads in [1, 2] {
        for rate in [1000, 10_000, 100_000, 500_000] {
            one_rate(tracer, rate, threads)?;
        }
    }
    Ok(())
}

fn one_rate(tracer: &Path, rate: u64, threads: u64) -> Result<()> {
    let mut paced = Paced::idle(rate, threads)?;
    let tool = paced.attach(tracer, &[])?;
    paced.go()?;
    sleep(REFERENCE);
    let full = paced.end(tool)?;

    let mut paced = Paced::idle(rate, threads)?;
    let tool = paced.attach(tracer, &["--budget", "1%"])?;
    sleep(Duration::from_secs(1));
    paced.go()?;
    let (start, end) = (paced.after(SETTLING)?, paced.after(MEASURED)?);
    let sampled = paced.end(tool)?;

    let slowdown = 100.0 * (end[1] - start[1]) / (end[2] - start[2]);
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NAN);
    let seen = number(&sampled["calls"]);
    let estimate = sampled["sampled"]["estimated_calls"].as_f64().unwrap_or(seen);
    let ratio = |key| number(&sampled[key]) / number(&full[key]);
    let [count, p50, p99] =
        [estimate / end[0], ratio("p50_ns"), ratio("p99_ns")].map(|it| 100.0 * (it - 1.0));
    let holds = slowdown <= 1.0 && [count, p50, p99].iter().all(|error| error.abs() <= 10.0);
    println!(
        "  {rate:8} {threads:7} {slowdown:7.2}% {:6.1}% {count:+6.1}% {p50:+6.1}% {p99:+6.1}%{}",
        100.0 * seen / end[0],
        if holds { "" } else { "  MISSED" }
    );
    Ok(())
}
