//! Builds the probe objects that are committed and embedded, or checks that they are current.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, SectionKind};

use crate::cargo::{build_std, cargo, rust_source};
use crate::shell::{Run, cache, files_under, has_extension, home, path_from, repository, setup};

const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];
const TARGET: &str = "bpfel-unknown-none";

pub fn build() -> Result<()> {
    fs::create_dir_all(repository().join("tracer/probes"))?;
    for architecture in ARCHITECTURES {
        let object = compile(architecture)?;
        let path = committed(architecture);
        // Writing the same bytes would make cargo rebuild the tracer.
        if fs::read(&path).ok().as_ref() != Some(&object) {
            fs::write(&path, &object)?;
        }
        println!("{}: {} bytes", path.display(), object.len());
    }
    Ok(())
}

pub fn check() -> Result<()> {
    let hash = source_hash()?;
    for architecture in ARCHITECTURES {
        let path = committed(architecture);
        let stale = |why| format!("{} {why}; run `cargo xtask build-ebpf`", path.display());
        let object = fs::read(&path).with_context(|| stale("is missing"))?;
        ensure!(contains(&object, &hash), stale("was built from other source"));
        let rebuilt = compile(architecture)?;
        ensure!(programs(&object)? == programs(&rebuilt)?, stale("has other instructions"));
    }
    println!("the probe objects match their source ({hash})");
    Ok(())
}

/// `cargo SUBCOMMAND` on the probe crate, for the kernel of one architecture.
pub fn cargo_for(subcommand: &str, architecture: &str) -> Result<Command> {
    setup(&["packages", "rust", "bpf-linker"])?;
    let cargo_home = path_from("CARGO_HOME").unwrap_or_else(|| home().join(".cargo"));
    let mut flags = vec![
        format!("--cfg=bpf_target_arch=\"{architecture}\""),
        format!("-Clinker={}", cache().join("bpf-linker/bin/bpf-linker").display()),
        "-Cdebuginfo=0".into(),
    ];
    let prefixes = [(repository().into(), "."), (cargo_home, "cargo"), (rust_source()?, "rust")];
    for (local, neutral) in prefixes {
        flags.push(format!("--remap-path-prefix={}={neutral}", local.display()));
    }

    let mut cargo = cargo(subcommand);
    cargo.current_dir(repository().join("tracer-ebpf"));
    cargo.args(["--release", "--target-dir"]).arg(target_folder(architecture));
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    cargo.env("RUSTC_WRAPPER", repository().join("scripts/rustc-fixed-names"));
    cargo.env("NPU_TRACE_SOURCE_HASH", source_hash()?);
    build_std(&mut cargo, TARGET, "core")?;
    Ok(cargo)
}

fn compile(architecture: &str) -> Result<Vec<u8>> {
    cargo_for("build", architecture)?.run()?;
    let path = target_folder(architecture).join(TARGET).join("release/npu-trace-probes");
    let object = fs::read(&path).with_context(|| path.display().to_string())?;
    for local in [repository(), &home(), &cache()] {
        // A short prefix such as `/src` is also a part of harmless relative paths.
        let prefix = format!("{}/", local.display());
        ensure!(prefix.len() < 6 || !contains(&object, &prefix), "the probes hold `{prefix}`");
    }
    Ok(object)
}

fn target_folder(architecture: &str) -> PathBuf {
    repository().join("target/ebpf").join(architecture)
}

fn committed(architecture: &str) -> PathBuf {
    repository().join(format!("tracer/probes/{architecture}.o"))
}

/// FNV-1a over the names and contents of all that the objects are built from.
fn source_hash() -> Result<String> {
    let mut files = vec![repository().join("tracer-ebpf/Cargo.lock")];
    for folder in ["tracer-common", "tracer-ebpf"].map(|name| repository().join(name)) {
        files.push(folder.join("Cargo.toml"));
        let sources = files_under(&folder.join("src"))?;
        files.extend(sources.into_iter().filter(|file| has_extension(file, "rs")));
    }
    files.sort();
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for file in files {
        let name = file.strip_prefix(repository())?.as_os_str().as_encoded_bytes();
        let contents = fs::read(&file).with_context(|| file.display().to_string())?;
        for byte in [name, b"\0", &contents, b"\0"].concat() {
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        }
    }
    Ok(format!("{hash:016x}"))
}

fn contains(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

/// The instructions of each section. Symbol names are left out: they depend on the build host.
fn programs(bytes: &[u8]) -> Result<BTreeMap<&str, &[u8]>> {
    let file = object::File::parse(bytes)?;
    let code = file.sections().filter(|section| section.kind() == SectionKind::Text);
    code.map(|section| Ok((section.name()?, section.data()?))).collect()
}
