//! `run`.

use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::process::ExitCode;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::args::Run;
use super::say;
use super::tracing::{Trace, summary_text};
use crate::capture::ptrace_supervisor::{self, PtraceSupervisor};
use crate::capture::{Options, Session};
use crate::inspect::Scope;
use crate::linux::anchor::drop_anchor;
use crate::linux::launch::Launch;
use crate::linux::process::{pidfd, signal, wait};
use crate::linux::wait_readable;
use crate::probes::{AttachReason, Attacher};

pub fn run(run: &Run) -> Result<ExitCode> {
    let tracing = &run.tracing;
    let options = Options { holds: !run.no_hold, ..tracing.options()? };
    let helper = run.hsa_helper.then(super::hsa_helper::install).transpose()?;
    let mut environment = helper.unwrap_or_default();
    environment.extend(run.measuring.environment(&options.policy.selection)?);
    drop_anchor()?;
    let launch = Launch::prepare(&run.command, &environment)?;
    let pid = launch.pid;
    let mut session = Session::new(options, &Scope::default())?;
    let output = tracing.open_output(Some(pid))?;
    let waiter = match run.no_hold {
        false => hold(&session, pid, !tracing.no_children)?,
        true => {
            session.follow(Scope { pids: vec![pid], ..Scope::default() }, false)?;
            let attacher = session.attacher.clone();
            std::thread::spawn(move || collect(&attacher, pid))
        }
    };
    session.stop_even_if_blocked(tracing.duration, Arc::default());
    forward_signals(pid)?;
    Trace::announce(&session);
    if let Err(error) = launch.release() {
        say(&format!(
            "error: cannot run {}: {error}; check its name, PATH and permissions",
            run.command[0].display()
        ));
        let _ = waiter.join();
        return Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }));
    }
    let mut trace = Trace::begin(tracing, output, Box::new(io::stderr()))?;
    let summary = trace.run(&mut session, tracing, false, |_| waiter.is_finished())?;
    let _ = io::stderr()
        .write_all(summary_text(&summary, &tracing.display, &tracing.choice.api)?.as_bytes());
    drop(session);
    super::messages::flush();
    let status = waiter
        .join()
        .map_err(|_| anyhow!("the thread that followed the command failed; please report this"))?;
    if libc::WIFSIGNALED(status) {
        die_of(libc::WTERMSIG(status));
        return Ok(ExitCode::from(128 + libc::WTERMSIG(status) as u8));
    }
    Ok(ExitCode::from(libc::WEXITSTATUS(status) as u8))
}

/// Waits for the command. The lock keeps it from being seen as gone before its status is known.
fn collect(attacher: &Mutex<Attacher>, pid: u32) -> i32 {
    if let Ok(command) = pidfd(pid) {
        while !wait_readable(&[command.as_raw_fd()], Duration::from_secs(3600))[0] {}
    }
    let mut attacher = attacher.lock().unwrap();
    let status = wait(pid as i32, 0).map_or(0, |(_, status)| status);
    attacher.note_status(pid, status);
    status
}

/// The thread gives the command's wait status.
fn hold(session: &Session, pid: u32, with_children: bool) -> Result<JoinHandle<i32>> {
    session.attacher().add(pid, AttachReason { is_named: true, is_late: false, is_held: true })?;
    let (mut holder, (tell, outcome)) =
        (PtraceSupervisor::new(session.attacher.clone(), with_children), channel());
    let thread = std::thread::spawn(move || {
        let _ = tell.send(ptrace_supervisor::seize(pid, with_children));
        holder.follow(pid)
    });
    outcome.recv()?.map_err(|error| {
        anyhow!("cannot use ptrace on the command: {error}; allow ptrace, or use --no-hold")
    })?;
    Ok(thread)
}

/// A terminal signals the command by itself. What another process sends us is meant for the command.
fn forward_signals(pid: u32) -> Result<()> {
    let wanted =
        [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2];
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(wanted)?;
    std::thread::spawn(move || {
        for info in signals.forever().filter(|info| info.si_code != libc::SI_KERNEL) {
            // SAFETY: a signal that a process sent has a sender.
            if unsafe { info.si_pid() } as u32 != pid {
                signal(pid, info.si_signo);
            }
        }
    });
    Ok(())
}

/// Whoever waits for us then sees what it would have seen of the command.
fn die_of(signal: i32) {
    // SAFETY: the limit is a valid struct, and the other calls take no pointers.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
