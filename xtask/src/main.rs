//! `cargo xtask`: builds, tests and measures npu-trace.

mod bench;
mod build;
mod cargo;
mod demo;
mod dist;
mod ebpf;
mod imports;
mod lint;
mod process;
mod shell;
mod steps;
mod test;
mod vm;

use std::process::ExitCode;

use anyhow::Result;

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  demo                    Trace a bundled workload for three seconds
  test [--full]           Run the tests on this machine
                            --full: the slow tests too, and the whole suite on old kernels and arm64
  vm [--full] [--only MACHINE] [FILTER]
                          Run the smoke set, all tests, or those that FILTER names, under QEMU
                            MACHINE: x86_64-5.10, x86_64-6.1 or aarch64-5.10
  lint [--imports]        Check the order of imports, and run rustfmt, clippy, shellcheck, ruff and mypy
                            --imports: only the first
  build-ebpf [--check]    Rebuild tracer/probes/*.o, or fail if they are stale
  bench [PART...]         Measure the tracer beside empty probes, its peers and the last release
                            PART: calls, startup, jobs, volume, scaling, daemon or budget
  dist [--binary FILE --into FOLDER]
                          Build a static binary, a tarball and a .deb into target/dist
                            or package a binary that is built already

Each command installs what it needs. See docs/testing.md.";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match dispatch(&arguments) {
        Some(Ok(())) => ExitCode::SUCCESS,
        Some(Err(error)) => {
            eprintln!("xtask: error: {error:#}");
            ExitCode::FAILURE
        }
        None => {
            eprintln!("{USAGE}");
            ExitCode::from(2)
        }
    }
}

/// `None` means wrong usage.
fn dispatch(arguments: &[&str]) -> Option<Result<()>> {
    Some(match arguments {
        ["help"] | [.., "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        ["demo"] => demo::run(),
        ["test"] => test::run(false),
        ["test", "--full"] => test::run(true),
        ["vm", options @ ..] => vm::run(&vm::Selection::parse(options)?),
        ["lint"] => lint::run(),
        ["lint", "--imports"] => imports::check(),
        ["build-ebpf"] => ebpf::build(),
        ["build-ebpf", "--check"] => ebpf::check(),
        ["bench", parts @ ..] if parts.iter().all(bench::is_part) => bench::run(parts),
        ["dist"] => dist::run(),
        ["dist", "--binary", binary, "--into", folder] => {
            dist::package(binary.as_ref(), folder.as_ref())
        }
        [bench::AS_ROOT, tracer, parts @ ..] => bench::measure(tracer.as_ref(), parts),
        _ => return None,
    })
}
