//! The manual pages and shell completions, made from the command line's own description.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::root::Cli;

pub fn write(folder: &Path) -> Result<ExitCode> {
    clap_mangen::generate_to(Cli::command(), folder)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut Cli::command(), "npu-trace", folder)?;
    }
    Ok(ExitCode::SUCCESS)
}
