//! `run`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::args::Run;
use super::status::announce;
use super::tracing::{Trace, summary_text};
use super::{say, signals};
use crate::capture::{Options, Session, StopHandle};
use crate::inspect::Scope;
use crate::linux::anchor::drop_anchor;
use crate::linux::launch::Launch;

pub fn run(run: &Run) -> Result<ExitCode> {
    let tracing = &run.tracing;
    let options = Options { holds: !run.no_hold, ..tracing.options()? };
    let helper = run.hsa_helper.then(super::hsa_helper::install).transpose()?;
    let mut environment = helper.unwrap_or_default();
    environment.extend(run.measuring.environment(&options.policy.selection)?);
    // These two fork, so they must come before the session starts its threads.
    drop_anchor()?;
    let launch = Launch::prepare(&run.command, &environment)?;
    let pid = launch.pid;
    let mut session = Session::new(options, &Scope::default())?;
    let output = tracing.open_output(Some(pid))?;
    let waiter = session.follow_child(pid)?;
    // No signal stops the session: they go to the command, and the trace ends when that does.
    session.stop_when(&StopHandle::new()?, tracing.duration)?;
    signals::forward_to(pid)?;
    announce(&session);
    if let Err(error) = launch.release() {
        say(&format!(
            "error: cannot run {}: {error}; check its name, PATH and permissions",
            run.command[0].display()
        ));
        let _ = waiter.join();
        return Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }));
    }
    let mut trace = Trace::begin(tracing, output, Box::new(io::stderr()))?;
    let summary = trace.run(&mut session, tracing, None, || waiter.is_finished())?;
    let _ = io::stderr()
        .write_all(summary_text(&summary, &tracing.display, &tracing.choice.api)?.as_bytes());
    drop(session);
    super::messages::flush();
    let status = waiter
        .join()
        .map_err(|_| anyhow!("the thread that followed the command failed; please report this"))?;
    if libc::WIFSIGNALED(status) {
        signals::die_of(libc::WTERMSIG(status));
        return Ok(ExitCode::from(128 + libc::WTERMSIG(status) as u8));
    }
    Ok(ExitCode::from(libc::WEXITSTATUS(status) as u8))
}
