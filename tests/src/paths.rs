//! Where the binary, the stand-ins and the installed vendor software are.

use std::path::{Path, PathBuf};
use std::process::Command;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn existing(path: PathBuf) -> PathBuf {
    assert!(path.exists(), "{} is missing: run the tests with `cargo xtask test`", path.display());
    path
}

fn from_environment(variable: &str, default: impl FnOnce() -> PathBuf) -> PathBuf {
    std::env::var_os(variable).map_or_else(default, PathBuf::from)
}

/// The binary under test, with no trace of a `sudo` that the tests may have been started by.
pub fn npu_trace() -> Command {
    let binary =
        from_environment("NPU_TRACE_BIN", || repository().join("target/release/npu-trace"));
    let mut command = Command::new(existing(binary));
    command.env_remove("SUDO_UID").env_remove("SUDO_GID").env_remove("SUDO_USER");
    command
}

/// A file or folder that `standins/Makefile` built.
pub fn standin(name: &str) -> PathBuf {
    let built = || repository().join("target/standins").join(std::env::consts::ARCH);
    existing(from_environment("NPU_TRACE_STANDINS", built).join(name))
}

/// A built workload, with the given stand-in folders as its library path.
pub fn workload(name: &str, library_folders: &[&str]) -> Command {
    let mut command = Command::new(standin(name));
    let folders = library_folders.iter().map(|folder| standin(folder));
    command.env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
    command
}

/// A file or folder that `scripts/setup` installed.
pub fn installed(name: &str) -> PathBuf {
    let default = || from_environment("HOME", PathBuf::new).join(".cache/npu-trace");
    existing(from_environment("NPU_TRACE_CACHE", default).join(name))
}
