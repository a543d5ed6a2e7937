//! Workloads in cgroups of their own.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::Child;

/// Cgroups of the test's own, outermost first. Their processes must end before this is dropped.
pub struct Cgroups(pub Vec<PathBuf>);

impl Cgroups {
    pub fn new(names: &[&str]) -> Self {
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        let mut mounts = mounts.lines().map(|line| Vec::from_iter(line.split(' ')));
        let mut path = PathBuf::from(mounts.find(|fields| fields[2] == "cgroup2").unwrap()[1]);
        let mut make = |name: &&str| {
            path.push(name);
            fs::create_dir(&path).unwrap();
            path.clone()
        };
        Self(names.iter().map(&mut make).collect())
    }

    pub fn start(&self, command: &mut Command) -> Child {
        let members = self.0.last().unwrap().join("cgroup.procs");
        let mut members = fs::OpenOptions::new().write(true).open(members).unwrap();
        // SAFETY: the closure makes one system call, which is allowed after a fork.
        Child::ready(unsafe { command.pre_exec(move || members.write_all(b"0")) })
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        self.0.iter().rev().for_each(|path| _ = fs::remove_dir(path));
    }
}
