//! What tracing costs real frameworks. Their devices are stand-ins, so the host is all that counts.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use npu_trace_tests::torch_npu;
use tempfile::tempdir;

use super::programs::{DEFAULTS, Target, Tool};
use super::released;
use super::samples::{Samples, in_turns, print_row};
use crate::shell::{cache, command, repository};

const STEPS: u64 = 200;
const LAUNCHES: u64 = 2000;
const STARTS: usize = 5;

pub fn measure(tracer: &Path) -> Result<()> {
    torch_start(tracer)?;
    torch(tracer, "1", "with its task queue")?;
    torch(tracer, "0", "on one thread")?;
    hip(tracer)
}

fn torch_start(tracer: &Path) -> Result<()> {
    let target = Target::of(&mut torch_npu("torch_steps.py"))?;
    let mut starts = Samples::default();
    for _ in 0..STARTS {
        let start = Instant::now();
        let tool = Tool::attach(tracer, &target, DEFAULTS)?;
        starts.push(start.elapsed().as_secs_f64() * 1e3);
        tool.stop()?;
    }
    println!("\nAttaching to torch_npu");
    print_row("start to live probes, ms", format_args!("{starts:.0}"));
    Ok(())
}

fn torch(tracer: &Path, queue: &str, title: &str) -> Result<()> {
    let start = |arguments: &[&str]| {
        Target::of(torch_npu("torch_steps.py").args(arguments).env("TASK_QUEUE_ENABLE", queue))
    };
    let mut targets = [start(&[])?, start(&[])?, start(&[])?, start(&["--profile"])?];
    let tool = Tool::attach(tracer, &targets[1], DEFAULTS)?;
    let release = Tool::attach(&released::tracer(), &targets[2], DEFAULTS)?;
    let [untraced, others @ ..] = in_turns(&mut targets, |target| target.call(STEPS, 1))?;
    release.stop()?;
    let recorded = tool.stop()?;
    let calls = recorded.calls() as f64;
    let bytes = fs::metadata(targets[1].recording())?.len();
    let [ours, before, profiler] = others.map(|times| times.by_round(&untraced, |a, b| a - b));

    println!("\nCPU time of one step of a small model under torch_npu, {title}");
    print_row("untraced, us", format_args!("{untraced:.0}"));
    print_row("calls traced", format_args!("{:8.0}", calls / targets[1].calls_made as f64));
    print_row("added by attach -o FILE, us", format_args!("{ours:.0}"));
    print_row(
        "added by the summary's estimate, us",
        format_args!("{:8.0}", recorded.added_us(&targets[1])?),
    );
    print_row(&format!("added by {}, us", released::COMMIT), format_args!("{before:.0}"));
    print_row("added by torch.profiler, us", format_args!("{profiler:.0}"));
    print_row(&format!("attach / {}", released::COMMIT), ours.by_round(&before, |a, b| a / b));
    print_row("attach / torch.profiler", ours.by_round(&profiler, |a, b| a / b));
    print_row("recording, bytes a call", format_args!("{:8.1}", bytes as f64 / calls));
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
    let mut targets = [plain()?, plain()?, plain()?, plain()?, helped()?, helped()?];
    let tools = [
        (1, Tool::attach(tracer, &targets[1], DEFAULTS)?),
        (2, Tool::attach_with(tracer, &targets[2], DEFAULTS, &["--skip", "hsa_signal_store*"])?),
        (3, Tool::attach(&released::tracer(), &targets[3], DEFAULTS)?),
        (5, Tool::attach(tracer, &targets[5], DEFAULTS)?),
    ];
    let [untraced, others @ ..] = in_turns(&mut targets, |target| target.call(LAUNCHES, 1))?;
    for (index, tool) in tools {
        tool.stop()?.check_launches(&targets[index])?;
    }
    let [decoded, call_alone, before, idle, timed] =
        others.map(|times| times.by_round(&untraced, |a, b| a - b));

    println!("\nOne kernel launch on HIP, as its thread sees it");
    print_row("untraced, us", &untraced);
    print_row("added by attach -o FILE, us", &decoded);
    print_row("added with the doorbell skipped, us", &call_alone);
    print_row(&format!("added by {}, us", released::COMMIT), &before);
    print_row("attach / doorbell skipped", decoded.by_round(&call_alone, |a, b| a / b));
    print_row("added by the HSA helper with no tracer, us", &idle);
    print_row("added by the HSA helper and attach, us", &timed);
    Ok(())
}

fn hip_launches() -> Result<Command> {
    let rig = repository().join("target/standins/rocm");
    let mut program = command(rig.join("hip_launches"));
    let libraries = [rig.join("lib"), cache().join("rocm/5.2.3/lib")];
    program.env("LD_LIBRARY_PATH", std::env::join_paths(libraries)?);
    Ok(program)
}
