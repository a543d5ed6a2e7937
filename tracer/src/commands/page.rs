//! `report --html`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::args::Report;
use super::output_file::OutputFile;
use super::report::{keep_apis, play};
use super::{json_text, print, say};
use crate::analysis::{Analysis, Sink};
use crate::model::event::Metadata;
use crate::model::record::Record;
use crate::model::summary::MemoryRow;
use crate::report::html::{self, Series};

pub fn write(report: &Report, path: &Path) -> Result<ExitCode> {
    let output = OutputFile::open(path)?;
    let (mut summary, Watched(Analysis { sink: series, .. })) =
        play(&report.files, Watched(Analysis::new(Series::of_apis(&report.api))))?;
    let page = html::render(&summary, &series);
    keep_apis(&mut summary, &report.api)?;
    output.write_whole(page.as_bytes()).map_err(|error| {
        anyhow!("cannot write {}: {error}; make room, or write it elsewhere", path.display())
    })?;
    say(&format!("wrote {}; open it in a browser", path.display()));
    if report.display.json { print(&json_text(&summary)?) } else { Ok(ExitCode::SUCCESS) }
}

struct Watched(Analysis<Series>);

impl Sink for Watched {
    fn record(&mut self, record: Record) {
        self.0.sink.record(record);
    }
    fn memory_changed(
        &mut self,
        pid: u32,
        time_ns: u64,
        pools: &mut dyn Iterator<Item = MemoryRow>,
    ) {
        self.0.sink.memory_changed(pid, time_ns, pools);
    }
    fn metadata(&mut self, metadata: &Metadata) {
        Series::watch(&mut self.0, Some(metadata));
    }
    fn source_ended(&mut self) {
        Series::watch(&mut self.0, None);
    }
}
