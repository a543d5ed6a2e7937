//! The stream that a live trace produces and a recording stores: probe events, and metadata.
//!
//! Metadata is stored as JSON, so add fields with defaults and never rename one.

use std::sync::Arc;

use anyhow::Result;
use npu_trace_common::{MAX_BLOBS, MAX_WORDS};
use serde::{Deserialize, Serialize};

use super::frames::Stacks;
use super::gpu_kernel::GpuKernel;
use super::snapshot::Observation;
use crate::base::arch::Arch;
use crate::base::clock::ClockSample;

/// Takes the stream in, from a live trace or from a recording.
///
/// The source pushes each item, and lends it only for the call. Metadata comes before the events
/// that need it: [`Metadata::Meta`] first, a process before its APIs, and an API before its events.
/// The events of one thread are in order, while those of different threads may be a little out of
/// it. Metadata may be repeated, since each chunk of a recording stands alone.
///
/// An error stops the source, which hands it on to its own caller.
pub trait Consumer {
    fn metadata(&mut self, metadata: &Metadata) -> Result<()>;
    fn event(&mut self, event: &ProbeEvent) -> Result<()>;
}

/// An entry or an exit, as the probes saw it.
#[derive(Clone, Default, PartialEq, Debug)]
pub struct ProbeEvent {
    /// Stands for an API in a process, by the latest [`Metadata::Api`].
    pub slot: u32,
    pub tid: u32,
    pub time_ns: u64,
    pub is_exit: bool,
    pub depth: u8,
    pub flags: u8,
    /// The caller's address in an entry, and the time of the entry in an exit.
    pub first: u64,
    pub word_count: u8,
    /// The arguments in an entry; the result and the outputs in an exit.
    pub words: [u64; MAX_WORDS],
    pub blobs: [Option<Arc<[u8]>>; MAX_BLOBS],
    /// The id of a [`Metadata::Stacks`], or zero.
    pub stacks: u32,
}

impl ProbeEvent {
    pub fn words(&self) -> &[u64] {
        &self.words[..self.word_count.into()]
    }

    /// Moves its times onto another clock.
    #[inline]
    pub fn shift(&mut self, by_ns: i64) {
        if by_ns == 0 {
            return;
        }
        self.time_ns = self.time_ns.saturating_add_signed(by_ns);
        if self.is_exit {
            self.first = self.first.saturating_add_signed(by_ns);
        }
    }

    /// Cheaper than a clone, since most words are unused.
    #[inline]
    pub fn copy_from(&mut self, other: &Self) {
        self.slot = other.slot;
        self.tid = other.tid;
        self.time_ns = other.time_ns;
        self.is_exit = other.is_exit;
        self.depth = other.depth;
        self.flags = other.flags;
        self.first = other.first;
        self.stacks = other.stacks;
        self.set_words(other.words(), |word| word);
        if self.blobs.iter().chain(&other.blobs).any(Option::is_some) {
            self.blobs.clone_from(&other.blobs);
        }
    }

    /// Takes as many as there is room for.
    pub fn set_words<T: Copy>(&mut self, words: &[T], decode: impl Fn(T) -> u64) {
        self.word_count = words.len().min(MAX_WORDS) as u8;
        self.words.iter_mut().zip(words).for_each(|(place, word)| *place = decode(*word));
    }
}

/// Tells processes apart within a trace, where a PID may be used again.
pub type ProcessId = u32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "snake_case")]
pub enum Metadata {
    Meta(Meta),
    /// Replaces what was said of this process before.
    Process(Arc<ProcessInfo>),
    Api {
        slot: u32,
        process: ProcessId,
        row: Arc<str>,
    },
    /// The kernel's totals since the slot was defined.
    Totals(Totals),
    /// The symbol that starts exactly at an address.
    Symbol {
        process: ProcessId,
        address: u64,
        name: String,
    },
    /// The file that a calling address lies in.
    Caller {
        process: ProcessId,
        address: u64,
        library: String,
    },
    /// What a dispatch packet means by this address from now on, if that is known.
    GpuKernel {
        process: ProcessId,
        address: u64,
        kernel: Option<Arc<GpuKernel>>,
    },
    Stacks {
        process: ProcessId,
        id: u32,
        stacks: Arc<Stacks>,
    },
    /// Events after this time come from a new program.
    Exec {
        process: ProcessId,
        time_ns: u64,
    },
    Exit {
        process: ProcessId,
    },
    Gap(Gap),
    Window(SampleWindow),
    /// What the probes have cost the process's threads so far.
    Overhead {
        process: ProcessId,
        added_ns: u64,
    },
    /// Something that was read or sampled from outside, and is no API call.
    Observation(Observation),
    /// Comes once a second.
    Clock(ClockSample),
    /// The trace ended in good order.
    End,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    pub host: String,
    pub kernel: String,
    pub arch: Arch,
    pub tracer_version: String,
    pub start_utc: String,
    pub start_ns: u64,
    pub attach: String,
    /// Faster calls are only in the totals.
    #[serde(default)]
    pub slower_than_ns: Option<u64>,
    #[serde(default)]
    pub probe_cost: Option<ProbeCost>,
}

/// The least that the probes add to a call on the traced host, measured on an empty function.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProbeCost {
    pub added_ns: u64,
    /// The part of that which lies between the two timestamps, and so in every latency.
    pub in_latency_ns: u64,
}

impl Meta {
    pub fn utc_of(&self, time_ns: u64) -> Option<String> {
        let since_start = std::time::Duration::from_nanos(time_ns.checked_sub(self.start_ns)?);
        let time = humantime::parse_rfc3339(&self.start_utc).ok()?.checked_add(since_start)?;
        let mut text = String::new();
        // Formatting fails for a year that only a forged recording holds.
        std::fmt::write(&mut text, format_args!("{}", humantime::format_rfc3339_micros(time)))
            .ok()?;
        Some(text)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessInfo {
    pub id: ProcessId,
    pub pid: u32,
    pub container_pid: Option<u32>,
    #[serde(deserialize_with = "crate::base::secrets::deserialize_command")]
    pub command: String,
    pub rank: Option<u32>,
    /// The device that open files or the environment point to.
    pub inferred_device: Option<u32>,
    pub physical_device: Option<u32>,
    pub container: Option<String>,
    pub pod: Option<String>,
    pub slurm_job: Option<String>,
    /// The signal that ended it, where that could be learnt.
    pub killed_by: Option<i32>,
    pub attached_late: bool,
    pub safe_returns: bool,
    pub libraries: Vec<Library>,
    pub vendors: Vec<String>,
    pub probed_functions: usize,
    /// A profiler's records may come later, so work is held back to be joined with them.
    pub may_be_profiled: bool,
    /// Allocations are traced while some frees are not.
    pub misses_frees: bool,
    /// Doorbells are traced, so a launch that rings one is counted there.
    pub reads_dispatches: bool,
    /// HIP is traced, so what it asks of the runtime under it is not counted again.
    pub traces_launcher: bool,
    pub has_helper: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Library {
    pub path: String,
    pub version: Option<String>,
    pub build_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub slot: u32,
    pub calls: u64,
    pub lost_events: u64,
    /// The calls that may have returned without a probe seeing it.
    pub unsure_calls: u64,
    /// Those whose return was of no interest.
    pub counted_calls: u64,
    pub errors: u64,
    pub total_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    /// The buckets that are not empty, in order, with their counts.
    pub buckets: Vec<(u16, u64)>,
}

/// Sampled functions were switched off. Their open calls will not be seen to return.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampleWindow {
    pub process: ProcessId,
    pub end_ns: u64,
    pub calls: Vec<SampledCalls>,
    /// The probes took nearly all of the callers' time, so more may have been missed than it says.
    pub is_saturated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampledCalls {
    pub slot: u32,
    pub seen: u64,
    /// An estimate of the calls between the window before and this one.
    pub missed: u64,
}

/// Something that the trace misses, or that a reader should know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub kind: GapKind,
    pub count: u64,
    pub sentence: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missed_frees: Option<MissedFrees>,
}

/// The probes on a process's frees were off for a while, so a block that was live then may be gone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MissedFrees {
    pub pid: u32,
    pub since_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapKind {
    Blind,
    Refused,
    Evicted,
    DamagedChunk,
    /// Nothing is missing.
    Remark,
}

impl Metadata {
    pub fn gap(kind: GapKind, count: usize, sentence: String) -> Self {
        Self::Gap(Gap { kind, count: count as u64, sentence, missed_frees: None })
    }

    /// The process that it is about, if it names one.
    pub fn process(&self) -> Option<ProcessId> {
        match self {
            Self::Process(info) => Some(info.id),
            Self::Window(window) => Some(window.process),
            Self::Api { process, .. }
            | Self::Symbol { process, .. }
            | Self::Caller { process, .. }
            | Self::GpuKernel { process, .. }
            | Self::Stacks { process, .. }
            | Self::Exec { process, .. }
            | Self::Exit { process }
            | Self::Overhead { process, .. } => Some(*process),
            Self::Meta(_)
            | Self::Totals(_)
            | Self::Gap(_)
            | Self::Observation(_)
            | Self::Clock(_)
            | Self::End => None,
        }
    }

    /// Moves its times onto another clock.
    pub fn shift(&mut self, by_ns: i64) {
        let time_ns = match self {
            Self::Meta(meta) => &mut meta.start_ns,
            Self::Exec { time_ns, .. } => time_ns,
            Self::Window(window) => &mut window.end_ns,
            Self::Clock(sample) => &mut sample.monotonic_ns,
            Self::Gap(Gap { missed_frees: Some(missed), .. }) => &mut missed.since_ns,
            _ => return,
        };
        *time_ns = time_ns.saturating_add_signed(by_ns);
    }
}
