//! Who a process is to its launcher, its cluster and its devices.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::accelerators::VENDORS;
use crate::base::secrets::mask_arguments;
use crate::catalog::Vendor;
use crate::linux::procfs::Task;

/// In order of preference. These, the two below and the vendors' lists of visible devices are all
/// that is kept of a target's environment.
const RANK_VARIABLES: &[&str] =
    &["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID", LOCAL_RANK];
const LOCAL_RANK: &str = "LOCAL_RANK";
const SLURM_JOB: &str = "SLURM_JOB_ID";
const MAX_COMMAND_CHARS: usize = 512;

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

type Environment = FxHashMap<&'static str, String>;

impl Identity {
    pub fn of(task: Task, vendors: &[String]) -> Self {
        let environment = allowed_environment(task);
        let number = |name: &&str| environment.get(name)?.parse().ok();
        let names = VENDORS.iter().find(|names| vendors.iter().any(|it| it == names.name));
        let (device, physical_device) =
            names.map(|names| device(task, names, &environment)).unwrap_or_default();
        let cgroups = task.text("cgroup");
        let arguments = task.text("cmdline");
        let command = mask_arguments(arguments.trim_end_matches('\0').split('\0'));
        let command =
            if command.is_empty() { task.text("comm").trim_end().to_owned() } else { command };
        Self {
            container_pid: task
                .namespace_pids()
                .split_first()
                .and_then(|(_, inner)| inner.last().copied()),
            container: container(&cgroups),
            pod: pod(&cgroups),
            slurm_job: environment.get(SLURM_JOB).cloned(),
            rank: RANK_VARIABLES.iter().find_map(number),
            device,
            physical_device,
            command: command.chars().take(MAX_COMMAND_CHARS).collect(),
        }
    }
}

fn allowed_environment(task: Task) -> Environment {
    let visible = VENDORS.iter().map(|names| names.visible_devices_variable);
    let allowed: Vec<_> =
        RANK_VARIABLES.iter().copied().chain([SLURM_JOB]).chain(visible).collect();
    let keep = |entry: &str| {
        let (name, value) = entry.split_once('=')?;
        Some((
            *allowed.iter().find(|allowed| **allowed == name)?,
            value.chars().take(256).collect(),
        ))
    };
    task.text("environ").split('\0').filter_map(keep).collect()
}

/// The logical and the physical device.
fn device(task: Task, names: &Vendor, environment: &Environment) -> (Option<u32>, Option<u32>) {
    // An entry that is no number is a device's UUID.
    let visible: Option<Vec<Option<u32>>> = environment
        .get(names.visible_devices_variable)
        .filter(|list| !list.is_empty())
        .map(|list| list.split(',').map(|entry| entry.trim().parse().ok()).collect());
    let number =
        |path: std::path::PathBuf| path.to_str()?.strip_prefix(names.device_file)?.parse().ok();
    let mut open: Vec<u32> = task.open_files().filter_map(number).collect();
    open.sort_unstable();
    open.dedup();
    let local_rank = environment.get(LOCAL_RANK).and_then(|rank| rank.parse::<u32>().ok());
    match (&open[..], visible.as_deref()) {
        (&[physical], Some([_])) => (Some(0), Some(physical)),
        (&[physical], Some(visible)) => {
            let logical = visible.iter().position(|&entry| entry == Some(physical));
            (logical.map(|index| index as u32), Some(physical))
        }
        (&[physical], None) => {
            (Some(position_among_device_files(task, names, physical)), Some(physical))
        }
        (_, Some(&[only])) => (Some(0), only),
        (_, Some(visible)) => match local_rank.and_then(|rank| visible.get(rank as usize)) {
            Some(&physical) => (local_rank, physical),
            None => (None, None),
        },
        (_, None) => (local_rank, local_rank.filter(|_| task.namespace_pids().len() == 1)),
    }
}

/// A container is given some of the host's device files, and numbers those from zero.
fn position_among_device_files(task: Task, names: &Vendor, physical: u32) -> u32 {
    let exists = |number: &u32| task.path(format!("root{}{number}", names.device_file)).exists();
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
    let is_uid = |uid: &&str| uid.chars().all(|c| c.is_ascii_hexdigit() || c == '-' || c == '_');
    let mut after = cgroups.split("pod").skip(1);
    after.find_map(|rest| rest.get(..36).filter(is_uid)).map(|uid| uid.replace('_', "-"))
}
