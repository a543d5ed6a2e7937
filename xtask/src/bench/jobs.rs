//! What tracing costs real frameworks. Their devices are stand-ins, so the host is all that counts.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use npu_trace_tests::torch_npu;
use tempfile::tempdir;

use super::programs::{DEFAULTS, Target, Tool};
use super::samples::{Samples, in_turns, print_row};
use crate::shell::{cache, command, repository};

const STEPS: u64 = 200;
const LAUNCHES: u64 = 2000;
const STARTS: usize = 5;

pub fn measure(tracer: &Path) -> Result<()> {
    torch(tracer)?;
    hip(tracer)
}

fn torch(tracer: &Path) -> Result<()> {
    let start = || Target::of(&mut torch_npu("torch_steps.py"));
    let mut targets = [start()?, start()?];
    let mut starts = Samples::default();
    for _ in 0..STARTS {
        let start = Instant::now();
        let tool = Tool::attach(tracer, &targets[1], DEFAULTS)?;
        starts.push(start.elapsed().as_secs_f64() * 1e3);
        tool.stop()?;
        fs::remove_file(targets[1].recording())?;
    }
    let tool = Tool::attach(tracer, &targets[1], DEFAULTS)?;
    let [untraced, traced] = in_turns(&mut targets, |target| target.call(STEPS, 1))?;
    let recorded = tool.stop()?;
    let (calls, bytes) = (recorded.calls() as f64, fs::metadata(targets[1].recording())?.len());

    println!("\nOne step of a small model under torch_npu");
    print_row("untraced, us", format_args!("{untraced:.0}"));
    print_row("calls", format_args!("{:8.0}", calls / targets[1].calls_made as f64));
    print_row(
        "slowdown under attach -o FILE, %",
        format_args!("{:.0}", slowdown(&traced, &untraced)),
    );
    print_row("recording, bytes a call", format_args!("{:8.1}", bytes as f64 / calls));
    print_row("start to live probes, ms", format_args!("{starts:.0}"));
    print_row("events lost", format_args!("{:8}", recorded.lost_events()?));
    Ok(())
}

fn hip(tracer: &Path) -> Result<()> {
    let folder = tempdir()?;
    let mut write_helper = command(tracer);
    write_helper.args(["hsa-helper", "--json", "-o"]).arg(folder.path().join("helper.so"));
    let written = Tool::spawn(&mut write_helper)?.wait()?;
    let variables = written.summary()?["environment"].as_object().context("no variables")?;
    let plain = || Target::of(&mut hip_launches()?);
    let helped = || {
        let pairs = variables.iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
        Target::of(hip_launches()?.envs(pairs))
    };
    let mut targets = [plain()?, plain()?, helped()?, helped()?];
    let without_helper = Tool::attach(tracer, &targets[1], DEFAULTS)?;
    let with_helper = Tool::attach(tracer, &targets[3], DEFAULTS)?;
    let [untraced, traced, idle, timed] = in_turns(&mut targets, |it| it.call(LAUNCHES, 1))?;
    without_helper.stop()?.check_launches(&targets[1])?;
    with_helper.stop()?.check_launches(&targets[3])?;

    println!("\nOne kernel launch on HIP, as its thread sees it");
    print_row("untraced, us", &untraced);
    print_row("added by attach -o FILE, us", traced.by_round(&untraced, |a, b| a - b));
    print_row("slowdown, %", format_args!("{:.0}", slowdown(&traced, &untraced)));
    print_row("added by the HSA helper with no tracer, us", idle.by_round(&untraced, |a, b| a - b));
    print_row("added by the HSA helper under attach, us", timed.by_round(&traced, |a, b| a - b));
    Ok(())
}

fn hip_launches() -> Result<Command> {
    let rig = repository().join("target/standins/rocm");
    let mut program = command(rig.join("hip_launches"));
    let libraries = [rig.join("lib"), cache().join("rocm/5.2.3/lib")];
    program.env("LD_LIBRARY_PATH", std::env::join_paths(libraries)?);
    Ok(program)
}

fn slowdown(traced: &Samples, untraced: &Samples) -> Samples {
    traced.by_round(untraced, |a, b| 100.0 * (a / b - 1.0))
}
