//! Running cargo, and finding what it built.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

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
