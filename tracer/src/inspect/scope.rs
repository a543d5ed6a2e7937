//! Which processes the user chose.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::base::problem::Problem;
use crate::linux::procfs::{Task, all_pids};

#[derive(Clone, Default)]
pub struct Scope {
    pub pids: Vec<u32>,
    pub cgroups: Vec<PathBuf>,
    pub all: bool,
}

impl Scope {
    pub fn new(pids: &[u32], cgroups: &[PathBuf], all: bool) -> Result<Self> {
        let mut scope = Self { all, ..Self::default() };
        for &pid in pids {
            check_process(pid)?;
            scope.pids.push(pid);
        }
        for path in cgroups {
            scope.cgroups.push(cgroup_folder(path)?);
        }
        Ok(scope)
    }

    /// Whether processes can come into it other than by being born of its members.
    pub fn is_open(&self) -> bool {
        self.all || !self.cgroups.is_empty()
    }

    /// The processes that `--all` and `--cgroup` select now.
    pub fn members(&self) -> Vec<u32> {
        let mut pids: Vec<_> = if self.all { all_pids().collect() } else { Vec::new() };
        for folder in &self.cgroups {
            collect_members(folder, &mut pids);
        }
        pids.retain(|&pid| pid != 0 && pid != std::process::id());
        pids
    }
}

fn check_process(pid: u32) -> Result<(), Problem> {
    Err(match Task(pid).process() {
        Some(process) if process != pid => Problem::new(
            format!("{pid} is a thread of process {process}"),
            format!("use -p {process}"),
        ),
        _ if pid == std::process::id() => {
            Problem::new(format!("{pid} is the tracer itself"), "choose another process")
        }
        Some(_) if Task(pid).live_thread().is_some() => return Ok(()),
        Some(_) => Problem::new(
            format!("process {pid} has exited or is a kernel thread"),
            "`npu-trace ps` lists those to trace",
        ),
        None => Problem::new(
            format!("there is no process {pid}"),
            "`npu-trace ps` lists those that use an accelerator",
        ),
    })
}

/// Takes a folder, or a path as `/proc/PID/cgroup` shows it.
fn cgroup_folder(path: &Path) -> Result<PathBuf, Problem> {
    let relative = path.strip_prefix("/").unwrap_or(path);
    let roots = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"];
    let mut folders =
        [path.to_owned()].into_iter().chain(roots.map(|root| Path::new(root).join(relative)));
    folders.find(|folder| folder.join("cgroup.procs").exists()).ok_or_else(|| {
        Problem::new(
            format!("{} is not a cgroup", path.display()),
            "give a folder under /sys/fs/cgroup, or a path from /proc/PID/cgroup",
        )
    })
}

fn collect_members(folder: &Path, pids: &mut Vec<u32>) {
    let listed = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
    pids.extend(listed.lines().filter_map(|line| line.parse::<u32>().ok()));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            collect_members(&entry.path(), pids);
        }
    }
}
