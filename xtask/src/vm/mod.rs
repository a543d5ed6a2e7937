//! Runs the end-to-end tests on old kernels and on arm64. `scripts/vm-init` is the guest's half.

mod image;
mod qemu;

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Result, ensure};

use crate::build::{self, Suite};
use crate::shell::setup;

/// Named as in `scripts/setup.d/20-vm.sh`. The slowest starts first.
const MACHINES: [Machine; 3] = [
    Machine { name: "aarch64-5.10", architecture: "aarch64" },
    Machine { name: "x86_64-5.10", architecture: "x86_64" },
    Machine { name: "x86_64-6.1", architecture: "x86_64" },
];
const AT_A_TIME: usize = 2;

struct Machine {
    name: &'static str,
    architecture: &'static str,
}

#[derive(Default)]
pub struct Selection<'a> {
    pub full: bool,
    pub machine: Option<&'a str>,
    /// A part of "BINARY TEST". It chooses among all tests, not only the smoke set.
    pub filter: Option<&'a str>,
}

impl<'a> Selection<'a> {
    pub fn parse(mut options: &[&'a str]) -> Option<Self> {
        let mut selection = Self::default();
        loop {
            options = match options {
                [] => return Some(selection),
                ["--full", rest @ ..] => {
                    selection.full = true;
                    rest
                }
                ["--only", name, rest @ ..] => {
                    selection.machine =
                        Some(MACHINES.iter().find(|known| known.name == *name)?.name);
                    rest
                }
                [filter, rest @ ..] if !filter.starts_with('-') && selection.filter.is_none() => {
                    selection.filter = Some(filter);
                    rest
                }
                _ => return None,
            };
        }
    }

    fn is_smoke_set(&self) -> bool {
        !self.full && self.filter.is_none()
    }
}

pub fn run(selection: &Selection) -> Result<()> {
    setup(&["packages", "rust", "vm"])?;
    let chosen = |machine: &&Machine| selection.machine.is_none_or(|name| name == machine.name);
    let mut suites = BTreeMap::new();
    for Machine { architecture, .. } in MACHINES.iter().filter(chosen) {
        if !suites.contains_key(architecture) {
            suites.insert(architecture, build::suite(architecture)?);
        }
    }

    let waiting = Mutex::new(MACHINES.iter().filter(chosen));
    let next = || waiting.lock().unwrap().next();
    let failed = Mutex::new(vec![]);
    std::thread::scope(|scope| {
        for _ in 0..AT_A_TIME {
            scope.spawn(|| {
                while let Some(machine) = next() {
                    if let Err(error) = test(machine, &suites[&machine.architecture], selection) {
                        failed.lock().unwrap().push(format!("{}: {error:#}", machine.name));
                    }
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    ensure!(failed.is_empty(), failed.join("; "));
    Ok(())
}

fn test(machine: &Machine, suite: &Suite, selection: &Selection) -> Result<()> {
    let initramfs = image::pack(machine, suite, selection)?;
    let minutes = if selection.is_smoke_set() { 15 } else { 120 };
    qemu::boot(machine, initramfs.path(), minutes)
}
