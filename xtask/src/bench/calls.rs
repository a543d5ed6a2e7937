//! What the probes cost the target.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::programs::{DEFAULTS, EMPTY_PROBES, THROUGH_TRACEFS, Target, Tool};
use super::samples::{in_turns, print_row};
use super::{Subject, released};

/// Enough for the tracer to drain the ring during a round, so that its work is in the figure.
const CALLS: u64 = 50_000;
const ROUND_TRIPS: u64 = 10_000;

pub fn measure(tracer: &Path) -> Result<()> {
    cost(tracer)?;
    idle_probes(tracer)
}

fn cost(tracer: &Path) -> Result<()> {
    let subjects = [
        Subject::push(),
        Subject::endbr64(),
        Subject::unprotected(),
        Subject::libcuda(),
        Subject::cudart(),
    ];
    for subject in subjects {
        let start = || Target::start(&subject);
        let mut targets = [start()?, start()?, start()?, start()?, start()?];
        let empty = Tool::attach(tracer, &targets[1], EMPTY_PROBES)?;
        let recorder = Tool::attach(tracer, &targets[2], DEFAULTS)?;
        let bpftrace = Tool::bpftrace(&targets[3])?;
        let release = Tool::attach(&released::tracer(), &targets[4], DEFAULTS)?;

        let [untraced, traced @ ..] = in_turns(&mut targets, |target| target.call(CALLS, 1))?;
        empty.stop()?;
        bpftrace.stop()?.check_count(&targets[3])?;
        release.stop()?.check_count(&targets[4])?;
        let recorded = recorder.stop()?;
        recorded.check_count(&targets[2])?;

        let [floor, ours, theirs, before] =
            traced.map(|times| times.by_round(&untraced, |a, b| a - b));
        println!("\nOne call of {}, {}", subject.symbol, subject.title);
        print_row("untraced, us", format_args!("{untraced:.3}"));
        print_row("added by empty probes (the floor), us", &floor);
        print_row("added by attach -o FILE, us", &ours);
        print_row(&format!("added by {}, us", released::COMMIT), &before);
        print_row("added by bpftrace's histogram, us", &theirs);
        print_row("attach / floor", ours.by_round(&floor, |a, b| a / b));
        print_row(&format!("attach / {}", released::COMMIT), ours.by_round(&before, |a, b| a / b));
        print_row("bpftrace / attach", theirs.by_round(&ours, |a, b| a / b));
        print_row(
            "added by the summary's estimate, us",
            format_args!("{:8.2}", recorded.added_us(&targets[2])?),
        );
        let summary = recorded.summary()?;
        let microseconds = |value: &Value| value.as_f64().unwrap_or(f64::NAN) / 1e3;
        let reported = microseconds(&summary["apis"][0]["p50_ns"]);
        let stated = microseconds(&summary["meta"]["probe_cost"]["in_latency_ns"]);
        print_row("reported latency (p50), us", format_args!("{reported:8.2}"));
        print_row("the probes' part of it by the summary, us", format_args!("{stated:8.2}"));
        print_row("events lost", format_args!("{:8}", recorded.lost_events()?));
    }
    Ok(())
}

/// Some ways to attach slow down every context switch, even when no probe is hit.
fn idle_probes(tracer: &Path) -> Result<()> {
    let start = || Target::start(&Subject::hundred_operators());
    let mut targets = [start()?, start()?, start()?];
    let by_default = Tool::attach(tracer, &targets[1], DEFAULTS)?;
    let by_tracefs = Tool::attach(tracer, &targets[2], THROUGH_TRACEFS)?;
    let [none, default, tracefs] = in_turns(&mut targets, |target| target.bounce(ROUND_TRIPS))?;
    by_default.stop()?;
    by_tracefs.stop()?;

    println!("\nPipe round trip between two threads");
    print_row("no probes, us", none);
    print_row("200 idle functions probed, us", default);
    print_row("200 idle functions probed through tracefs, us", tracefs);
    Ok(())
}
