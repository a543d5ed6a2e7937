//! `report --html`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};

use super::offline::{keep_apis, play_watched};
use super::options::Report;
use super::output_file::OutputFile;
use super::progress::Progress;
use super::{Usage, json_text, print, say};
use crate::output::html::{self, Series};
use crate::recording;

pub fn write(report: &Report, path: &Path) -> Result<ExitCode> {
    // As in `report --html *.npt`, where the first of them would be taken for the page.
    if path.is_file() && recording::check(path).is_ok() {
        let path = path.display();
        bail!(Usage(anyhow!("{path} is a recording; give --html a path such as report.html")));
    }
    let output = OutputFile::open(path)?;
    let (series, progress) = (Series::of_apis(&report.api), Progress::on_terminal(&report.files));
    let (mut summary, series) = play_watched(&report.files, series, progress, Series::watch)?;
    keep_apis(&mut summary, &report.api)?;
    let page = html::render(&summary, &series);
    output.begin().and_then(|mut file| file.write_all(page.as_bytes())).map_err(|error| {
        anyhow!("cannot write {}: {error}; make room, or write it elsewhere", path.display())
    })?;
    say(&format!("wrote {}; open it in a browser", path.display()));
    if report.display.json { print(&json_text(&summary)?) } else { Ok(ExitCode::SUCCESS) }
}
