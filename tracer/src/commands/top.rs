//! `top`.

use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;

use super::args::{self, ApiFilterArgs, Targets};
use super::status::announce;
use super::terminal::Terminal;
use super::{json_text, print, say, signals};
use crate::capture::{Ending, Options, Session};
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
    let interval = args::duration(text).ok().filter(|time| time.as_millis() >= 100);
    interval.ok_or_else(|| "give a time of 100ms or more, such as 500ms or 2s".to_owned())
}

pub fn top(top: &Top) -> Result<ExitCode> {
    let policy = top.choice.policy_without_profilers()?;
    let scope = top.targets.scope_or_all()?;
    if !top.json {
        Terminal::check()?;
    }
    let stop = signals::stop_on_interrupt_or_quit()?;
    let options = Options {
        policy,
        with_children: true,
        budget: Some(top.budget),
        measures_cost: true,
        ..Options::default()
    };
    let mut session = Session::new(options, &scope)?;
    session.follow(scope, true)?;
    session.stop_when(&stop, top.duration)?;
    announce(&session);

    let mut terminal = (!top.json).then(Terminal::open).transpose()?;
    let mut model = TopModel::default();
    let mut view = View::new(top.budget);
    let mut due = Instant::now();
    let ending = session.run(&mut model, BATCH, |session, model| {
        let is_due = Instant::now() >= due && !view.is_paused;
        if is_due {
            due = Instant::now() + top.interval;
            session.catch_up(model)?;
            model.refresh();
        }
        if let Some(terminal) = &mut terminal {
            if terminal.listen(&mut view, model) || is_due {
                terminal.draw(&mut view, model);
            }
        } else if is_due {
            print(&json_text(&model.summary)?)?;
        }
        Ok(if view.wants_to_quit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    drop(terminal);
    if ending == Ending::ProcessesEnded {
        say("the traced processes have ended");
    }
    let summary = model.finish();
    if top.json {
        return print(&json_text(&summary)?);
    }
    // It is no failure that the terminal has been closed.
    Ok(print(&screen::render(&summary, &screen::Style::default())).unwrap_or(ExitCode::SUCCESS))
}
