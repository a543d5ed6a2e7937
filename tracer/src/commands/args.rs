//! The flags that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::catalog::UserProbe;

#[derive(Args)]
pub struct Targets {
    /// The processes, separated by commas
    #[arg(short, long = "pid", value_name = "PID", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..1 << 31))]
    pub pids: Vec<u32>,
    /// Every process in this cgroup or below it
    #[arg(long, value_name = "PATH")]
    pub cgroup: Vec<PathBuf>,
    /// Every process that uses an accelerator
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct QueryArgs {
    #[command(flatten)]
    pub targets: Targets,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ApiFilterArgs {
    /// Only these APIs; this also turns on those marked hot
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub api: Vec<String>,
    /// These APIs too, in full, though they are off by default
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub also: Vec<String>,
    /// Not these APIs
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub skip: Vec<String>,
    /// Only the APIs of these domains, such as acl or cuda
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub domain: Vec<String>,
    /// Another function as well
    #[arg(long, value_name = "LIB:SYMBOL", value_delimiter = ',')]
    pub probe: Vec<UserProbe>,
    /// How returns are caught
    #[arg(long, value_enum, default_value_t = Returns::Auto)]
    pub returns: Returns,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Returns {
    /// On the last cheap instruction before each return, where its outcome is proven
    Auto,
    /// On the return instructions themselves, which is several times slower on x86-64
    Safe,
}

#[derive(Args)]
pub struct TraceArgs {
    /// Write a recording; %p, %h and %r stand for pid, host and rank
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Stop after this long, such as 10s or 5min
    #[arg(short, long, value_name = "TIME", value_parser = duration)]
    pub duration: Option<Duration>,
    #[command(flatten)]
    pub choice: ApiFilterArgs,
    /// Record native stacks for allocations, and with =GLOB for those calls too
    #[arg(long, value_name = "GLOB", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    pub stacks: Option<Vec<String>>,
    /// Record only calls that take this long, each with its stacks; histograms stay complete
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub slower_than: Option<Duration>,
    /// Leave descendants alone
    #[arg(long)]
    pub no_children: bool,
    /// Print a line for each call as it ends
    #[arg(long)]
    pub print: bool,
    /// The buffer between the probes and the tracer, from 4K to 1G [default: 16M, or 64M where a profiler may run]
    #[arg(long, value_name = "SIZE", value_parser = ring_size)]
    pub ring_size: Option<usize>,
    /// Sample the hottest functions, so that probes add at most this share of time to a process
    #[arg(long, value_name = "PERCENT", value_parser = budget)]
    pub budget: Option<f64>,
    #[command(flatten)]
    pub display: OutputArgs,
}

#[derive(Args)]
pub struct OutputArgs {
    /// Draw the latency histogram of each API
    #[arg(long)]
    pub hist: bool,
    /// Print the summary as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub tracing: TraceArgs,
    /// Do not use ptrace: a debugger can attach, but the first calls into a library may be missed
    #[arg(long)]
    pub no_hold: bool,
    /// On AMD GPUs, load a helper into the command that gives kernels and copies device times
    #[arg(long)]
    pub hsa_helper: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<std::ffi::OsString>,
    #[command(flatten)]
    pub measuring: super::measuring::CounterArgs,
}

#[derive(Args)]
pub struct Report {
    /// Recordings made with -o
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Write one page with charts, which needs no network
    #[arg(long, value_name = "OUT", conflicts_with_all = ["memory", "hist"])]
    pub html: Option<PathBuf>,
    /// List live memory by library and call site
    #[arg(long, conflicts_with_all = ["hist", "api"])]
    pub memory: bool,
    /// Show exactly these APIs
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub api: Vec<String>,
    #[command(flatten)]
    pub display: OutputArgs,
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let parsed = humantime::parse_duration(text).ok().or_else(seconds);
    let sensible = parsed.filter(|time| !time.is_zero() && time.as_secs() < 1 << 32);
    sensible.ok_or_else(|| "give a time above zero, such as 500ms, 10s or 5min".to_owned())
}

pub fn size(text: &str) -> Option<usize> {
    let upper = text.to_uppercase();
    let digits = upper.trim_end_matches(char::is_alphabetic);
    let shift = match upper[digits.len()..].trim_end_matches("IB").trim_end_matches('B') {
        "" => 0,
        "K" => 10,
        "M" => 20,
        "G" => 30,
        _ => return None,
    };
    digits.trim().parse::<usize>().ok()?.checked_mul(1 << shift)
}

pub fn budget(text: &str) -> Result<f64, String> {
    let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let share =
        percent.filter(|percent| (0.01..=100.0).contains(percent)).map(|percent| percent / 100.0);
    share.ok_or_else(|| "give a share from 0.01% to 100% with its sign, such as 1%".to_owned())
}

pub fn ring_size(text: &str) -> Result<usize, String> {
    let bytes = size(text).filter(|bytes| (4 << 10..=1 << 30).contains(bytes));
    bytes.ok_or_else(|| "give a size from 4K to 1G, such as 256K or 64M".to_owned())
}
