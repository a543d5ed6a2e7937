//! `export`, which needs no privilege.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use clap::{Args, ValueEnum};

use super::output_file::{Draft, OutputFile};
use super::progress::Progress;
use super::report::{analyse, open};
use super::{Usage, is_closed_pipe, say};
use crate::base::units;
use crate::report::export as formats;
use crate::report::export::{Begin, Columns, Exporter, Moment, Out, TimeRange, Unwritten};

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
    /// Write here and not to stdout, which is `-`. For kineto, a folder gets one file for each rank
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
    write(export)?.iter().for_each(|remark| say(remark));
    Ok(ExitCode::SUCCESS)
}

/// Gives what the user should be told.
pub fn write(export: &Export) -> Result<Vec<String>> {
    if export.columns.is_some() && export.format != Format::Csv {
        bail!(Usage(anyhow!("--columns is only for csv; add --format csv, or drop it")));
    }
    // The default for a file over the size limit is to kill us.
    signal_hook::flag::register(libc::SIGXFSZ, Default::default())?;
    let writes_to_terminal = export.path().is_none() && io::stdout().is_terminal();
    let progress =
        if writes_to_terminal { Progress::default() } else { Progress::anywhere(&export.files) };
    let recordings = open(&export.files, progress)?;
    let window = TimeRange { from: export.from, to: export.to };
    if window.is_backwards(&recordings.clock) {
        bail!(Usage(anyhow!("--from is not before --to; swap them, or drop one")));
    }
    let drafts = Drafts::default();
    let exporter = Exporter::new(export.destination(&drafts)?, recordings.clock.clone(), window);
    let played = analyse(recordings, exporter);
    let remarks = played.and_then(|(summary, exporter)| {
        if summary.meta.trace.start_ns == 0 && export.path().is_some() {
            bail!("the recording holds nothing: it was cut short at its start; record again");
        }
        if exporter.is_empty() && !window.is_everything() {
            bail!(
                "nothing was recorded in that time; give --from and --to within the {} from {}",
                units::duration(summary.meta.duration_ns),
                summary.meta.trace.start_utc
            );
        }
        let mut remarks = exporter.finish(&summary)?;
        let drafts = drafts.take();
        remarks.extend(export.folder().and_then(|folder| strangers_in(folder, &drafts)));
        drafts.into_iter().try_for_each(|(_, draft)| draft.publish())?;
        Ok(remarks)
    });
    let remarks = remarks
        .map_err(|error| error.downcast().map_or_else(|other| other, |Unwritten(cause)| cause));
    remarks.map_err(|error| match error.downcast_ref::<io::Error>() {
        Some(cause) if !is_closed_pipe(&error) => {
            anyhow!("the export is cut short: {cause}; make room, or write it elsewhere")
        }
        _ => error,
    })
}

/// The files that have been begun, each with its path.
type Drafts = RefCell<Vec<(PathBuf, Draft)>>;

fn begin(drafts: &Drafts, path: &Path, output: OutputFile) -> Result<File> {
    let draft = output.draft()?;
    let file = draft.file.try_clone()?;
    drafts.borrow_mut().push((path.to_owned(), draft));
    Ok(file)
}

impl Export {
    /// Checks the output now, and leaves what it holds until there is something to write.
    fn destination<'a>(&'a self, drafts: &'a Drafts) -> Result<Begin<'a>> {
        if let Some(folder) = self.folder() {
            // Without its last slash, and removed again until there is something to put in it.
            let new =
                (!folder.is_dir()).then(|| OutputFile::open(&folder.iter().collect::<PathBuf>()));
            let new = new.transpose()?;
            return Ok(Box::new(move |context| {
                new.map(OutputFile::into_folder).transpose().map_err(|error| {
                    anyhow!("cannot make {}: {error}; give -o another path", folder.display())
                })?;
                let create = move |name: &str| {
                    let path = folder.join(name);
                    begin(drafts, &path, OutputFile::open(&path)?)
                };
                Ok(Box::new(formats::KinetoFolder::new(Box::new(create), context)))
            }));
        }
        let file = self
            .path()
            .map(|path| OutputFile::open(path).map(|output| (path, output)))
            .transpose()?;
        let create = move || -> Result<Out> {
            let out: Box<dyn Write + Send> = match file {
                Some((path, output)) => Box::new(begin(drafts, path, output)?),
                None => Box::new(io::stdout()),
            };
            Ok(Out::new(out)?)
        };
        Ok(Box::new(move |context| {
            Ok(match self.format {
                Format::Jsonl => Box::new(formats::Jsonl::new(create()?)),
                Format::Csv => Box::new(formats::Csv::new(
                    create()?,
                    self.columns.unwrap_or_default(),
                    context,
                )?),
                Format::Perfetto => Box::new(formats::Perfetto::new(create()?, context)?),
                Format::Kineto => Box::new(formats::KinetoFile::new(create()?, context)),
                Format::Sqlite => Box::new(formats::Sqlite::new(Box::new(create))?),
                Format::Folded => Box::new(formats::Folded::new(create()?)),
            })
        }))
    }

    /// `None` for stdout.
    fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|&path| path != "-")
    }

    fn folder(&self) -> Option<&Path> {
        self.path().filter(|path| {
            let looks_like_one =
                path.extension().is_none() || path.to_string_lossy().ends_with('/');
            self.format == Format::Kineto && (path.is_dir() || (looks_like_one && !path.exists()))
        })
    }
}

/// Holistic Trace Analysis loads every trace in a folder.
fn strangers_in(folder: &Path, written: &[(PathBuf, Draft)]) -> Option<String> {
    let paths = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
    let mut strangers = paths.filter(|path| {
        path.extension().is_some_and(|extension| extension == "json")
            && written.iter().all(|(own, _)| own != path)
    });
    let first = strangers.next()?;
    let others = strangers.count();
    let others = if others == 0 { String::new() } else { format!(" and {others} more") };
    Some(format!(
        "Not of this export: {}{others}. Holistic Trace Analysis would load the whole folder.",
        first.display()
    ))
}
