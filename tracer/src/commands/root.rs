//! The commands, as the command line names them.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::args::*;

/// Shows what a running process asks of its accelerator, with no restart and no code put into it.
#[derive(Parser)]
#[command(name = "npu-trace", version, after_help = "Start with: sudo npu-trace attach -p PID")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Say what is probed and why the rest is not, and show the log of the probe programs
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Trace running processes and their descendants until Ctrl-C
    #[command(group(clap::ArgGroup::new("target").args(["pids", "cgroup", "all"]).required(true).multiple(true)))]
    Attach {
        #[command(flatten)]
        targets: Targets,
        #[command(flatten)]
        tracing: TraceArgs,
    },
    /// Start a command and trace it from its first call
    Run(Run),
    /// Watch processes, APIs, memory and kernels live, under a budget
    Top(super::top::Top),
    /// Print the summary of recordings
    Report(Report),
    /// Write the records of recordings for other tools
    Export(super::export::Export),
    /// Watch the host, or only some processes, under a budget, and serve metrics
    Daemon(super::config::Daemon),
    /// Write the manual pages and shell completions into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
    /// Show what changed between two recordings
    Diff(super::diff::Diff),
    /// Say what each thread of a hung job waits in, and which rank differs
    Stuck(super::stuck::Stuck),
    /// List the processes that use an accelerator
    Ps(QueryArgs),
    /// List what can be traced, in general or in a process
    List {
        #[command(flatten)]
        inquiry: QueryArgs,
        #[command(flatten)]
        choice: ApiFilterArgs,
        /// List the AMD hardware counters that `run --counters` knows, and no APIs
        #[arg(long, conflicts_with_all = ["Targets", "ApiFilterArgs"])]
        counters: bool,
    },
    /// Check whether tracing will work here
    Doctor(QueryArgs),
    /// Write out the helper that gives device times on AMD GPUs, and print the variables that load it
    HsaHelper(super::hsa_helper::HsaHelper),
}
