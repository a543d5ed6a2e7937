//! Measures the tracer. What is compared runs in turns, so that a change of load hits all alike.

mod budget;
mod calls;
pub mod fleet;
mod programs;
mod samples;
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

pub fn run(long: bool) -> Result<()> {
    ensure!(ARCH == "x86_64", "the benchmark's functions are written for x86-64");
    setup(&["packages", "nvidia"])?;
    build::make(ARCH).args(["bench", "fleet"]).run()?;
    let tracer = build::tracer(ARCH)?;
    as_root(std::env::current_exe()?).arg(AS_ROOT).arg(tracer).arg(long.to_string()).run()
}

pub fn measure(tracer: &Path, long: bool) -> Result<()> {
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: "));
    println!("Linux {}, {} CPUs, {}", kernel.trim(), cores(), model.unwrap_or("unknown model"));
    println!("Figures are medians, with the first and third quartile in brackets.");

    calls::cost(tracer)?;
    calls::idle_probes(tracer)?;
    startup::measure(tracer)?;
    volume::measure(tracer, 1_000_000)?;
    fleet::measure(tracer)?;
    if long {
        volume::measure(tracer, 10_000_000)?;
    }
    Ok(())
}
