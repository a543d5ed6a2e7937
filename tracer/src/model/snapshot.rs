//! What was seen of a job. `-o` writes this as JSON, and `--merge` reads it.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::frames::Frame;

pub const SCHEMA: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 30;

#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub schema: u32,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    pub notes: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Process {
    pub host: String,
    pub pid: u32,
    /// The nearest ancestor that was looked at too.
    pub parent: Option<u32>,
    #[serde(deserialize_with = "crate::base::secrets::deserialize_command")]
    pub command: String,
    /// Tells apart the jobs that share hosts.
    pub job: Option<String>,
    pub rank: Option<u32>,
    pub rank_variable: Option<String>,
    pub world_size: Option<u32>,
    /// The thread that stands for the process.
    pub tid: u32,
    pub watched_ns: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It never ran.
    #[default]
    Blocked,
    /// By a signal or a debugger.
    Stopped,
    /// It ran, and never left its runtime call.
    Spinning,
    /// It ran, and nothing shows whether it got anywhere.
    Running,
    /// Its stack changed.
    Moving,
    /// It began or ended a runtime call that does work.
    Working,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Thread {
    pub host: String,
    pub pid: u32,
    pub tid: u32,
    pub rank: Option<u32>,
    pub name: String,
    pub state: State,
    pub api: Option<String>,
    /// Without an API, the runtime whose code is on the stack.
    pub runtime_library: Option<String>,
    /// With no API or library either, false means that the stack does not tell.
    pub outside_runtime: bool,
    pub stack: Vec<Frame>,
    /// False if unwinding ended early, so that outer frames are missing.
    pub stack_complete: bool,
    pub python_stack: Vec<Frame>,
}

impl State {
    pub fn name(self) -> &'static str {
        ["blocked", "stopped", "spinning", "running", "moving", "working"][self as usize]
    }

    pub fn has_moved(self) -> bool {
        self >= Self::Moving
    }
}

impl Thread {
    pub fn call(&self) -> Option<&str> {
        self.api.as_deref().or(self.runtime_library.as_deref())
    }

    /// It was in one runtime call for all the time that it was watched.
    pub fn waits(&self) -> bool {
        self.call().is_some() && matches!(self.state, State::Blocked | State::Spinning)
    }
}

impl Snapshot {
    pub fn read(path: &Path) -> Result<Self> {
        let (name, remedy) = (path.display(), "give files that `npu-trace stuck -o` wrote");
        let file =
            File::open(path).map_err(|error| anyhow!("cannot read {name}: {error}; {remedy}"))?;
        let snapshot: Self = serde_json::from_reader(BufReader::new(file.take(MAX_FILE_BYTES)))
            .map_err(|error| anyhow!("{name} is not a snapshot: {error}; {remedy}"))?;
        ensure!(
            snapshot.schema == SCHEMA,
            "{name} has schema {}; merge it with the npu-trace that wrote it",
            snapshot.schema
        );
        Ok(snapshot)
    }

    /// A process that is in both is taken from `other`.
    pub fn merge(&mut self, other: Self) {
        let key = |it: &Process| (it.host.clone(), it.pid, it.rank);
        let newer: rustc_hash::FxHashSet<_> = other.processes.iter().map(key).collect();
        self.processes.retain(|it| !newer.contains(&key(it)));
        self.threads.retain(|it| !newer.contains(&(it.host.clone(), it.pid, it.rank)));
        self.processes.extend(other.processes);
        self.threads.extend(other.threads);
        self.notes.extend(other.notes);
        self.notes.sort_unstable();
        self.notes.dedup();
    }
}

/// What a source other than the probes has seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "of", rename_all = "snake_case")]
pub enum Observation {}
