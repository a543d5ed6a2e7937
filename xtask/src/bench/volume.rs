//! Long traces at the highest rate that the machine can make.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Subject;
use super::programs::{DEFAULTS, Target, Tool};
use super::samples::{ROUNDS, Samples, print_row};
use crate::shell::cores;

const FLOOD: Duration = Duration::from_secs(60);
/// These fit into the default ring.
const BACKLOG_CALLS: u64 = 80_000;

pub fn measure(tracer: &Path) -> Result<()> {
    pipeline(tracer)?;
    flood(tracer)
}

/// The tracer is stopped while its ring fills, so that it then works alone and without a pause.
fn pipeline(tracer: &Path) -> Result<()> {
    println!(
        "\nFrom the ring to the summary and the recording, million calls a second of CPU time"
    );
    for subject in [Subject::push(), Subject::libcuda()] {
        let mut target = Target::start(&subject)?;
        let tool = Tool::attach(tracer, &target, DEFAULTS)?;
        let mut rates = Samples::default();
        for _ in 0..ROUNDS {
            let before = tool.thread_seconds()?;
            tool.signal(libc::SIGSTOP);
            target.call(BACKLOG_CALLS, 1)?;
            tool.signal(libc::SIGCONT);
            sleep(Duration::from_millis(200));
            rates.push(BACKLOG_CALLS as f64 / 1e6 / (tool.thread_seconds()? - before));
        }
        let traced = tool.stop()?;
        traced.check_count(&target)?;
        anyhow::ensure!(traced.lost_events()? == 0, "the backlog overflowed the ring");
        print_row(subject.symbol, rates);
    }
    Ok(())
}

fn flood(tracer: &Path) -> Result<()> {
    let threads = cores() as u64;
    let mut target = Target::start(&Subject::push())?;
    let tool = Tool::attach(tracer, &target, DEFAULTS)?;
    let start = Instant::now();
    let mut rates = Samples::default();
    while start.elapsed() < FLOOD {
        rates.push(threads as f64 / target.call(1_000_000, threads)?);
    }
    let traced = tool.stop()?;
    traced.check_count(&target)?;
    let bytes = fs::metadata(target.recording())?.len() as f64 / target.calls_made as f64;

    println!("\nA minute of calls from {threads} threads");
    print_row("traced, million calls a second", rates);
    print_row("events lost", format_args!("{:8}", traced.lost_events()?));
    print_row("recording, bytes a call", format_args!("{bytes:8.1}"));
    Ok(())
}
