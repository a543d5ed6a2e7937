//! Who a process is to its launcher, its cluster and its devices.

use std::path::PathBuf;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::accelerators::VENDORS;
use crate::base::secrets::mask_arguments;
use crate::catalog::Vendor;
use crate::linux::procfs::Task;

/// A variable by which a launcher tells a process its rank.
pub struct RankVariable {
    pub name: &'static str,
    /// The variable by which the same launcher tells how many ranks there are.
    world_size: Option<&'static str>,
}

impl RankVariable {
    /// Such a rank means nothing on another host.
    pub fn is_local(&self) -> bool {
        self.name == LOCAL_RANK
    }
}

/// In order of preference.
const RANK_VARIABLES: &[RankVariable] = &[
    RankVariable { name: "RANK", world_size: Some("WORLD_SIZE") },
    RankVariable { name: "OMPI_COMM_WORLD_RANK", world_size: Some("OMPI_COMM_WORLD_SIZE") },
    RankVariable { name: "PMI_RANK", world_size: Some("PMI_SIZE") },
    RankVariable { name: "PMIX_RANK", world_size: None },
    RankVariable { name: "SLURM_PROCID", world_size: Some("SLURM_NTASKS") },
    RankVariable { name: LOCAL_RANK, world_size: None },
];
const LOCAL_RANK: &str = "LOCAL_RANK";
const SLURM_JOB: &str = "SLURM_JOB_ID";
const MASTER_PORT: &str = "MASTER_PORT";
const MAX_VALUE_CHARS: usize = 256;
const MAX_COMMAND_CHARS: usize = 512;

pub struct Rank {
    pub number: u32,
    pub variable: &'static RankVariable,
    pub world_size: Option<u32>,
}

/// The few variables that we keep of a target's environment. The others may hold secrets.
pub struct Environment(FxHashMap<&'static str, String>);

impl Environment {
    pub fn of(task: Task) -> Self {
        Self::parse(&task.text("environ"))
    }

    fn parse(entries: &str) -> Self {
        let mut allowed = vec![SLURM_JOB, MASTER_PORT];
        allowed.extend(RANK_VARIABLES.iter().map(|variable| variable.name));
        allowed.extend(RANK_VARIABLES.iter().filter_map(|variable| variable.world_size));
        allowed.extend(VENDORS.iter().map(|vendor| vendor.visible_devices_variable));
        let mut kept = FxHashMap::default();
        for (name, value) in entries.split('\0').filter_map(|entry| entry.split_once('=')) {
            if let Some(&name) = allowed.iter().find(|&&allowed| allowed == name) {
                // Of two entries with one name, the process itself sees the first.
                kept.entry(name).or_insert_with(|| value.chars().take(MAX_VALUE_CHARS).collect());
            }
        }
        Self(kept)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }

    pub fn rank(&self) -> Option<Rank> {
        RANK_VARIABLES.iter().find_map(|variable| {
            let number = self.number(variable.name)?;
            let world_size = variable.world_size.and_then(|name| self.number(name));
            Some(Rank { number, variable, world_size })
        })
    }

    pub fn slurm_job(&self) -> Option<&str> {
        self.get(SLURM_JOB)
    }

    /// Where the ranks of a PyTorch job meet. It tells apart the jobs on one host.
    pub fn master_port(&self) -> Option<u32> {
        self.number(MASTER_PORT)
    }
}

#[derive(Clone, Default, Serialize)]
pub struct Identity {
    pub container_pid: Option<u32>,
    pub container: Option<String>,
    #[serde(rename = "pod_uid")]
    pub pod: Option<String>,
    pub slurm_job: Option<String>,
    pub rank: Option<u32>,
    /// As the process numbers it.
    pub device: Option<u32>,
    pub physical_device: Option<u32>,
    pub command: String,
}

impl Identity {
    /// `vendors` are those whose runtimes the process has loaded.
    pub fn of(task: Task, vendors: &[String]) -> Self {
        Self::with_environment(task, vendors, &Environment::of(task))
    }

    /// For a caller that has read the environment already.
    pub fn with_environment(task: Task, vendors: &[String], environment: &Environment) -> Self {
        let vendor = VENDORS.iter().find(|vendor| vendors.iter().any(|name| name == vendor.name));
        let device = vendor.map(|vendor| device(task, vendor, environment)).unwrap_or_default();
        let cgroups = task.text("cgroup");
        Self {
            container_pid: task.namespace_pids().into_iter().skip(1).next_back(),
            container: container(&cgroups),
            pod: pod(&cgroups),
            slurm_job: environment.slurm_job().map(str::to_owned),
            rank: environment.rank().map(|rank| rank.number),
            device: device.logical,
            physical_device: device.physical,
            command: command(task).chars().take(MAX_COMMAND_CHARS).collect(),
        }
    }
}

fn command(task: Task) -> String {
    let arguments = task.text("cmdline");
    let command = mask_arguments(arguments.trim_end_matches('\0').split('\0'));
    if command.is_empty() { task.text("comm").trim_end().to_owned() } else { command }
}

#[derive(Default)]
struct Device {
    /// As the process numbers it.
    logical: Option<u32>,
    /// As the host numbers it.
    physical: Option<u32>,
}

/// The best evidence is the one device file that the process has open. Next comes the list of
/// devices that it may see, and last its local rank.
fn device(task: Task, vendor: &Vendor, environment: &Environment) -> Device {
    // An entry that is no number is a device's UUID.
    let visible: Option<Vec<Option<u32>>> = environment
        .get(vendor.visible_devices_variable)
        .filter(|list| !list.is_empty())
        .map(|list| list.split(',').map(|entry| entry.trim().parse().ok()).collect());

    if let Some(physical) = only_open_device(task, vendor) {
        let logical = match visible.as_deref() {
            Some([_]) => Some(0),
            Some(visible) => {
                visible.iter().position(|&entry| entry == Some(physical)).map(|index| index as u32)
            }
            None => Some(position_among_device_files(task, vendor, physical)),
        };
        return Device { logical, physical: Some(physical) };
    }
    let local_rank = environment.number(LOCAL_RANK);
    match visible.as_deref() {
        Some(&[only]) => Device { logical: Some(0), physical: only },
        Some(visible) => match local_rank.and_then(|rank| visible.get(rank as usize)) {
            Some(&physical) => Device { logical: local_rank, physical },
            None => Device::default(),
        },
        None => {
            let physical = local_rank.filter(|_| task.namespace_pids().len() == 1);
            Device { logical: local_rank, physical }
        }
    }
}

fn only_open_device(task: Task, vendor: &Vendor) -> Option<u32> {
    let number = |path: PathBuf| path.to_str()?.strip_prefix(vendor.device_file)?.parse().ok();
    let mut open = task.open_files().filter_map(number);
    let first = open.next()?;
    open.all(|other: u32| other == first).then_some(first)
}

/// A container is given some of the host's device files, and numbers those from zero.
fn position_among_device_files(task: Task, vendor: &Vendor, physical: u32) -> u32 {
    let exists = |number: &u32| task.path(format!("root{}{number}", vendor.device_file)).exists();
    if physical < 256 && task.namespace_pids().len() > 1 && exists(&physical) {
        return (0..physical).filter(exists).count() as u32;
    }
    physical
}

fn container(cgroups: &str) -> Option<String> {
    let mut runs = cgroups.split(|character: char| !character.is_ascii_hexdigit());
    runs.rfind(|run| run.len() == 64).map(str::to_owned)
}

/// The pod's UID. The systemd driver writes it with underscores. Seen from another pod's cgroup
/// namespace, the path may start right before it.
fn pod(cgroups: &str) -> Option<String> {
    let is_uid =
        |uid: &&str| uid.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-_".contains(&byte));
    let mut after = cgroups.split("pod").skip(1);
    after.find_map(|rest| rest.get(..36).filter(is_uid)).map(|uid| uid.replace('_', "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_world_size_comes_from_the_launcher_that_gave_the_rank() {
        let environment = Environment::parse(
            "LOCAL_RANK=1\0WORLD_SIZE=64\0RANK=none\0SLURM_PROCID=5\0SLURM_NTASKS=8\0SLURM_PROCID=6",
        );
        let rank = environment.rank().unwrap();
        assert_eq!(
            (rank.number, rank.variable.name, rank.world_size),
            (5, "SLURM_PROCID", Some(8))
        );
        assert!(!rank.variable.is_local());
        assert!(Environment::parse("LOCAL_RANK=1").rank().unwrap().variable.is_local());
    }

    #[test]
    fn other_variables_are_not_kept() {
        let environment = Environment::parse("HF_TOKEN=secret\0RANKS=3\0MASTER_PORT=29500\0RANK");
        assert_eq!(environment.0.len(), 1);
        assert_eq!(environment.master_port(), Some(29500));
    }
}
