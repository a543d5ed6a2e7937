//! Follows processes that run freely. A new process or library is blind until it has been probed.

use std::collections::BTreeMap;
use std::io::PipeReader;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::changes::{Change, Changes, What};
use crate::base::problem::Problem;
use crate::inspect::Scope;
use crate::linux::clock::now_ns;
use crate::linux::process::share_memory;
use crate::linux::procfs::{Task, descendants};
use crate::linux::wait_readable;
use crate::model::event::GapKind;
use crate::probes::{AttachReason, Attacher};

const PATIENCE: Duration = Duration::from_millis(100);
/// With notices, every change wakes the thread, so it need hardly look by itself.
const PATIENCE_WITH_NOTICES: Duration = Duration::from_secs(1);
/// Nothing tells of a process that is moved into a cgroup.
const MEMBERSHIP_NS: u64 = 1_000_000_000;

/// What has happened to a process since it was last looked at.
#[derive(Default)]
struct Pending {
    since_ns: u64,
    /// It was forked from a process with probes, and still runs that program.
    forked_from: Option<u32>,
    mapped: Vec<(u64, PathBuf)>,
}

pub struct Follower {
    attacher: Arc<Attacher>,
    scope: Scope,
    with_children: bool,
    /// Without these notices, everything is looked at again and again.
    changes: Option<Changes>,
    /// The named processes and their descendants.
    family: FxHashSet<u32>,
    /// Those of the family that have ended. They stay for a step, for their children's notices.
    departed: FxHashSet<u32>,
    members: FxHashSet<u32>,
    surveyed_ns: u64,
}

impl Follower {
    /// Returns with all present processes probed.
    pub fn start(
        attacher: Arc<Attacher>,
        scope: Scope,
        with_children: bool,
        is_late: bool,
    ) -> Result<Self> {
        let changes = Changes::open().ok();
        for &pid in &scope.pids {
            let attached = attacher
                .add(pid, AttachReason { is_named: true, is_late, is_held: false })
                .and_then(|()| attacher.try_refresh(pid, None));
            attached.map_err(|error| {
                let cause = format!("cannot look at process {pid}: {error}");
                Problem::new(cause, "check that it still runs, and use sudo")
            })?;
        }
        let family = scope.pids.iter().copied().collect();
        let mut follower = Self {
            attacher,
            scope,
            with_children,
            changes,
            family,
            departed: FxHashSet::default(),
            members: FxHashSet::default(),
            surveyed_ns: 0,
        };
        follower.survey(None);
        Ok(follower)
    }

    /// Returns when `stop` is readable, or when no process is left and none can come.
    pub fn run(mut self, stop: &PipeReader) {
        loop {
            // One more step follows, for what happened just before.
            let is_stopped = wait_readable(&[stop.as_raw_fd()], Duration::ZERO)[0];
            // Looked at first: whatever these did before they ended is then among the notices.
            let was_empty = self.attacher.pids().is_empty();
            let mut ended = self.attacher.ended();
            self.step();
            if is_stopped {
                return;
            }
            if !ended.is_empty() {
                // Its id may have gone to a new descendant in that step.
                ended.retain(|&pid| self.attacher.has_ended(pid));
                ended.into_iter().for_each(|pid| self.attacher.remove(pid));
                continue;
            }
            if was_empty && self.attacher.pids().is_empty() && !self.scope.is_open() {
                return;
            }
            let notices = self.changes.iter().flat_map(Changes::fds);
            let fds: Vec<_> = self
                .attacher
                .pidfds()
                .into_iter()
                .chain(notices)
                .chain([stop.as_raw_fd()])
                .collect();
            let is_told_all = self.changes.is_some() && self.scope.cgroups.is_empty();
            wait_readable(&fds, if is_told_all { PATIENCE_WITH_NOTICES } else { PATIENCE });
        }
    }

    fn step(&mut self) {
        self.departed =
            self.family.iter().copied().filter(|&pid| !self.attacher.follows(pid)).collect();
        let changes = self.changes.as_mut().map(Changes::take);
        let are_complete = changes
            .as_ref()
            .is_some_and(|all| !all.iter().any(|change| matches!(change.what, What::Unknown)));
        if changes.is_some() && !are_complete {
            let sentence = "The kernel dropped notices of new processes and libraries, so short-lived ones may be missing.";
            self.attacher.outbox().gap(GapKind::Blind, 1, sentence.to_owned());
        }
        self.apply(changes.unwrap_or_default());
        let since = Some(self.surveyed_ns);
        if !are_complete {
            self.attacher.refresh_all(since);
            self.survey(since);
        } else if !self.scope.cgroups.is_empty() && now_ns() - self.surveyed_ns > MEMBERSHIP_NS {
            self.survey(since);
        }
    }

    /// Finds the processes in scope that are not followed yet.
    fn survey(&mut self, blind_since: Option<u64>) {
        self.surveyed_ns = now_ns();
        self.family.retain(|&pid| self.attacher.follows(pid));
        let roots: Vec<_> = self.family.iter().copied().collect();
        let mut found =
            if self.with_children && !roots.is_empty() { descendants(&roots) } else { Vec::new() };
        found.retain(|&pid| pid != std::process::id());
        self.family.extend(&found);
        let known =
            std::mem::replace(&mut self.members, self.scope.members().into_iter().collect());
        found.extend(
            self.members.iter().filter(|pid| self.changes.is_none() || !known.contains(pid)),
        );
        for pid in found {
            if !self.attacher.follows(pid)
                && self
                    .attacher
                    .add(pid, AttachReason { is_named: false, is_late: true, is_held: false })
                    .is_ok()
            {
                self.attacher.refresh(pid, blind_since);
                self.drop_if_idle(pid);
            }
        }
    }

    /// A member without a runtime needs no state: a notice will come if it loads one.
    fn drop_if_idle(&self, pid: u32) {
        if !self.family.contains(&pid) && !self.attacher.has_probes(pid) {
            self.attacher.remove(pid);
        }
    }

    fn apply(&mut self, changes: Vec<Change>) {
        let mut pending = BTreeMap::<u32, Pending>::new();
        let mut members = FxHashSet::default();
        if !changes.is_empty() && !self.scope.all {
            members.extend(self.scope.members());
        }
        for Change { time_ns, pid, what } in changes {
            if let What::Born { parent } = what {
                self.departed.remove(&pid);
                // An older process had this id, and its end has not been handled yet.
                if self.attacher.has_ended(pid) {
                    self.attacher.remove(pid);
                }
                if let Some(older) = pending.remove(&pid) {
                    self.report_missed(pid, older, false);
                }
                if self.with_children && self.family.contains(&parent) && pid != std::process::id()
                {
                    self.family.insert(pid);
                } else if !self.attacher.follows(pid) {
                    self.family.remove(&pid);
                }
            }
            let is_member =
                members.contains(&pid) || (self.scope.all && pid != 0 && pid != std::process::id());
            if !(is_member || self.family.contains(&pid) || self.attacher.follows(pid)) {
                continue;
            }
            let is_news = match what {
                What::ThreadEnded { tid } => self.attacher.thread_is_ending(pid, tid),
                What::Unknown => false,
                What::Exec => {
                    self.attacher.exec(pid, time_ns);
                    true
                }
                _ => time_ns > self.attacher.scanned_ns(pid),
            };
            if is_news {
                let entry = pending
                    .entry(pid)
                    .or_insert_with(|| Pending { since_ns: time_ns, ..Default::default() });
                match what {
                    What::Born { parent } => {
                        entry.forked_from = self.attacher.has_probes(parent).then_some(parent)
                    }
                    What::Exec => entry.forked_from = None,
                    What::Mapped { start, path } => entry.mapped.push((start, path)),
                    _ => {}
                }
            }
        }
        for (pid, pending) in pending {
            self.catch_up(pid, pending);
        }
        self.family.retain(|pid| !self.departed.contains(pid) || self.attacher.follows(*pid));
    }

    fn catch_up(&self, pid: u32, pending: Pending) {
        let is_late = pending.forked_from.is_some();
        // A process that started after the notice is a stranger with the same id.
        if Task(pid).started_ns().is_some_and(|started_ns| started_ns <= pending.since_ns) {
            let _ =
                self.attacher.add(pid, AttachReason { is_named: false, is_late, is_held: false });
        }
        // A vfork child does nothing but exec.
        if pending.forked_from.is_some_and(|parent| share_memory(parent, pid)) {
            return self.drop_if_idle(pid);
        }
        self.attacher.refresh(pid, Some(pending.since_ns));
        let is_running = self.attacher.has_probes(pid) || Task(pid).live_thread().is_some();
        self.report_missed(pid, pending, is_running);
        self.drop_if_idle(pid);
    }

    /// Tells of what came and went before it could be probed.
    fn report_missed(&self, pid: u32, pending: Pending, is_running: bool) {
        let outbox = self.attacher.outbox();
        if pending.forked_from.is_some() && !is_running {
            outbox.blind(pid, pending.since_ns, "from its fork to its end", false);
        }
        for (start, path) in pending.mapped {
            if self.attacher.missed_runtime(pid, start, &path) {
                outbox.blind(
                    pid,
                    pending.since_ns,
                    &format!("in which {} came and went", path.display()),
                    false,
                );
            }
        }
    }
}
