//! Which job a process belongs to, and which processes of a job are its ranks.

use rustc_hash::{FxHashMap, FxHashSet};

use super::snapshot::{Process, Snapshot, State, Thread};
use crate::discover::{Identity, Task};

/// Each variable that gives a rank, in order of preference, with the one that counts the ranks.
const RANK_AND_SIZE: &[(&str, Option<&str>)] = &[
    ("RANK", Some("WORLD_SIZE")),
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("PMI_RANK", Some("PMI_SIZE")),
    ("PMIX_RANK", None),
    ("SLURM_PROCID", Some("SLURM_NTASKS")),
    (LOCAL_RANK, None),
];
const LOCAL_RANK: &str = "LOCAL_RANK";

pub fn identify(host: &str, pid: u32, thread: Task, chosen: &FxHashSet<u32>) -> Process {
    let environment = thread.text("environ");
    let number = |name: &str| -> Option<u32> {
        let mut entries = environment.split('\0');
        entries.find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))?.parse().ok()
    };
    let variables = RANK_AND_SIZE.iter().find(|(rank, _)| number(rank).is_some());
    let job = [
        number("SLURM_JOB_ID").map(|id| format!("Slurm job {id}")),
        number("MASTER_PORT").map(|port| format!("port {port}")),
        // These ranks mean nothing on another host.
        variables.filter(|(rank, _)| *rank == LOCAL_RANK).map(|_| format!("host {host}")),
    ];
    let ancestors = std::iter::successors(Task(pid).parent(), |&pid| Task(pid).parent());
    let identity = Identity::of(thread, &[]);
    Process {
        host: host.to_owned(),
        pid,
        parent: ancestors.take(64).find(|pid| chosen.contains(pid)),
        command: identity.command,
        job: job.into_iter().flatten().reduce(|job, part| format!("{job}, {part}")),
        rank: identity.rank,
        rank_variable: variables.map(|(rank, _)| rank.to_string()),
        world_size: variables.and_then(|(_, size)| number((*size)?)),
        tid: pid,
        watched_ns: 0,
    }
}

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
