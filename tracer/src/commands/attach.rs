//! `attach`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::args::{Targets, TraceArgs};
use super::signals;
use super::status::{StatusLine, announce};
use super::tracing::{Trace, summary_text};
use crate::capture::Session;

pub fn attach(targets: &Targets, tracing: &TraceArgs) -> Result<ExitCode> {
    let options = tracing.options()?;
    let scope = targets.scope()?;
    let stop = signals::stop_on_interrupt()?;
    let mut session = Session::new(options, &scope)?;
    let output = tracing.open_output(targets.pids.first().copied())?;
    session.follow(scope, true)?;
    session.stop_when(&stop, tracing.duration)?;
    let print_to: Box<dyn Write> =
        if tracing.display.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
    let mut trace = Trace::begin(tracing, output, print_to)?;
    announce(&session);
    let status_line = (!tracing.print && io::stderr().is_terminal()).then(StatusLine::begin);
    let summary = trace.run(&mut session, tracing, status_line, || false)?;
    // Printed while the links are still closing.
    super::print(&summary_text(&summary, &tracing.display, &tracing.choice.api)?)
}
