//! What is seen of a job from outside, without probes, and what that says about a hang.
//!
//! The JSON of [`Hang`] is what `stuck --json` and `stuck -o` write. Released files must still be
//! read, so add fields with defaults and never rename one.

use serde::{Deserialize, Serialize};

use super::frames::Frame;

pub const SCHEMA: u32 = 1;

/// What a source other than the probes has seen.
///
/// Each names its own host and process, because one file of `stuck` may hold several hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "of", rename_all = "snake_case")]
pub enum Observation {
    /// A process was watched. This replaces an earlier watch of it, with all of its threads.
    Process(Box<Process>),
    /// What one thread did during that watch. It comes after its process.
    Thread(Box<Thread>),
    /// Something that the source could not see.
    Note { sentence: String },
}

/// What was seen of a job, and the conclusion from it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hang {
    #[serde(flatten)]
    pub verdict: Verdict,
    #[serde(flatten)]
    pub snapshot: Snapshot,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Verdict {
    #[serde(rename = "verdict")]
    pub text: String,
    /// `None` where the evidence does not decide.
    pub stuck: Option<bool>,
    pub suspects: Vec<Suspect>,
    pub missing_ranks: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Suspect {
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
}

/// The latest observation of each process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub schema: u32,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    pub notes: Vec<String>,
}

impl Snapshot {
    /// The observations from which an analysis would make this snapshot again.
    pub fn into_observations(self) -> impl Iterator<Item = Observation> {
        let processes = self.processes.into_iter().map(Box::new).map(Observation::Process);
        let threads = self.threads.into_iter().map(Box::new).map(Observation::Thread);
        let notes = self.notes.into_iter().map(|sentence| Observation::Note { sentence });
        processes.chain(threads).chain(notes)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// The environment variable that gave the rank.
    pub rank_variable: Option<String>,
    pub world_size: Option<u32>,
    /// The thread that stands for the process.
    pub tid: u32,
    pub watched_ns: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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

impl Thread {
    /// The API that it is in, or else the runtime's library.
    pub fn call(&self) -> Option<&str> {
        self.api.as_deref().or(self.runtime_library.as_deref())
    }

    /// It was in one runtime call for all the time that it was watched.
    pub fn waits(&self) -> bool {
        self.call().is_some() && matches!(self.state, State::Blocked | State::Spinning)
    }
}

/// What a thread did while it was watched.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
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

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Blocked => "blocked",
            Self::Stopped => "stopped",
            Self::Spinning => "spinning",
            Self::Running => "running",
            Self::Moving => "moving",
            Self::Working => "working",
        }
    }

    /// It is known to have got somewhere.
    pub fn has_moved(self) -> bool {
        matches!(self, Self::Moving | Self::Working)
    }

    /// It is known to have got nowhere.
    pub fn is_still(self) -> bool {
        matches!(self, Self::Blocked | Self::Stopped | Self::Spinning)
    }
}
