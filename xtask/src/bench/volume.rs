//! A long trace at the highest rate that the machine can make, and reading it back.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::Subject;
use super::programs::{DEFAULTS, Target, Tool};
use super::samples::{Samples, print_row};
use crate::shell::{command, cores};

const ROUNDS: usize = 3;

pub fn measure(tracer: &Path, calls: u64) -> Result<()> {
    let threads = cores() as u64;
    let mut figures = <[Samples; 5]>::default();
    let [rate, attach_peak, size, report_rate, report_peak] = &mut figures;
    let mut lost = 0;
    for _ in 0..ROUNDS {
        let mut target = Target::start(&Subject::push())?;
        let tool = Tool::attach(tracer, &target, DEFAULTS)?;
        rate.push(threads as f64 / target.call(calls / threads, threads)?);
        let traced = tool.stop()?;
        traced.check_count(&target)?;
        lost += traced.lost_events()?;
        attach_peak.push(traced.peak_megabytes);
        size.push(fs::metadata(target.recording())?.len() as f64 / target.calls_made as f64);

        let start = Instant::now();
        let mut report = command(tracer);
        let read =
            Tool::spawn(report.args(["report", "--json"]).arg(target.recording()))?.wait()?;
        report_rate.push(target.calls_made as f64 / 1e6 / start.elapsed().as_secs_f64());
        read.check_count(&target)?;
        report_peak.push(read.peak_megabytes);
    }

    println!("\n{} million calls from {threads} threads", calls / 1_000_000);
    print_row("traced, million calls a second", rate);
    print_row(&format!("events lost in {ROUNDS} rounds"), format_args!("{lost:8}"));
    print_row("recording, bytes a call", size);
    print_row("attach, peak resident MB", attach_peak);
    print_row("report, million calls a second", report_rate);
    print_row("report, peak resident MB", report_peak);
    Ok(())
}
