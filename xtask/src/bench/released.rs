//! The last release, built from this repository's history, to measure against.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::cargo::cargo;
use crate::shell::{Run, command, path_from, repository};

/// It caught returns with uretprobes.
pub const COMMIT: &str = "234d292";

fn folder() -> PathBuf {
    repository().join("target/released").join(COMMIT)
}

pub fn tracer() -> PathBuf {
    path_from("NPU_TRACE_RELEASED_BIN").unwrap_or_else(|| folder().join("target/release/npu-trace"))
}

pub fn build() -> Result<()> {
    if tracer().exists() {
        return Ok(());
    }
    let folder = folder();
    let archive = folder.join("source.tar");
    fs::create_dir_all(&folder)?;
    let exported = command("git").args(["archive", COMMIT, "--output"]).arg(&archive).run();
    exported.context(
        "the release is built from git's history; use a full clone, or set NPU_TRACE_RELEASED_BIN",
    )?;
    command("tar").arg("--extract").arg("--file").arg(archive).current_dir(&folder).run()?;
    cargo("build")
        .args(["--release", "--locked", "--target-dir", "target"])
        .current_dir(folder)
        .run()
}
