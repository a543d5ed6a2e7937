//! `stuck`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::{ArgGroup, Args};
use serde::Serialize;

use super::args::{QueryArgs, duration};
use super::attach::interruption;
use super::inventory::{Found, look_at};
use super::output_file::OutputFile;
use super::{json_text, print};
use crate::analysis::hangs::verdict::{Verdict, judge};
use crate::capture::sampler::watch;
use crate::inspect::Files;
use crate::model::snapshot::{SCHEMA, Snapshot};
use crate::report::text::stuck::screen;

#[derive(Args)]
#[command(group(ArgGroup::new("source").args(["pids", "cgroup", "all", "merge"]).required(true).multiple(true)))]
pub struct Stuck {
    #[command(flatten)]
    inquiry: QueryArgs,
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

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    verdict: &'a Verdict,
    #[serde(flatten)]
    snapshot: &'a Snapshot,
}

pub fn stuck(options: &Stuck) -> Result<ExitCode> {
    let output = options.output.as_deref().map(OutputFile::open).transpose()?;
    let mut snapshot = Snapshot { schema: SCHEMA, ..Snapshot::default() };
    for file in &options.merge {
        snapshot.merge(Snapshot::read(file)?);
    }
    if options.merge.is_empty() {
        let (scope, mut found) = (options.inquiry.targets.scope()?, Vec::new());
        look_at(&scope, &mut Files::new(&[]), |Found { pid, thread, space }| {
            if scope.pids.contains(&pid) || !space.vendors().is_empty() {
                found.push((pid, thread, space));
            }
        })?;
        snapshot = watch(found, options.duration, &*interruption()?)?;
    }
    let verdict = judge(&snapshot);
    let json = json_text(&Answer { verdict: &verdict, snapshot: &snapshot })?;
    if let Some(output) = output {
        output.write_whole(json.as_bytes()).map_err(|error| {
            anyhow!("the snapshot is cut short: {error}; make room, or write it elsewhere")
        })?;
    }
    print(&if options.inquiry.json { json } else { screen(&snapshot, &verdict) })
}
