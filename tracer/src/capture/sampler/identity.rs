//! Which job a process belongs to.

use rustc_hash::FxHashSet;

use crate::inspect::{Environment, Identity};
use crate::linux::procfs::Task;
use crate::model::snapshot::Process;

const MAX_ANCESTORS: usize = 64;

/// `watched_pids` are the processes that are looked at together with this one. The thread that
/// stands for the process, and the time that it was watched for, are left to be filled in.
pub fn identify(host: &str, pid: u32, thread: Task, watched_pids: &FxHashSet<u32>) -> Process {
    let environment = Environment::of(thread);
    let rank = environment.rank();
    let rank = rank.as_ref();
    let slurm_job = environment.slurm_job().and_then(|id| id.parse::<u32>().ok());
    let parts_of_job_name = [
        slurm_job.map(|id| format!("Slurm job {id}")),
        environment.master_port().map(|port| format!("port {port}")),
        rank.filter(|rank| rank.variable.is_local()).map(|_| format!("host {host}")),
    ];
    let ancestors = std::iter::successors(Task(pid).parent(), |&pid| Task(pid).parent());
    Process {
        host: host.to_owned(),
        pid,
        parent: ancestors.take(MAX_ANCESTORS).find(|ancestor| watched_pids.contains(ancestor)),
        command: Identity::with_environment(thread, &[], &environment).command,
        job: parts_of_job_name.into_iter().flatten().reduce(|name, part| format!("{name}, {part}")),
        rank: rank.map(|rank| rank.number),
        rank_variable: rank.map(|rank| rank.variable.name.to_owned()),
        world_size: rank.and_then(|rank| rank.world_size),
        ..Process::default()
    }
}
