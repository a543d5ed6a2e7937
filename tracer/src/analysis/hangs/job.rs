//! Which processes of a job are its ranks.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::snapshot::{Process, Snapshot, State, Thread};

/// A rank, or a process of a job without ranks, with the thread that stands for it.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub process: &'a Process,
    pub thread: &'a Thread,
}

/// Leaves out launchers and data loaders, which have the runtime loaded and may inherit a rank,
/// and would otherwise look like the rank that never came.
pub fn members(snapshot: &Snapshot) -> Vec<Member<'_>> {
    let threads: FxHashMap<_, _> =
        snapshot.threads.iter().map(|it| ((&it.host, it.tid, it.rank), it)).collect();
    let member = |process| {
        let Process { host, tid, rank, .. }: &Process = process;
        Some(Member { process, thread: threads.get(&(host, *tid, *rank))? })
    };
    let mut all: Vec<_> = snapshot.processes.iter().filter_map(member).collect();
    let by_pid: FxHashMap<_, _> =
        snapshot.processes.iter().map(|it| ((&it.host, it.pid), it)).collect();
    let parent = |it: &Member| by_pid.get(&(&it.process.host.clone(), it.process.parent?)).copied();
    let is_active = |it: &Member| it.thread.waits() || it.thread.state == State::Working;
    let launches = |parent: &Process, child: &Member| {
        is_active(child)
            || (parent.rank, &parent.rank_variable)
                != (child.process.rank, &child.process.rank_variable)
    };
    let launchers: FxHashSet<_> = (all.iter())
        .filter_map(|child| parent(child).filter(|parent| launches(parent, child)))
        .map(|parent| (&parent.host, parent.pid))
        .collect();
    let is_launcher = |it: &Process| launchers.contains(&(&it.host, it.pid));
    let has_ranks = all.iter().any(|it| it.process.rank.is_some());
    all.retain(|it| {
        is_active(it)
            || !is_launcher(it.process)
                && parent(it).is_none_or(is_launcher)
                && it.process.rank.is_some() == has_ranks
    });
    all.sort_by_key(|it| (&it.process.job, it.process.rank, &it.process.host, it.process.pid));
    all
}
