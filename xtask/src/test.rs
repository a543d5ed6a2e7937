//! The package's own tests and the end-to-end suite. With `--full`, that suite in the VMs too.

use std::env::consts::ARCH;
use std::process::Command;

use anyhow::Result;

use crate::build::{self, Suite};
use crate::cargo::{Executable, cargo};
use crate::shell::{Run, as_root, is_root, repository, setup};
use crate::steps::Steps;
use crate::vm;

/// The parts of `scripts/setup` that the tests on this machine need.
const TOPICS: &[&str] =
    &["packages", "torch-npu", "memfabric", "nvidia", "rocm", "exports", "fleet", "python"];

pub fn run(full: bool) -> Result<()> {
    setup(&[&["--check"], TOPICS].concat())?;
    // Installing mostly waits for downloads, so the compiler works meanwhile.
    let package_tests = std::thread::scope(|scope| {
        let installing = scope.spawn(|| setup(TOPICS));
        let built = build::tracer(ARCH).and_then(|_| build::package_tests());
        installing.join().expect("running a script does not panic").and(built)
    })?;
    let suite = build::suite(ARCH)?;
    let mut steps = Steps::default();

    for test in package_tests {
        steps.run(&format!("tests of {}", test.name), || {
            harness(&test, &suite).current_dir(repository().join("tracer")).run()
        });
    }
    steps.run("examples in the documentation", documentation);

    for test in &suite.tests {
        steps.run(&format!("end to end: {}", test.name), || {
            let mut harness = harness(test, &suite);
            harness.current_dir(repository().join("tests")).arg("--skip=vm_only::");
            harness.args((!full).then_some("--skip=full::")).run()
        });
    }
    if full {
        steps.run("virtual machines", || vm::run(&vm::Selection { full, ..Default::default() }));
    }
    steps.finish()
}

fn harness(test: &Executable, suite: &Suite) -> Command {
    let mut command = as_root(&test.path);
    command.env("NPU_TRACE_BIN", &suite.tracer).env("NPU_TRACE_STANDINS", &suite.standins);
    command.arg("--test-threads=2");
    command
}

fn documentation() -> Result<()> {
    let mut test = cargo("test");
    test.args(["--release", "--package", "npu-trace", "--doc"]);
    if !is_root() {
        test.args(["--config", "target.'cfg(unix)'.runner = 'sudo -E'"]);
    }
    test.run()
}
