//! `diff`: what changed between two recordings.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::report::play;
use super::{Usage, print, print_object};
use crate::analysis::NoRecords;
use crate::report::diff::{Pair, Side, compare};
use crate::report::text;

#[derive(Args)]
pub struct Diff {
    /// The recording from before
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The recording from after
    #[arg(value_name = "B")]
    after: PathBuf,
    /// Divide counts and totals by the calls of this API, such as one that is called once a step
    #[arg(long, value_name = "API")]
    per: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn diff(args: &Diff) -> Result<ExitCode> {
    let sides = Pair { before: read(&args.before)?, after: read(&args.after)? };
    let comparison =
        compare(sides.as_ref(), args.per.as_deref()).map_err(|error| Usage(error.into()))?;
    if args.json {
        print_object(serde_json::to_value(&comparison)?)
    } else {
        print(&text::diff::render(&comparison))
    }
}

fn read(path: &PathBuf) -> Result<Side> {
    let (summary, _) = play(std::slice::from_ref(path), NoRecords)?;
    Ok(Side::new(path.display().to_string(), summary))
}
