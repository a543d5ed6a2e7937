//! Which job a process belongs to.

use rustc_hash::FxHashSet;

use crate::inspect::Identity;
use crate::linux::procfs::Task;
use crate::model::snapshot::Process;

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
