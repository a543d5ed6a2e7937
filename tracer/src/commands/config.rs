//! The daemon's settings. A key of its file is turned into the flag of that name, so the two
//! cannot drift apart.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches};
use toml::de::{DeTable, DeValue};

use super::Usage;
use super::args::{self, ApiFilterArgs, Targets, duration};
use super::root::Cli;
use crate::service::Endpoint;

/// One of these flags overrides all three keys, so that a flag never widens what is traced.
const SCOPE: [&str; 3] = ["pids", "cgroup", "all"];

#[derive(Args)]
pub struct Daemon {
    /// A TOML file whose keys are these flags' names. Flags override it, and SIGHUP reads it again
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where to serve /metrics and /healthz
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9464", value_parser = address)]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub targets: Targets,
    #[command(flatten)]
    pub choice: ApiFilterArgs,
    /// The most time that probes may add to a process's threads, over wall time
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = args::budget)]
    pub budget: f64,
    /// The buffer between the probes and the daemon
    #[arg(long, value_name = "SIZE", default_value = "4M", value_parser = args::ring_size)]
    pub ring_size: usize,
    /// Past this many series, values go to one series with the label overflow
    #[arg(long, value_name = "COUNT", default_value_t = 20000)]
    pub max_series: usize,
    /// How long the counters of an ended process stay, for a last scrape
    #[arg(long, value_name = "TIME", default_value = "2min", value_parser = duration)]
    pub linger: Duration,
    /// Use the names of kernels and operators as labels
    #[arg(long)]
    pub kernel_names: bool,
    /// The kubelet's folder of links, whose names give pods and namespaces
    #[arg(long, value_name = "DIR", default_value = "/var/log/containers")]
    pub container_logs: PathBuf,
    /// Push to this OTLP/HTTP collector, such as http://localhost:4318
    #[arg(long, value_name = "URL")]
    pub otlp_endpoint: Option<Endpoint>,
    /// The time between pushes
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub otlp_interval: Duration,
    /// Write a recording here when an allocation fails, a call is stuck or a process is killed
    #[arg(long, value_name = "DIR")]
    pub incident_dir: Option<PathBuf>,
    /// The oldest recordings are removed to stay under this
    #[arg(long, value_name = "SIZE", default_value = "256M", value_parser = folder_size)]
    pub incident_max_size: u64,
    /// A call that is open for this long is an incident
    #[arg(long, value_name = "TIME", default_value = "5min", value_parser = duration)]
    pub stuck_after: Duration,
}

impl Daemon {
    /// The key that differs, among those that cannot change in a running daemon.
    pub fn needs_restart_after(&self, old: &Self) -> Option<&'static str> {
        let probes = |settings: &Self| {
            let probes = settings.choice.probe.iter();
            Vec::from_iter(probes.map(|probe| (probe.library.clone(), probe.api.name.clone())))
        };
        let changes = [
            ("listen", self.listen != old.listen),
            ("pid", self.targets.pids != old.targets.pids),
            ("cgroup", self.targets.cgroup != old.targets.cgroup),
            ("all", self.targets.all != old.targets.all),
            ("ring-size", self.ring_size != old.ring_size),
            ("returns", self.choice.returns != old.choice.returns),
            ("probe", probes(self) != probes(old)),
        ];
        changes.into_iter().find_map(|(key, has_changed)| has_changed.then_some(key))
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    text.parse().map_err(|_| "give IP:PORT, such as 127.0.0.1:9464 or [::]:9464".to_owned())
}

fn folder_size(text: &str) -> Result<u64, String> {
    let bytes = args::size(text).filter(|&bytes| bytes >= 1024).map(|bytes| bytes as u64);
    bytes.ok_or_else(|| "give a size of at least 1K, such as 256M".to_owned())
}

fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<ArgMatches> {
    let matches = Cli::command().try_get_matches_from(arguments).map_err(|error| {
        let text = error.to_string();
        // The later paragraphs show the usage of flags, which would mislead about a file.
        let paragraph = text.lines().take_while(|line| !line.is_empty()).map(str::trim);
        anyhow!("{}", Vec::from_iter(paragraph).join(" ").trim_start_matches("error: "))
    })?;
    matches.subcommand().map(|(_, own)| own.clone()).ok_or_else(|| anyhow!("no command is given"))
}

/// Reads the command line, and takes what that leaves open from the file as it is now.
pub fn load() -> Result<Daemon> {
    let given = parse(std::env::args_os())?;
    let path = Daemon::from_arg_matches(&given)?.config;
    let more = path.map(|path| flags_in(&path, &given)).transpose().map_err(Usage)?;
    let all = parse(std::env::args_os().chain(more.unwrap_or_default())).map_err(Usage)?;
    Ok(Daemon::from_arg_matches(&all)?)
}

fn flags_in(path: &Path, given: &ArgMatches) -> Result<Vec<OsString>> {
    let name = path.display();
    let text = std::fs::read_to_string(path)
        .map_err(|error| anyhow!("cannot read {name}: {error}; check --config"))?;
    let line = |offset: usize| text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
    let table = DeTable::parse(&text).map_err(|error| {
        let line = line(error.span().unwrap_or_default().start);
        anyhow!(
            "{name}, line {line}: {}; write it as TOML, such as budget = \"1%\"",
            error.message()
        )
    })?;
    let mut entries = Vec::from_iter(table.get_ref());
    entries.sort_by_key(|(key, _)| key.span().start);
    let mut all = Vec::new();
    for (key, value) in entries {
        let flags = flags_for(key.get_ref(), value.get_ref(), given);
        all.extend(
            flags.map_err(|error| anyhow!("{name}, line {}: {error}", line(key.span().start)))?,
        );
    }
    Ok(all)
}

/// The flags that a key stands for. There are none if the command line has that flag, but the value
/// is checked all the same.
fn flags_for(key: &str, value: &DeValue, given: &ArgMatches) -> Result<Vec<OsString>> {
    let command = Daemon::augment_args(clap::Command::new("daemon"));
    let long = key.replace('_', "-");
    let known = || command.get_arguments().filter(|flag| flag.get_id() != "config");
    ensure!(
        !matches!(value, DeValue::Table(_)),
        "the file has no sections; remove `[{key}]`, and write its keys at the top"
    );
    let Some(argument) = known().find(|flag| flag.get_long() == Some(&long)) else {
        let names = known().filter_map(|flag| flag.get_long());
        let nearest = names.min_by_key(|name| strsim::levenshtein(name, &long)).unwrap_or_default();
        bail!("there is no key `{key}`; the nearest is `{nearest}`");
    };
    let values = match value {
        DeValue::Array(values) => Vec::from_iter(values.iter().map(|item| item.get_ref())),
        single => vec![single],
    };
    let is_scope = SCOPE.contains(&argument.get_id().as_str());
    ensure!(
        !(is_scope && values.is_empty()),
        "`{key}` is empty; name something, or remove the key to trace the whole host"
    );
    let mut flags = Vec::new();
    for value in values {
        flags.push(OsString::from(match (value, argument.get_action().takes_values()) {
            (DeValue::Boolean(true), false) => format!("--{long}"),
            (DeValue::Boolean(false), false) => continue,
            (_, false) => bail!("`{key}` is a switch; write true or false"),
            (DeValue::String(text), _) => format!("--{long}={text}"),
            (DeValue::Integer(number), _) => format!("--{long}={number}"),
            (DeValue::Float(number), _) => format!("--{long}={number}"),
            _ => {
                bail!("`{key}` has a value of the wrong type; write it as for --{long}, in quotes")
            }
        }));
    }
    // Parsed by themselves, so that a mistake can be given this key's line.
    let alone = parse(["npu-trace".into(), "daemon".into()].into_iter().chain(flags.clone()))?;
    Daemon::from_arg_matches(&alone)?.choice.policy()?;
    let is_given = |id: &str| given.value_source(id) == Some(ValueSource::CommandLine);
    let is_overridden =
        is_given(argument.get_id().as_str()) || (is_scope && SCOPE.into_iter().any(is_given));
    Ok(if is_overridden { Vec::new() } else { flags })
}
