//! Puts probes into processes and takes them out.

mod budget;
pub mod cost;
pub mod host;
mod link;
mod link_reaper;
mod maps;
mod outbox;
mod policy;
mod probed_file;
mod python;
mod slot_table;
mod tables;
mod traced;
mod tracefs;

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
pub use budget::BudgetController;
pub use budget::sampled_sites::Sample;
pub use link::Linker;
use link_reaper::LinkReaper;
pub use maps::BpfMaps;
pub use outbox::{Inbox, Message, Outbox, mailbox};
pub use policy::{Policy, StackPolicy};
use rustc_hash::{FxHashMap, FxHashSet};
pub use tables::FreedSlots;
use tables::Tables;
use traced::Traced;

use crate::catalog::{Api, Kind, Selection};
use crate::inspect::{AddressSpace, Files};
use crate::linux::process::pidfd;
use crate::linux::procfs::Task;
use crate::linux::wait_readable;
use crate::model::event::{GapKind, ProcessId, ProcessInfo};

/// What all traced processes share.
pub struct Context {
    kernel: Arc<BpfMaps>,
    pub linker: Linker,
    closer: LinkReaper,
    files: Files,
    pub tables: Tables,
    pub outbox: Outbox,
    pub policy: Policy,
    /// The share of wall time that probes may add to a process, where a `BudgetController` runs.
    pub budget: Option<f64>,
    /// Those of `--probe` that some process had.
    pub found_symbols: FxHashSet<Arc<str>>,
}

/// How a process came to be traced.
#[derive(Clone, Copy, Default)]
pub struct AttachReason {
    /// The user named it, so it is reported even if it has no runtime.
    pub is_named: bool,
    /// It was running before the trace began.
    pub is_late: bool,
    /// It is under ptrace, so a probe can stop a thread that has loaded a library.
    pub is_held: bool,
}

pub struct Attacher {
    pub context: Context,
    processes: FxHashMap<u32, Traced>,
    next_id: ProcessId,
    is_closed: bool,
}

impl Attacher {
    pub fn new(kernel: Arc<BpfMaps>, files: Files, policy: Policy, outbox: Outbox) -> Result<Self> {
        let context = Context {
            linker: Linker::new(kernel.clone())?,
            closer: LinkReaper::new(kernel.clone()),
            tables: Tables::new(kernel.clone()),
            kernel,
            files,
            outbox,
            policy,
            budget: None,
            found_symbols: FxHashSet::default(),
        };
        Ok(Self { context, processes: FxHashMap::default(), next_id: 0, is_closed: false })
    }

    /// Starts to follow a process, without looking at it yet.
    pub fn add(&mut self, pid: u32, origin: AttachReason) -> io::Result<()> {
        if !self.is_closed && !self.processes.contains_key(&pid) {
            self.next_id += 1;
            let info = ProcessInfo {
                id: self.next_id,
                pid,
                attached_late: origin.is_late,
                ..Default::default()
            };
            self.processes.insert(pid, Traced::new(info, pidfd(pid)?, origin));
        }
        Ok(())
    }

    /// Brings a process's probes in step with its mappings. That it has ended is no error.
    pub fn try_refresh(&mut self, pid: u32, blind_since: Option<u64>) -> io::Result<()> {
        let Some(traced) = self.processes.get_mut(&pid) else { return Ok(()) };
        // Each further try has another thread to hang on.
        for _ in 0..8 {
            if traced.has_ended() {
                break;
            }
            match traced.refresh(&mut self.context, blind_since) {
                Err(error)
                    if traced.thread.is_live() && error.raw_os_error() != Some(libc::ESRCH) =>
                {
                    return Err(error);
                }
                Err(_) => {}
                Ok(()) => break,
            }
        }
        Ok(())
    }

    pub fn refresh(&mut self, pid: u32, blind_since: Option<u64>) {
        if let Err(error) = self.try_refresh(pid, blind_since) {
            self.context.outbox.gap(
                GapKind::Refused,
                1,
                format!("Pid {pid} could not be looked at: {error}."),
            );
        }
    }

    pub fn refresh_all(&mut self, blind_since: Option<u64>) {
        self.pids().into_iter().for_each(|pid| self.refresh(pid, blind_since));
    }

    /// No notice tells that a process has filled a dispatch table, or that a tool has changed one.
    pub fn refresh_changed_tables(&mut self) {
        let changed = self.processes.iter().filter(|(_, it)| it.readings.are_outdated(it.thread));
        for pid in Vec::from_iter(changed.map(|(&pid, _)| pid)) {
            // While an entry's probe moves to the function behind a pointer, calls go unseen.
            self.refresh(pid, Some(crate::linux::clock::now_ns()));
        }
    }

    pub fn change_selection(
        &mut self,
        change: impl FnOnce(&mut Selection) -> Result<()>,
    ) -> Result<()> {
        change(&mut self.context.policy.selection)?;
        self.refresh_all(None);
        Ok(())
    }

    pub fn exec(&mut self, pid: u32, time_ns: u64) {
        if let Some(traced) = self.processes.get_mut(&pid) {
            traced.begin_new_program(&self.context, time_ns);
        }
    }

    /// Says whether the probes hung on that thread, so that a refresh is due.
    pub fn thread_is_ending(&mut self, pid: u32, tid: u32) -> bool {
        let Some(traced) = self.processes.get_mut(&pid) else { return false };
        if traced.ending_threads.len() > 256 {
            traced.ending_threads.retain(|&tid| Task(pid).path(format!("task/{tid}")).exists());
        }
        traced.ending_threads.insert(tid);
        if tid == pid {
            traced.note_status(&self.context, traced.exit_status());
        }
        traced.thread.0 == tid
    }

    /// For a process whose wait status we collected ourselves.
    pub fn note_status(&mut self, pid: u32, status: i32) {
        if let Some(traced) = self.processes.get_mut(&pid) {
            traced.note_status(&self.context, Some(status));
        }
    }

    /// Takes out the probes that stop its threads.
    pub fn stop_holding(&mut self, pid: u32) {
        self.processes.get_mut(&pid).into_iter().for_each(|traced| traced.origin.is_held = false);
        self.refresh(pid, None);
    }

    pub fn space(&self, pid: u32) -> Option<&AddressSpace> {
        self.processes.get(&pid).map(|traced| &*traced.space)
    }

    pub fn remove(&mut self, pid: u32) {
        if let Some(traced) = self.processes.remove(&pid) {
            traced.end(&mut self.context);
        }
    }

    pub fn ended(&self) -> Vec<u32> {
        let fds: Vec<_> = self.pidfds().collect();
        let states = self.processes.keys().zip(wait_readable(&fds, Default::default()));
        states.filter(|(_, has_ended)| *has_ended).map(|(pid, _)| *pid).collect()
    }

    /// Whether a mapping that was announced has never been seen by a scan, and held a wanted API.
    pub fn missed_runtime(&mut self, pid: u32, start: u64, path: &Path) -> bool {
        let is_seen = |traced: &Traced| {
            traced.space.mappings.iter().any(|it| it.start == start && it.path == path)
        };
        if self.is_closed || self.processes.get(&pid).is_some_and(is_seen) {
            return false;
        }
        let selection = &self.context.policy.selection;
        let file = self.context.files.open_by_name(Task(pid), path);
        let is_wanted = |api: &Api| api.kind != Kind::Report && selection.wants(api);
        file.is_ok_and(|file| file.contents.functions.iter().any(|it| is_wanted(&it.api)))
    }

    pub fn pids(&self) -> Vec<u32> {
        self.processes.keys().copied().collect()
    }

    pub fn pidfds(&self) -> impl Iterator<Item = RawFd> {
        self.processes.values().map(|traced| traced.pidfd.as_raw_fd())
    }

    pub fn follows(&self, pid: u32) -> bool {
        self.processes.contains_key(&pid)
    }

    pub fn has_ended(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(Traced::has_ended)
    }

    pub fn has_probes(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(Traced::has_probes)
    }

    pub fn scanned_ns(&self, pid: u32) -> u64 {
        self.processes.get(&pid).map_or(0, |traced| traced.scanned_ns)
    }

    pub fn sees_runtime(&self) -> bool {
        self.processes.values().any(|traced| !traced.space.vendors().is_empty())
    }

    /// The processes with probes, and their functions in all.
    pub fn extent(&self) -> (usize, usize) {
        let probed = self.processes.values().filter(|traced| traced.has_probes());
        probed.fold((0, 0), |(processes, functions), it| {
            (processes + 1, functions + it.info.probed_functions)
        })
    }

    /// Stops all counting for good.
    pub fn close(&mut self) {
        self.is_closed = true;
        for (_, mut traced) in self.processes.drain() {
            traced.detach(&mut self.context);
        }
    }

    /// Returns once no breakpoint is left.
    pub fn wait_for_links(&self) {
        self.context.closer.wait();
    }
}
