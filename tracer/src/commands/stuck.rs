//! `stuck`: says what a job that hangs is waiting for.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::{ArgGroup, Args};

use super::args::{QueryArgs, duration};
use super::inventory::{Found, look_at};
use super::output_file::OutputFile;
use super::signals::stop_on_interrupt;
use super::{json_text, print};
use crate::analysis::{Analysis, NoRecords, hangs};
use crate::capture::sampler::{self, Target};
use crate::inspect::Files;
use crate::model::event::{Consumer, Metadata};
use crate::model::snapshot::{SCHEMA, Snapshot};
use crate::report::text::stuck::screen;

const MAX_FILE_BYTES: u64 = 1 << 30;

#[derive(Args)]
#[command(group(ArgGroup::new("source").args(["pids", "cgroup", "all", "merge"]).required(true).multiple(true)))]
pub struct Stuck {
    #[command(flatten)]
    query: QueryArgs,
    /// How long to watch for progress; make it longer than a step of the job
    #[arg(short, long, value_name = "TIME", value_parser = duration, default_value = "5s")]
    duration: Duration,
    /// Write what was seen, for --merge
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Compare what -o wrote on several hosts
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["pids", "cgroup", "all", "duration"])]
    merge: Vec<PathBuf>,
}

pub fn stuck(options: &Stuck) -> Result<ExitCode> {
    let output = options.output.as_deref().map(OutputFile::open).transpose()?;
    let mut analysis = Analysis::new(NoRecords);
    if options.merge.is_empty() {
        watch_processes(options, &mut analysis)?;
    }
    for path in &options.merge {
        for observation in read_snapshot(path)?.into_observations() {
            analysis.metadata(&Metadata::Observation(observation))?;
        }
    }
    analysis.finish();
    let hang = analysis.summary().hang.unwrap_or_else(hangs::without_observations);
    let json = json_text(&hang)?;
    if let Some(output) = output {
        output.write_whole(json.as_bytes()).map_err(|error| {
            anyhow!("the snapshot is cut short: {error}; make room, or write it elsewhere")
        })?;
    }
    print(&if options.query.json { json } else { screen(&hang) })
}

/// A process that was named is watched even if it has no runtime loaded.
fn watch_processes(options: &Stuck, consumer: &mut impl Consumer) -> Result<()> {
    let scope = options.query.targets.scope()?;
    let mut targets = Vec::new();
    look_at(&scope, &mut Files::new(&[]), |Found { pid, thread, space }| {
        if scope.pids.contains(&pid) || !space.vendors().is_empty() {
            targets.push(Target { pid, live_thread: thread, space });
        }
    })?;
    sampler::watch(targets, options.duration, &stop_on_interrupt()?, consumer)
}

fn read_snapshot(path: &Path) -> Result<Snapshot> {
    const REMEDY: &str = "give files that `npu-trace stuck -o` wrote";
    let name = path.display();
    let file =
        File::open(path).map_err(|error| anyhow!("cannot read {name}: {error}; {REMEDY}"))?;
    let snapshot: Snapshot = serde_json::from_reader(BufReader::new(file.take(MAX_FILE_BYTES)))
        .map_err(|error| anyhow!("{name} is not a snapshot: {error}; {REMEDY}"))?;
    ensure!(
        snapshot.schema == SCHEMA,
        "{name} has schema {}; merge it with the npu-trace that wrote it",
        snapshot.schema
    );
    Ok(snapshot)
}
