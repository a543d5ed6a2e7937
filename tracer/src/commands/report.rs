//! Playing recordings, and `report`. Neither needs a privilege.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::BufReader;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail};

use super::Usage;
use super::args::Report;
use super::progress::{Counted, Progress};
use super::tracing::summary_text;
use crate::analysis::{Analysis, NoRecords, Sink};
use crate::linux::process::raise_limits;
use crate::model::summary::Summary;
use crate::recording::merge::Recordings;

pub type Opened = Recordings<Counted<BufReader<File>>>;

/// Analyses recordings together, on one clock.
pub fn play<S: Sink>(files: &[PathBuf], sink: S) -> Result<(Summary, S)> {
    analyse(open(files, Progress::on_terminal(files))?, sink)
}

pub fn open(files: &[PathBuf], progress: Progress) -> Result<Opened> {
    refuse_repeats(files)?;
    // All are open at once, and a large job has more hosts than the usual limit allows open files.
    raise_limits();
    let progress = Rc::new(RefCell::new(progress));
    Recordings::open(files, |input| Counted { input, progress: progress.clone() })
}

pub fn analyse<S: Sink>(recordings: Opened, sink: S) -> Result<(Summary, S)> {
    let mut analysis = Analysis::on_clock(sink, recordings.clock.clone());
    recordings.play(&mut analysis)?;
    Ok((analysis.summary(), analysis.sink))
}

fn refuse_repeats(files: &[PathBuf]) -> Result<()> {
    let mut seen = HashSet::new();
    let is_repeat = |file: &&PathBuf| {
        file.metadata().is_ok_and(|found| !seen.insert((found.dev(), found.ino())))
    };
    match files.iter().find(is_repeat) {
        Some(file) => bail!(Usage(anyhow!(
            "{} is given twice, and would count twice; name it once",
            file.display()
        ))),
        None => Ok(()),
    }
}

pub fn report(report: &Report) -> Result<ExitCode> {
    if let Some(path) = &report.html {
        return super::page::write(report, path);
    }
    let (mut summary, _) = play(&report.files, NoRecords)?;
    keep_apis(&mut summary, &report.api)?;
    if report.memory && !report.display.json {
        return super::print(&crate::report::text::memory::render(&summary));
    }
    super::print(&summary_text(&summary, &report.display, &report.api)?)
}

/// Leaves the APIs that match, if there are globs.
pub fn keep_apis(summary: &mut Summary, globs: &[String]) -> Result<()> {
    for pattern in globs {
        let glob = wildmatch::WildMatch::new(pattern);
        if !summary.apis.iter().any(|api| glob.matches(&api.row.name)) {
            return Err(Usage(anyhow!(
                "no API in the recording matches `{pattern}`; --api '*' shows them all"
            ))
            .into());
        }
    }
    if !globs.is_empty() {
        summary.apis.retain(|api| {
            globs.iter().any(|glob| wildmatch::WildMatch::new(glob).matches(&api.row.name))
        });
    }
    Ok(())
}
