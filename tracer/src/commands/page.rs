//! `report --html`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::args::Report;
use super::output_file::OutputFile;
use super::progress::Progress;
use super::report::{analyse, keep_apis, open};
use super::{json_text, print, say};
use crate::report::html::{self, Series};

pub fn write(report: &Report, path: &Path) -> Result<ExitCode> {
    let output = OutputFile::open(path)?;
    let recordings = open(&report.files, Progress::on_terminal(&report.files))?;
    let series = Series::new(&report.api, &recordings.clock);
    let (mut summary, series) = analyse(recordings, series)?;
    let page = html::render(&summary, &series);
    keep_apis(&mut summary, &report.api)?;
    output.write_whole(page.as_bytes()).map_err(|error| {
        anyhow!("cannot write {}: {error}; make room, or write it elsewhere", path.display())
    })?;
    say(&format!("wrote {}; open it in a browser", path.display()));
    if report.display.json { print(&json_text(&summary)?) } else { Ok(ExitCode::SUCCESS) }
}
