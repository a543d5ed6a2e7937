//! Whether time grows in proportion to a recording, and memory not at all.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::Subject;
use super::programs::{DEFAULTS, Target, Tool};
use crate::shell::{command, cores};

const MILLIONS: [u64; 2] = [1, 10];
const FORMATS: [&str; 6] = ["jsonl", "csv", "perfetto", "kineto", "sqlite", "folded"];

pub fn measure(tracer: &Path) -> Result<()> {
    println!("\nOne million calls and ten million; one run each");
    println!("  {:<26}{:>18}{:>20}", "", "us a call", "peak resident MB");
    let print = |title: &str, [small, large]: [(f64, f64); 2]| {
        println!("  {title:<26}{:9.2}{:9.2}{:11.1}{:9.1}", small.0, large.0, small.1, large.1);
    };
    let [(small, first), (large, second)] =
        [record(tracer, MILLIONS[0])?, record(tracer, MILLIONS[1])?];
    print("attach -o FILE", [first, second]);

    let exports = FORMATS.map(|format| vec!["export", "--format", format, "-o"]);
    for words in [vec!["report", "--json"], vec!["report", "--html"]].into_iter().chain(exports) {
        let title = words.join(" ");
        print(
            title.trim_end_matches(" -o"),
            [read(tracer, &words, &small)?, read(tracer, &words, &large)?],
        );
    }
    Ok(())
}

/// Also gives the microseconds for each call, and the peak memory.
fn record(tracer: &Path, millions: u64) -> Result<(Target, (f64, f64))> {
    let threads = cores() as u64;
    let mut target = Target::start(&Subject::push())?;
    let tool = Tool::attach(tracer, &target, DEFAULTS)?;
    let microseconds = target.call(millions * 1_000_000 / threads, threads)? / threads as f64;
    let traced = tool.stop()?;
    traced.check_count(&target)?;
    Ok((target, (microseconds, traced.peak_megabytes)))
}

/// `words` end in the option that names the output, unless that is the summary.
fn read(tracer: &Path, words: &[&str], target: &Target) -> Result<(f64, f64)> {
    let is_summary = words.contains(&"--json");
    let output = target.recording().with_extension("out");
    let mut reader = command(tracer);
    reader.args(words).args((!is_summary).then_some(&output)).arg(target.recording());
    let start = Instant::now();
    let outcome = Tool::spawn(&mut reader)?.wait()?;
    let microseconds = start.elapsed().as_secs_f64() * 1e6 / target.calls_made as f64;
    if is_summary {
        outcome.check_count(target)?;
    } else {
        fs::remove_file(output)?;
    }
    Ok((microseconds, outcome.peak_megabytes))
}
