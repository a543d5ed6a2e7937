//! The processes of all recordings, among which a PID may occur more than once.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::event::{ProcessId, ProcessInfo};
use crate::model::summary::RecordingId;
use crate::recording::merge::Source;
use crate::report::names::short_command;

/// Above any real PID.
const FIRST_SPARE_PID: u32 = 10_000_000;

pub struct Process {
    /// Its place among those of all recordings.
    pub number: usize,
    pub origin: RecordingId,
    pub is_merged: bool,
    pub info: Arc<ProcessInfo>,
    /// The PID, unless another process of the export has that. Viewers know a process by it alone.
    pub unique_pid: u32,
    /// Such as `rank 3 node12 pid 3065 train.py`.
    pub label: Arc<str>,
    /// One of its records lies in the window.
    pub is_shown: bool,
}

#[derive(Default)]
pub struct Processes {
    all: Vec<Process>,
    taken_pids: FxHashSet<u32>,
    /// By recording, and by what that calls the process.
    by_id: FxHashMap<(usize, ProcessId), usize>,
    by_pid: FxHashMap<(usize, u32), usize>,
}

impl Processes {
    pub fn describe(&mut self, info: &Arc<ProcessInfo>, source: &Source) {
        let Source { origin, is_merged, .. } = source;
        let rank = info.rank.map(|rank| format!("rank {rank} ")).unwrap_or_default();
        let label =
            format!("{rank}{} pid {} {}", origin.host, info.pid, short_command(&info.command));
        let number = *self.by_id.entry((origin.recording, info.id)).or_insert(self.all.len());
        if let Some(known) = self.all.get_mut(number) {
            known.info = info.clone();
            known.label = label.into();
            return;
        }
        self.by_pid.insert((origin.recording, info.pid), number);
        let is_free = info.pid < FIRST_SPARE_PID && self.taken_pids.insert(info.pid);
        self.all.push(Process {
            number,
            origin: origin.clone(),
            is_merged: *is_merged,
            info: info.clone(),
            unique_pid: if is_free { info.pid } else { FIRST_SPARE_PID + number as u32 },
            label: label.into(),
            is_shown: false,
        });
    }

    /// The number of the latest process that had this PID.
    pub fn with_pid(&self, source: &Source, pid: u32) -> Option<usize> {
        self.by_pid.get(&(source.origin.recording, pid)).copied()
    }

    pub fn show(&mut self, number: usize) -> &Process {
        self.all[number].is_shown = true;
        &self.all[number]
    }

    pub fn all(&self) -> &[Process] {
        &self.all
    }
}
