//! `attach`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use super::args::{Targets, TraceArgs};
use super::tracing::{Trace, summary_text};
use crate::capture::Session;

/// Becomes true on Ctrl-C, `kill` or a closed terminal.
pub fn interruption() -> Result<Arc<AtomicBool>> {
    let flag = Arc::<AtomicBool>::default();
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // Under nohup, a hangup is to be ignored.
        if signal != libc::SIGHUP || !crate::linux::process::ignores(signal) {
            signal_hook::flag::register(signal, flag.clone())?;
        }
    }
    Ok(flag)
}

pub fn attach(targets: &Targets, tracing: &TraceArgs) -> Result<ExitCode> {
    let (options, scope) = (tracing.options()?, targets.scope()?);
    let is_interrupted = interruption()?;
    let mut session = Session::new(options, &scope)?;
    let output = tracing.open_output(targets.pids.first().copied())?;
    session.follow(scope, true)?;
    session.stop_even_if_blocked(tracing.duration, is_interrupted.clone());
    let print_to: Box<dyn Write> =
        if tracing.display.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
    let mut trace = Trace::begin(tracing, output, print_to)?;
    Trace::announce(&session);
    let is_over = |session: &Session| is_interrupted.load(Ordering::Relaxed) || session.has_ended();
    let summary = trace.run(&mut session, tracing, true, is_over)?;
    // Printed while the links are still closing.
    super::print(&summary_text(&summary, &tracing.display, &tracing.choice.api)?)
}
