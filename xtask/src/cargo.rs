//! Running cargo, and finding what it built.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::shell::{Run, cache, command};

pub fn cargo(subcommand: &str) -> Command {
    let mut cargo = command(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // These describe xtask itself. Build scripts that watch them would run again whenever the
    // user goes from plain cargo to xtask or back.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo.arg(subcommand);
    cargo
}

/// The source of the standard library: rustup's component, or else the one in the cache.
pub fn rust_source() -> Result<PathBuf> {
    let library = "lib/rustlib/src/rust/library";
    let sysroot = command("rustc").args(["--print", "sysroot"]).read()?;
    let own = Path::new(sysroot.trim()).join(library);
    let source = if own.exists() { own } else { cache().join("rust-src").join(library) };
    ensure!(source.exists(), "the source of Rust's library is missing; run scripts/setup");
    Ok(source)
}

/// Has stable cargo build these crates of the standard library for a target that lacks them.
pub fn build_std(cargo: &mut Command, target: &str, crates: &str) -> Result<()> {
    cargo.args(["--target", target]).arg(format!("-Zbuild-std={crates}"));
    cargo.env("RUSTC_BOOTSTRAP", "1").env("__CARGO_TESTS_ONLY_SRC_ROOT", rust_source()?);
    Ok(())
}

pub struct Executable {
    /// The name of its target in `Cargo.toml`.
    pub name: String,
    pub path: PathBuf,
    pub is_test: bool,
}

/// Runs a `cargo build`, and gives the programs that it made or found fresh.
pub fn executables(build: &mut Command) -> Result<Vec<Executable>> {
    let messages = build.arg("--message-format=json-render-diagnostics").read()?;
    let parse = |line| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some(Executable {
            name: message["target"]["name"].as_str()?.into(),
            path: message["executable"].as_str()?.into(),
            is_test: message["profile"]["test"].as_bool()?,
        })
    };
    let mut found: Vec<_> = messages.lines().filter_map(parse).collect();
    found.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(found)
}
