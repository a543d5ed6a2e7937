//! Builds the tracer, its tests and the stand-ins, for this machine or for arm64.

use std::env::consts::ARCH as HOST;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::{Executable, build_std, cargo, executables};
use crate::shell::{Run, command, cores, path_from, repository};

/// The test of the library's interface, which belongs to the tracer's package and not to the suite.
const LIBRARY_TEST: &str = "library";

/// All that the end-to-end tests need on one architecture.
pub struct Suite {
    pub tracer: PathBuf,
    pub tests: Vec<Executable>,
    pub standins: PathBuf,
}

pub fn suite(architecture: &str) -> Result<Suite> {
    make(architecture).run()?;
    let mut build = release(architecture, "npu-trace-tests")?;
    // Enough to parse large exports under emulation, and much quicker to compile.
    build.args(["--config", "profile.release.package.npu-trace-tests.opt-level=1"]);
    // In one run with the tracer. With its standard library built from source, a run without tests
    // would compile every dependency again.
    build.args(["--package", "npu-trace", "--bin=npu-trace", "--test=*"]);
    let mut built = executables(&mut build)?;
    let tracer = chosen_tracer(architecture)?.map_or_else(|| tracer_among(&built), Ok)?;
    built.retain(|executable| executable.is_test && executable.name != LIBRARY_TEST);
    ensure!(!built.is_empty(), "cargo built no tests");
    Ok(Suite { tracer, tests: built, standins: standins(architecture) })
}

/// The release binary, unless the environment names another.
pub fn tracer(architecture: &str) -> Result<PathBuf> {
    let build = || tracer_among(&executables(&mut release(architecture, "npu-trace")?)?);
    chosen_tracer(architecture)?.map_or_else(build, Ok)
}

fn chosen_tracer(architecture: &str) -> Result<Option<PathBuf>> {
    let variable = if architecture == HOST { "NPU_TRACE_BIN" } else { "NPU_TRACE_ARM64_BIN" };
    let Some(path) = path_from(variable) else { return Ok(None) };
    ensure!(path.is_file(), "{variable} names {}, which is no file", path.display());
    Ok(Some(path))
}

fn tracer_among(built: &[Executable]) -> Result<PathBuf> {
    let binary = built.iter().find(|executable| executable.name == "npu-trace");
    Ok(binary.context("cargo built no npu-trace")?.path.clone())
}

/// The unit and integration tests of the tracer's package. Builds its examples as well.
pub fn package_tests() -> Result<Vec<Executable>> {
    // The whole crate is compiled again for its unit tests. Optimising it would take minutes, and
    // would save them seconds. Its dependencies stay those of the release build.
    let own = ["opt-level=0", "debug-assertions=true", "overflow-checks=true"];
    let mut unit = cargo("test");
    unit.args(["--no-run", "--release", "--package", "npu-trace"]);
    unit.args(own.map(|setting| format!("--config=profile.release.package.npu-trace.{setting}")));
    let mut tests = tests_of(unit.args(["--lib"]))?;
    tests.extend(tests_of(release(HOST, "npu-trace")?.args([
        "--test",
        LIBRARY_TEST,
        "--examples",
    ]))?);
    Ok(tests)
}

fn tests_of(build: &mut Command) -> Result<Vec<Executable>> {
    let mut tests = executables(build)?;
    tests.retain(|executable| executable.is_test);
    ensure!(!tests.is_empty(), "cargo built no tests");
    Ok(tests)
}

fn release(architecture: &str, package: &str) -> Result<Command> {
    let mut build = cargo("build");
    build.args(["--release", "--package", package]);
    if architecture != HOST {
        ensure!(HOST == "x86_64", "the virtual machines need an x86-64 host");
        build_std(&mut build, "aarch64-unknown-linux-gnu", "std")?;
        build.args(["--target-dir", "target/arm64"]).envs([
            ("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc"),
            // This binary is only ever tested, so build time counts for more than its speed.
            ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1"),
            ("CARGO_PROFILE_RELEASE_LTO", "off"),
        ]);
    }
    Ok(build)
}

/// `make` in `tests/standins`.
pub fn make(architecture: &str) -> Command {
    let mut make = command("make");
    make.args(["--silent", "--directory=tests/standins"]);
    make.arg(format!("--jobs={}", cores())).arg(format!("ARCH={architecture}"));
    make
}

pub fn standins(architecture: &str) -> PathBuf {
    repository().join("target/standins").join(architecture)
}
