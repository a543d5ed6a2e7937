//! What `attach` and `run` share: the loop, the recording, the status line and the summary.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use wildmatch::WildMatch;

use super::args::{OutputArgs, TraceArgs};
use super::output_file::{OutputFile, expand_name};
use super::{json_text, say};
use crate::analysis::{Analysis, Sink};
use crate::base::units;
use crate::capture::{Options, Session};
use crate::linux::process::raise_thread_priority;
use crate::model::event::{Consumer, GapKind, Metadata, ProbeEvent};
use crate::model::record::Record;
use crate::model::summary::Summary;
use crate::probes::StackPolicy;
use crate::recording::Writer;
use crate::report::text::lines::Lines;
use crate::report::text::screen;

const BATCH: Duration = Duration::from_millis(20);
const STATUS_EVERY: Duration = Duration::from_millis(250);

static IS_STATUS_SHOWN: AtomicBool = AtomicBool::new(false);

/// What to write before anything else goes to stderr.
pub fn clear_status() -> &'static str {
    if IS_STATUS_SHOWN.swap(false, Ordering::Relaxed) { "\r\x1b[K" } else { "" }
}

/// Says that the probes are live.
pub fn announce(session: &Session) {
    Trace::announce(session);
}

impl TraceArgs {
    pub fn options(&self) -> Result<Options> {
        let mut policy = self.choice.policy()?;
        let globs = self.stacks.iter().flatten();
        globs
            .clone()
            .try_for_each(|glob| policy.selection.clone().set_pattern(glob, true))
            .map_err(super::Usage)?;
        policy.stacks = StackPolicy {
            python: true,
            native: self.stacks.as_ref().map(|_| globs.map(|glob| WildMatch::new(glob)).collect()),
            slower_than_ns: self.slower_than.map(|it| it.as_nanos() as u64),
        };
        Ok(Options {
            policy,
            ring_bytes: self.ring_size,
            with_children: !self.no_children,
            budget: self.budget,
            measures_cost: true,
            ..Options::default()
        })
    }

    /// `pid` is the process that the file is named after.
    pub fn open_output(&self, pid: Option<u32>) -> Result<Option<OutputFile>> {
        let open =
            |pattern| OutputFile::for_recording(&expand_name(pattern, pid).map_err(super::Usage)?);
        self.output.as_deref().map(open).transpose()
    }
}

pub fn summary_text(summary: &Summary, display: &OutputArgs, apis: &[String]) -> Result<String> {
    let style = screen::Style {
        histograms: display.hist,
        apis: apis.iter().map(|it| WildMatch::new(it)).collect(),
    };
    if display.json { json_text(summary) } else { Ok(screen::render(summary, &style)) }
}

/// `--print`, if it is on and anyone still reads it.
struct Printer(Option<Lines<BufWriter<Box<dyn Write>>>>);

impl Sink for Printer {
    fn record(&mut self, record: Record) {
        if let Some(lines) = &mut self.0 {
            lines.record(record);
        }
    }

    fn wants_calls(&self) -> bool {
        self.0.is_some()
    }

    fn wants_work(&self) -> bool {
        self.0.is_some()
    }
}

pub struct Trace {
    analysis: Analysis<Printer>,
    writer: Option<Writer<File>>,
}

impl Consumer for Trace {
    fn metadata(&mut self, metadata: &Metadata) -> Result<()> {
        if let Some(Err(error)) = self.writer.as_mut().map(|writer| writer.metadata(metadata)) {
            self.end_recording(&error)?;
        }
        self.analysis.metadata(metadata)
    }

    fn event(&mut self, event: &ProbeEvent) -> Result<()> {
        if let Some(Err(error)) = self.writer.as_mut().map(|writer| writer.event(event)) {
            self.end_recording(&error)?;
        }
        self.analysis.event(event)
    }
}

impl Trace {
    /// Says that the probes are live.
    pub fn announce(session: &Session) {
        let attacher = session.attacher();
        let (extent, sees_runtime) = (attacher.extent(), attacher.sees_runtime());
        drop(attacher);
        say(&match extent {
            (0, _) if sees_runtime => {
                "tracing; the runtime has no chosen API; see `npu-trace list -p`".to_owned()
            }
            (0, _) => "tracing; no runtime is loaded yet".to_owned(),
            (processes, functions) => {
                let (functions, processes) = (
                    units::counted(functions as u64, "function"),
                    units::counted(processes as u64, "process"),
                );
                format!("tracing {functions} in {processes}")
            }
        });
    }

    /// `print_to` takes the lines of `--print`.
    pub fn begin(
        options: &TraceArgs,
        output: Option<OutputFile>,
        print_to: Box<dyn Write>,
    ) -> Result<Self> {
        raise_thread_priority();
        // The default for a file over the size limit is to kill us.
        signal_hook::flag::register(libc::SIGXFSZ, Default::default())?;
        let lines = options.print.then(|| Lines::new(BufWriter::new(print_to)));
        let mut trace = Self { analysis: Analysis::new(Printer(lines)), writer: None };
        match output.map(|output| Writer::new(output.begin_recording()?)).transpose() {
            Ok(writer) => trace.writer = writer,
            Err(error) => trace.end_recording(&error)?,
        }
        Ok(trace)
    }

    fn end_recording(&mut self, error: &io::Error) -> Result<()> {
        self.writer = None;
        say(&format!(
            "the recording ends here: {error}; make room, or write it elsewhere. Tracing goes on"
        ));
        let sentence = format!("The recording ended early: {error}. This summary is not affected.");
        self.analysis.metadata(&Metadata::gap(GapKind::Remark, 0, sentence))
    }

    /// Traces until `is_over`, the end of the duration, or a reader of `--print` that has gone.
    pub fn run(
        &mut self,
        session: &mut Session,
        options: &TraceArgs,
        shows_status: bool,
        is_over: impl Fn(&Session) -> bool,
    ) -> Result<Summary> {
        let shows_status = shows_status && !options.print && io::stderr().is_terminal();
        let (start, mut status_at) = (Instant::now(), Duration::ZERO);
        while !is_over(session)
            && options.duration.is_none_or(|duration| start.elapsed() < duration)
        {
            session.pump(BATCH, self)?;
            if !self.flush_printed() {
                break;
            }
            if shows_status && start.elapsed() >= status_at {
                status_at = start.elapsed() + STATUS_EVERY;
                self.show_status(start.elapsed());
            }
        }
        session.finish(self)?;
        self.analysis.finish();
        self.flush_printed();
        super::messages::flush();
        let _ = io::stderr().write_all(clear_status().as_bytes());
        let summary = self.analysis.summary();
        for probe in &options.choice.probe {
            if !session.attacher().context.found_symbols.contains(&probe.api.name) {
                say(&format!(
                    "--probe found no {} in a mapped {}; check both with `npu-trace list -p PID --probe`",
                    probe.api.name, probe.library
                ));
            }
        }
        Ok(summary)
    }

    fn flush_printed(&mut self) -> bool {
        let lines = &mut self.analysis.sink.0;
        let is_read =
            lines.as_mut().is_none_or(|lines| lines.check().is_ok() && lines.out.flush().is_ok());
        if !is_read {
            *lines = None;
        }
        is_read
    }

    fn show_status(&self, elapsed: Duration) {
        let lost = Some(self.analysis.lost_events()).filter(|&lost| lost > 0);
        let lost = lost
            .map(|lost| format!(", {} lost", units::counted(lost, "event")))
            .unwrap_or_default();
        let calls = units::counted(self.analysis.calls_seen(), "call");
        let _ = write!(
            io::stderr(),
            "\r\x1b[K{} s, {calls}{lost}; Ctrl-C prints the summary",
            elapsed.as_secs()
        );
        IS_STATUS_SHOWN.store(true, Ordering::Relaxed);
    }
}
