//! The commands of the `npu-trace` binary.

mod args;
mod attach;
mod config;
mod daemon;
mod diff;
mod doctor;
pub mod export;
mod hsa_helper;
mod inventory;
mod manual;
mod measuring;
mod messages;
mod options;
mod output_file;
mod page;
mod progress;
mod report;
mod root;
mod run;
mod signals;
mod status;
mod stuck;
mod terminal;
mod top;
mod tracing;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use messages::{Logger, say};
use root::{Cli, Command};

use crate::base::text::terminal_safe_json;

/// The command line is wrong, as opposed to the world.
#[derive(Debug)]
struct Usage(anyhow::Error);

impl std::fmt::Display for Usage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:#}", self.0)
    }
}

impl std::error::Error for Usage {}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    log::set_max_level(if cli.verbose { log::LevelFilter::Debug } else { log::LevelFilter::Warn });
    let _ = log::set_logger(&Logger);
    let outcome = match cli.command {
        Command::Attach { targets, tracing } => attach::attach(&targets, &tracing),
        Command::Run(run) => run::run(&run),
        Command::Report(report) => report::report(&report),
        Command::Top(options) => top::top(&options),
        Command::Export(export) => export::export(&export),
        Command::Daemon(_) => daemon::daemon(),
        Command::Manual { folder } => manual::write(&folder),
        Command::Diff(diff) => diff::diff(&diff),
        Command::Stuck(options) => stuck::stuck(&options),
        Command::Ps(inquiry) => inventory::ps(&inquiry),
        Command::List { inquiry, counters: true, .. } => measuring::list(inquiry.json),
        Command::List { inquiry, choice, .. } => inventory::list(&inquiry, &choice),
        Command::Doctor(inquiry) => doctor::doctor(&inquiry),
        Command::HsaHelper(options) => hsa_helper::hsa_helper(&options),
    };
    messages::flush();
    outcome.unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        say(&format!("error: {error:#}"));
        ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
    })
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn print(text: &str) -> Result<ExitCode> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())?;
    Ok(ExitCode::SUCCESS)
}

fn json_text(value: &impl serde::Serialize) -> Result<String> {
    Ok(terminal_safe_json(serde_json::to_string(value)?) + "\n")
}

/// With the version that all our JSON objects state.
fn print_object(mut object: serde_json::Value) -> Result<ExitCode> {
    object["schema"] = 1.into();
    print(&json_text(&object)?)
}
