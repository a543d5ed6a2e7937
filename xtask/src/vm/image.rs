//! Packs the file system of a virtual machine.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, tempdir};

use super::{Machine, Selection};
use crate::build::Suite;
use crate::shell::{Run, cache, command, repository};

const LIBRARIES: [&str; 7] = [
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
    "libstdc++.so.6",
];

pub fn pack(machine: &Machine, suite: &Suite, selection: &Selection) -> Result<NamedTempFile> {
    let staging = tempdir()?;
    let root = staging.path();
    let installed = cache().join("vm").join(machine.name);
    copy(&repository().join("scripts/vm-init"), &root.join("init"))?;
    copy(&installed.join("busybox"), &root.join("bin/busybox"))?;
    copy(&installed.join("overlay.ko"), &root.join("lib/overlay.ko"))?;
    add_libraries(root, machine.architecture)?;

    copy(&suite.tracer, &root.join("opt/npu-trace"))?;
    for test in &suite.tests {
        copy(&test.path, &root.join("opt/tests").join(&test.name))?;
    }
    command("cp").arg("-a").arg(&suite.standins).arg(root.join("opt/standins")).run()?;
    let kind = if selection.is_smoke_set() { "[ :]smoke_[^:]*$" } else { "." };
    fs::write(root.join("opt/selection"), format!("{kind}\n{}\n", selection.filter.unwrap_or("")))?;

    // Some tests run as another user, whatever the umask is here.
    command("chmod").args(["-R", "a+rX"]).arg(root).run()?;
    let archive = NamedTempFile::new()?;
    let pack = "find . | cpio --create --quiet --format=newc --owner=0:0";
    command("sh").args(["-c", pack]).current_dir(root).stdout(archive.reopen()?).run()?;
    Ok(archive)
}

/// The libraries that the compiler links against, laid out as in Debian.
fn add_libraries(root: &Path, architecture: &str) -> Result<()> {
    let (loader_folder, loader) = match architecture {
        "x86_64" => ("lib64", "ld-linux-x86-64.so.2"),
        _ => ("lib", "ld-linux-aarch64.so.1"),
    };
    let folder = format!("lib/{architecture}-linux-gnu");
    for name in LIBRARIES.into_iter().chain([loader]) {
        let mut compiler = command(format!("{architecture}-linux-gnu-g++"));
        let path = compiler.arg(format!("-print-file-name={name}")).read()?;
        copy(path.trim().as_ref(), &root.join(&folder).join(name))?;
    }
    fs::create_dir_all(root.join(loader_folder))?;
    Ok(symlink(format!("../{folder}/{loader}"), root.join(loader_folder).join(loader))?)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().expect("the path lies under the root"))?;
    fs::copy(from, to).with_context(|| format!("cannot copy {}", from.display()))?;
    Ok(())
}
