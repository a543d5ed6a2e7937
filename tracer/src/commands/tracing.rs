//! Where the stream of `attach` and `run` goes: the recording, `--print` and the summary.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;

use super::args::{OutputArgs, TraceArgs};
use super::options::globs;
use super::output_file::OutputFile;
use super::status::{self, StatusLine};
use super::{json_text, messages, say, signals};
use crate::analysis::{Analysis, Sink};
use crate::capture::Session;
use crate::linux::process::raise_thread_priority;
use crate::model::event::{Consumer, GapKind, Metadata, ProbeEvent};
use crate::model::record::Record;
use crate::model::summary::Summary;
use crate::recording::Writer;
use crate::report::text::lines::Lines;
use crate::report::text::screen;

const BATCH: Duration = Duration::from_millis(20);

pub fn summary_text(summary: &Summary, display: &OutputArgs, apis: &[String]) -> Result<String> {
    let style = screen::Style { histograms: display.hist, apis: globs(apis) };
    if display.json { json_text(summary) } else { Ok(screen::render(summary, &style)) }
}

/// `--print`, if it is on and anyone still reads it.
struct Printer(Option<Lines<BufWriter<Box<dyn Write>>>>);

impl Sink for Printer {
    fn record(&mut self, record: &Record) {
        if let Some(lines) = &mut self.0 {
            lines.record(record);
        }
    }

    fn wants_calls(&self) -> bool {
        self.0.is_some()
    }

    fn wants_memory(&self) -> bool {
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

    #[inline]
    fn event(&mut self, event: &ProbeEvent) -> Result<()> {
        if let Some(Err(error)) = self.writer.as_mut().map(|writer| writer.event(event)) {
            self.end_recording(&error)?;
        }
        self.analysis.event(event)
    }
}

impl Trace {
    /// `print_to` takes the lines of `--print`.
    pub fn begin(
        options: &TraceArgs,
        output: Option<OutputFile>,
        print_to: Box<dyn Write>,
    ) -> Result<Self> {
        raise_thread_priority();
        signals::survive_file_size_limit()?;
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

    /// Traces until the session ends, `is_over` says so, or the reader of `--print` has gone.
    pub fn run(
        &mut self,
        session: &mut Session,
        options: &TraceArgs,
        mut status_line: Option<StatusLine>,
        is_over: impl Fn() -> bool,
    ) -> Result<Summary> {
        session.run(self, BATCH, |_, trace| {
            if !trace.flush_printed() || is_over() {
                return Ok(ControlFlow::Break(()));
            }
            if let Some(line) = status_line.as_mut().filter(|line| line.is_due()) {
                line.show(trace.analysis.calls_seen(), trace.analysis.lost_events());
            }
            Ok(ControlFlow::Continue(()))
        })?;
        self.analysis.finish();
        self.flush_printed();
        messages::flush();
        let _ = io::stderr().write_all(status::eraser().as_bytes());
        let summary = self.analysis.summary();
        for probe in &options.choice.probe {
            if !session.has_found(&probe.api.name) {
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
}
