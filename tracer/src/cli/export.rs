//! `export`, which needs no privilege.

use std::fs;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use clap::{Args, ValueEnum};

use super::offline::play_watched;
use super::output_file::OutputFile;
use super::progress::Progress;
use super::{Usage, is_closed_pipe, say};
use crate::merge::CommonClock;
use crate::output::csv::Columns;
use crate::output::export::{self as formats, Begin, Exporter, Moment, Out, Window};
use crate::output::units;
use crate::recording;

#[derive(Args)]
pub struct Export {
    /// Recordings made with -o; several are merged onto one clock
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to write
    #[arg(long, value_enum)]
    format: Format,
    /// Which table a csv export holds [default: general]
    #[arg(long, value_enum)]
    columns: Option<Columns>,
    /// Leave out what ended before: a time since the start, such as 90s, or a UTC date and time
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,
    /// Leave out what began at this time or later
    #[arg(long, value_name = "TIME")]
    to: Option<Moment>,
    /// Write here and not to stdout. For kineto, a folder gets one file for each rank
    #[arg(short, long, value_name = "OUT")]
    #[arg(required_if_eq_any([("format", "perfetto"), ("format", "sqlite")]))]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// One JSON object on each line
    Jsonl,
    /// A table for spreadsheets; see --columns
    Csv,
    /// A timeline for ui.perfetto.dev
    Perfetto,
    /// A timeline as PyTorch's profiler writes it, for Holistic Trace Analysis
    Kineto,
    /// A database
    Sqlite,
    /// Host time by stack, for flame graphs
    Folded,
}

pub fn export(export: &Export) -> Result<ExitCode> {
    if export.columns.is_some() && export.format != Format::Csv {
        bail!(Usage(anyhow!("--columns is only for csv; add --format csv, or drop it")));
    }
    export.files.iter().try_for_each(|file| recording::check(file))?;
    let starts: Vec<_> = export.files.iter().filter_map(|file| recording::meta(file)).collect();
    let (clock, window) = (CommonClock::of(&starts), Window { from: export.from, to: export.to });
    if window.is_backwards(&clock) {
        bail!(Usage(anyhow!("--from is not before --to; swap them, or drop one")));
    }
    let progress = match export.output.is_none() && io::stdout().is_terminal() {
        true => Progress::default(),
        false => Progress::anywhere(&export.files),
    };
    let exporter = Exporter::new(export.destination()?, clock, window, export.files.len() > 1);
    let played = play_watched(&export.files, exporter, progress, Exporter::watch);
    let remarks = played.and_then(|(summary, exporter)| {
        if exporter.is_empty() && !window.is_everything() {
            bail!(
                "nothing was recorded in that time; give --from and --to within the {} from {}",
                units::duration(summary.meta.duration_ns),
                summary.meta.trace.start_utc
            );
        }
        exporter.finish(&summary)
    });
    let remarks = remarks.map_err(|error| match error.downcast_ref::<io::Error>() {
        Some(cause) if !is_closed_pipe(&error) => {
            anyhow!("the export is cut short: {cause}; make room, or write it elsewhere")
        }
        _ => error,
    })?;
    remarks.iter().for_each(|remark| say(remark));
    Ok(ExitCode::SUCCESS)
}

impl Export {
    /// Checks the output now, and leaves what it holds until there is something to write.
    fn destination(&self) -> Result<Begin<'_>> {
        if let Some(folder) = self.output.as_deref().filter(|path| self.is_folder(path)) {
            return Ok(Box::new(move |context| {
                make_folder(folder)?;
                let create = move |name: &str| Ok(self.open(&folder.join(name))?.begin()?);
                Ok(Box::new(formats::KinetoFolder::new(Box::new(create), context)))
            }));
        }
        let file = self.output.as_deref().map(|path| self.open(path)).transpose()?;
        let open = move || -> Result<Out> {
            let out: Box<dyn Write> = match file {
                Some(file) => Box::new(file.begin()?),
                None => Box::new(io::stdout().lock()),
            };
            Ok(BufWriter::with_capacity(1 << 16, out))
        };
        Ok(Box::new(move |context| {
            Ok(match self.format {
                Format::Jsonl => Box::new(formats::Jsonl(open()?)),
                Format::Csv => {
                    Box::new(formats::csv(open()?, self.columns.unwrap_or_default(), context))
                }
                Format::Perfetto => Box::new(formats::Perfetto::new(open()?, context)?),
                Format::Kineto => Box::new(formats::KinetoFile::new(open()?, context)),
                Format::Sqlite => Box::new(formats::Sqlite::new(Box::new(open))?),
                Format::Folded => Box::new(formats::Folded::new(open()?)),
            })
        }))
    }

    fn is_folder(&self, path: &Path) -> bool {
        let looks_like_one = path.extension().is_none() || path.to_string_lossy().ends_with('/');
        self.format == Format::Kineto && (path.is_dir() || (looks_like_one && !path.exists()))
    }

    fn open(&self, path: &Path) -> Result<OutputFile> {
        let output = OutputFile::open(path)?;
        let identity = |found: io::Result<fs::Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
        let ours = identity(output.file.metadata());
        if self.files.iter().any(|file| identity(fs::metadata(file)) == ours) {
            let path = path.display();
            bail!(Usage(anyhow!("{path} is the recording itself; give -o another path")));
        }
        Ok(output)
    }
}

fn make_folder(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let made = OutputFile::open(path)?.into_folder();
    made.map_err(|error| anyhow!("cannot make {}: {error}; give -o another path", path.display()))
}
