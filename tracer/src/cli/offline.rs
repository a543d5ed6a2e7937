//! `report` and `export`, which need no privilege.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::options::{Export, Format, Report};
use super::output_file::OutputFile;
use super::tracing::summary_text;
use super::{Usage, is_closed_pipe, say};
use crate::analysis::{Analysis, NoRecords, Sink};
use crate::output::csv::Csv;
use crate::output::lines::{Lines, Style};
use crate::recording;
use crate::summary::Summary;

/// Plays recordings one after the other, with correlation ids that go on across them.
pub fn play<S: Sink>(files: &[PathBuf], sink: S) -> Result<(Summary, S)> {
    let mut analysis = Analysis::new(sink);
    let mut merged: Option<Summary> = None;
    for file in files {
        recording::read(file, &mut analysis)?;
        analysis.finish();
        analysis.sink.check()?;
        match &mut merged {
            Some(merged) => merged.append(analysis.summary()),
            None => merged = Some(analysis.summary()),
        }
        analysis = analysis.for_next_recording();
    }
    Ok((merged.unwrap_or_default(), analysis.sink))
}

pub fn report(report: &Report) -> Result<ExitCode> {
    let (mut summary, _) = play(&report.files, NoRecords)?;
    for pattern in &report.api {
        let glob = wildmatch::WildMatch::new(pattern);
        if !summary.apis.iter().any(|api| glob.matches(&api.row.name)) {
            return Err(Usage(anyhow!(
                "no API in the recording matches `{pattern}`; --api '*' shows them all"
            ))
            .into());
        }
    }
    if !report.api.is_empty() {
        summary.apis.retain(|api| {
            report.api.iter().any(|it| wildmatch::WildMatch::new(it).matches(&api.row.name))
        });
    }
    if report.memory && !report.display.json {
        return super::print(&crate::output::memory::render(&summary));
    }
    super::print(&summary_text(&summary, &report.display, &report.api)?)
}

pub fn export(export: &Export) -> Result<ExitCode> {
    if export.columns.is_some() && !matches!(export.format, Format::Csv) {
        return Err(
            Usage(anyhow!("--columns is only for csv; add --format csv, or drop it")).into()
        );
    }
    // An old export is not emptied for the sake of a file that cannot be read.
    export.files.iter().try_for_each(|file| recording::check(file))?;
    let out: Box<dyn Write> = match &export.output {
        Some(path) => {
            let output = OutputFile::open(path)?;
            let identity =
                |metadata: io::Result<fs::Metadata>| metadata.ok().map(|it| (it.dev(), it.ino()));
            if export
                .files
                .iter()
                .any(|file| identity(fs::metadata(file)) == identity(output.file.metadata()))
            {
                return Err(Usage(anyhow!(
                    "{} is the recording itself; give -o another path",
                    path.display()
                ))
                .into());
            }
            Box::new(output.begin()?)
        }
        None => Box::new(io::stdout().lock()),
    };
    let out = BufWriter::with_capacity(1 << 16, out);
    let written = match export.format {
        Format::Jsonl => play(&export.files, Lines::new(out, Style::Json))
            .and_then(|(summary, mut lines)| Ok(lines.out.flush().map(|()| summary)?)),
        Format::Csv => play(&export.files, Csv::new(out, export.columns.unwrap_or_default()))
            .and_then(|(summary, mut csv)| Ok(csv.out.flush().map(|()| summary)?)),
    };
    let summary = written.map_err(|error| match error.downcast_ref::<io::Error>() {
        Some(cause) if !is_closed_pipe(&error) => {
            anyhow!("the export is cut short: {cause}; make room, or write it elsewhere")
        }
        _ => error,
    })?;
    summary.coverage.notes.iter().filter(|_| !summary.coverage.complete).for_each(|note| say(note));
    Ok(ExitCode::SUCCESS)
}
