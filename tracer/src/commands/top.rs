//! `top`.

use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;

use super::args::{self, ApiFilterArgs, Targets};
use super::attach::interruption;
use super::terminal::Terminal;
use super::tracing::Trace;
use super::{json_text, print, say};
use crate::capture::{Options, Session};
use crate::inspect::Scope;
use crate::report::text::screen;
use crate::report::tui::{TopModel, View};

/// Also the longest that a key waits.
const BATCH: Duration = Duration::from_millis(25);

#[derive(Args)]
#[command(
    after_help = "Without -p or --cgroup it shows every process that uses an accelerator. Press ? for the keys."
)]
pub struct Top {
    #[command(flatten)]
    targets: Targets,
    /// The time between updates, from 100ms
    #[arg(short, long, value_name = "TIME", default_value = "1s", value_parser = interval)]
    interval: Duration,
    /// Stop after this long, such as 10s or 5min
    #[arg(short, long, value_name = "TIME", value_parser = args::duration)]
    duration: Option<Duration>,
    /// Sample the hottest functions, so that probes add at most this share of time to a process
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = args::budget)]
    budget: f64,
    #[command(flatten)]
    choice: ApiFilterArgs,
    /// Print the summary so far as a line of JSON at each update; needs no terminal
    #[arg(long)]
    json: bool,
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = args::duration(text).ok().filter(|it| it.as_millis() >= 100);
    interval.ok_or_else(|| "give a time of 100ms or more, such as 500ms or 2s".to_owned())
}

pub fn top(top: &Top) -> Result<ExitCode> {
    let (policy, targets) = (top.choice.policy_without_profilers()?, &top.targets);
    let scope = Scope::new(&targets.pids, &targets.cgroup, targets.all || targets.is_empty())?;
    if !top.json {
        Terminal::check()?;
    }
    let is_interrupted = interruption()?;
    signal_hook::flag::register(libc::SIGQUIT, is_interrupted.clone())?;
    // A tracer that is stopped cannot keep its budget.
    signal_hook::flag::register(libc::SIGTSTP, Default::default())?;
    let options = Options {
        policy,
        ring_bytes: None,
        with_children: true,
        budget: Some(top.budget),
        measures_cost: true,
        ..Options::default()
    };
    let mut session = Session::new(options, &scope)?;
    session.follow(scope, true)?;
    session.stop_even_if_blocked(top.duration, is_interrupted.clone());
    Trace::announce(&session);

    let mut terminal = (!top.json).then(Terminal::open).transpose()?;
    let (mut watch, mut view) = (TopModel::default(), View::new(top.budget));
    let (start, mut due) = (Instant::now(), Duration::ZERO);
    while !(view.wants_to_quit || is_interrupted.load(Ordering::Relaxed) || session.has_ended())
        && top.duration.is_none_or(|duration| start.elapsed() < duration)
    {
        session.pump(BATCH, &mut watch)?;
        let is_due = start.elapsed() >= due && !view.is_paused;
        if is_due {
            due = start.elapsed() + top.interval;
            session.catch_up(&mut watch)?;
            watch.refresh();
        }
        if let Some(terminal) = &mut terminal {
            if terminal.listen(&mut view, &watch) || is_due {
                terminal.draw(&mut view, &watch);
            }
        } else if is_due {
            print(&json_text(&watch.summary)?)?;
        }
    }
    drop(terminal);
    if session.has_ended() {
        say("the traced processes have ended");
    }
    session.finish(&mut watch)?;
    let summary = watch.finish();
    if top.json {
        return print(&json_text(&summary)?);
    }
    // It is no failure that the terminal has been closed.
    Ok(print(&screen::render(&summary, &screen::Style::default())).unwrap_or(ExitCode::SUCCESS))
}
