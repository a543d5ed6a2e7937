//! Measures the tracer. What is compared runs in turns, so that a change of load hits all alike.

mod budget;
mod calls;
mod daemon;
mod jobs;
mod programs;
mod released;
mod samples;
mod scaling;
mod startup;
mod volume;

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::build;
use crate::shell::{Run, as_root, cache, cores, setup};

/// The command by which xtask starts itself again, so that only the measuring is done as root.
pub const AS_ROOT: &str = "bench-as-root";

/// A function to call, and the library that holds it.
struct Subject {
    title: &'static str,
    library: PathBuf,
    symbol: &'static str,
}

impl Subject {
    fn standin(title: &'static str, library: &str, symbol: &'static str) -> Self {
        Self { title, library: build::standins(ARCH).join("bench").join(library), symbol }
    }

    fn push() -> Self {
        Self::standin("starts with push", "libpush.so", "aclrtMemcpyAsync")
    }

    fn endbr64() -> Self {
        Self::standin("starts with endbr64", "libendbr64.so", "aclrtMemcpyAsync")
    }

    fn unprotected() -> Self {
        Self::standin("with no stack protector", "libunprotected.so", "aclrtMemcpyAsync")
    }

    fn cudart() -> Self {
        let library = cache().join("nvidia/12/lib/libcudart.so.12");
        Self { title: "the real cudart 12.9, with no driver", library, symbol: "cudaLaunchKernel" }
    }

    fn hundred_operators() -> Self {
        Self::standin("200 functions", "liboperators100.so", "aclnnOperator1")
    }

    fn thousand_operators() -> Self {
        Self::standin("2,000 functions", "liboperators1000.so", "aclnnOperator1")
    }

    fn libcuda() -> Self {
        let library = cache().join("nvidia/driver/cuda-compat/libcuda.so.1");
        Self { title: "the real libcuda", library, symbol: "cuLaunchKernel" }
    }
}

type Part = (&'static str, fn(&Path) -> Result<()>);

const PARTS: [Part; 7] = [
    ("calls", calls::measure),
    ("startup", startup::measure),
    ("jobs", jobs::measure),
    ("volume", volume::measure),
    ("scaling", scaling::measure),
    ("daemon", daemon::measure),
    ("budget", budget::measure),
];

pub fn is_part(name: &&str) -> bool {
    PARTS.iter().any(|(known, _)| known == name)
}

/// No parts mean all.
pub fn run(parts: &[&str]) -> Result<()> {
    ensure!(ARCH == "x86_64", "the benchmark's functions are written for x86-64");
    setup(&["packages", "nvidia", "torch-npu", "rocm"])?;
    build::make(ARCH).args(["all", "bench", "fleet", "rocm"]).run()?;
    let tracer = build::tracer(ARCH)?;
    if parts.is_empty() || parts.iter().any(|part| ["calls", "jobs"].contains(part)) {
        released::build()?;
    }
    as_root(std::env::current_exe()?).arg(AS_ROOT).arg(tracer).args(parts).run()
}

pub fn measure(tracer: &Path, parts: &[&str]) -> Result<()> {
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: "));
    println!("Linux {}, {} CPUs, {}", kernel.trim(), cores(), model.unwrap_or("unknown model"));
    println!("Figures are medians, with the first and third quartile in brackets.");
    let mut wanted = PARTS.iter().filter(|(name, _)| parts.is_empty() || parts.contains(name));
    wanted.try_for_each(|(_, measure)| measure(tracer))
}
