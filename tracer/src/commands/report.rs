//! Playing recordings, and `report`. Neither needs a privilege.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};

use super::Usage;
use super::args::Report;
use super::progress::Progress;
use super::tracing::summary_text;
use crate::analysis::{Analysis, NoRecords, Sink};
use crate::model::event::{Consumer, Metadata, ProbeEvent};
use crate::model::summary::Summary;
use crate::recording::{self, merge};

/// Plays recordings one after the other, with correlation ids that go on across them.
pub fn play<S: Sink>(files: &[PathBuf], sink: S) -> Result<(Summary, S)> {
    play_watched(files, sink, Progress::on_terminal(files), |_, _| {})
}

/// `watch` sees each fact before the analysis does, and `None` before a recording is closed.
pub fn play_watched<S: Sink>(
    files: &[PathBuf],
    sink: S,
    mut progress: Progress,
    watch: impl FnMut(&mut Analysis<S>, Option<&Metadata>),
) -> Result<(Summary, S)> {
    refuse_repeats(files)?;
    let mut player = Player { analysis: Analysis::new(sink), watch };
    let mut summaries = Vec::new();
    for file in files {
        recording::read_through(file, |input| progress.of(input), &mut player)?;
        (player.watch)(&mut player.analysis, None);
        player.analysis.finish();
        player.analysis.sink.check()?;
        summaries.push(player.analysis.summary());
        player.analysis = player.analysis.for_next_recording();
    }
    Ok((merge::summaries(summaries), player.analysis.sink))
}

fn refuse_repeats(files: &[PathBuf]) -> Result<()> {
    let mut seen = HashSet::new();
    let is_repeat =
        |file: &&PathBuf| file.metadata().is_ok_and(|it| !seen.insert((it.dev(), it.ino())));
    match files.iter().find(is_repeat) {
        Some(file) => bail!(Usage(anyhow!(
            "{} is given twice, and would count twice; name it once",
            file.display()
        ))),
        None => Ok(()),
    }
}

struct Player<S, W> {
    analysis: Analysis<S>,
    watch: W,
}

impl<S: Sink, W: FnMut(&mut Analysis<S>, Option<&Metadata>)> Consumer for Player<S, W> {
    fn metadata(&mut self, metadata: &Metadata) -> Result<()> {
        (self.watch)(&mut self.analysis, Some(metadata));
        self.analysis.metadata(metadata)
    }

    fn event(&mut self, event: &ProbeEvent) -> Result<()> {
        self.analysis.event(event)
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
            globs.iter().any(|it| wildmatch::WildMatch::new(it).matches(&api.row.name))
        });
    }
    Ok(())
}
