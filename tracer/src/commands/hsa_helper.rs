//! `hsa-helper`, and `run --hsa-helper`: putting the embedded helper where a job can load it.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::Args;

use super::output_file::OutputFile;
use super::{Usage, print, print_object};
use crate::base::digest::digest;
use crate::linux::process::effective_user;

static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libnpu_trace_hsa.so"));

#[derive(Args)]
pub struct HsaHelper {
    /// Where to write the library
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Print the variables as JSON
    #[arg(long)]
    json: bool,
}

pub fn hsa_helper(options: &HsaHelper) -> Result<ExitCode> {
    let library = library()?;
    let path = std::path::absolute(&options.output)?;
    let name = loadable_name(&path).map_err(|error| Usage(anyhow!("{error}; choose another")))?;
    let output = OutputFile::open(&path)?;
    // A running job may have the old file mapped, and would crash if that were rewritten.
    let metadata = output.file.metadata()?;
    if !metadata.is_file() || fs::read(&path).ok().as_deref() != Some(library) {
        ensure!(
            metadata.len() == 0,
            "{name} exists, and a job may be using it; remove it first, or choose another path"
        );
        let mut file = output.begin()?;
        file.write_all(library).map_err(|error| {
            anyhow!("cannot write {name}: {error}; make room, or choose another path")
        })?;
        if metadata.is_file() {
            file.set_permissions(Permissions::from_mode(0o644))?;
        }
    }
    let environment = environment(name);
    if options.json {
        return print_object(serde_json::json!({ "path": name, "environment": environment }));
    }
    let line =
        |(name, value): (_, &String)| format!("export {name}='{}'\n", value.replace('\'', r"'\''"));
    print(&environment.iter().map(line).collect::<String>())
}

/// Gives the variables for `run`'s command. The file stays, since its descendants may outlive us.
pub fn install() -> Result<BTreeMap<&'static str, String>> {
    let library = library()?;
    let folder =
        std::path::absolute(std::env::temp_dir())?.join(format!("npu-trace-{}", effective_user()));
    let path = folder.join(format!("libnpu_trace_hsa-{:016x}.so", digest(library.iter().copied())));
    let installed = loadable_name(&path).and_then(|name| {
        prepare_folder(&folder)?;
        if fs::read(&path).ok().as_deref() != Some(library) {
            let draft = path.with_extension(std::process::id().to_string());
            fs::write(&draft, library)?;
            fs::set_permissions(&draft, Permissions::from_mode(0o644))?;
            fs::rename(&draft, &path)?;
        }
        Ok(environment(name))
    });
    installed.map_err(|error| {
        anyhow!(
            "cannot put the HSA helper in {}: {error}; set TMPDIR to another folder",
            folder.display()
        )
    })
}

fn library() -> Result<&'static [u8]> {
    ensure!(
        !LIBRARY.is_empty(),
        "this binary was built without the HSA helper; build it where Rust has the target {}-unknown-linux-gnu installed",
        std::env::consts::ARCH
    );
    Ok(LIBRARY)
}

/// The loader and the runtime split their lists at some characters, and expand others.
fn loadable_name(path: &Path) -> Result<&str> {
    let is_special = |c: char| c.is_whitespace() || c.is_control() || ":;'\"\\$".contains(c);
    let name = path.to_str().filter(|name| !name.contains(is_special));
    name.ok_or_else(|| {
        anyhow!("a library cannot be preloaded from a path with spaces, colons or quotes")
    })
}

/// Whoever could change the folder could put code into the command.
fn prepare_folder(folder: &Path) -> Result<()> {
    let made = DirBuilder::new().mode(0o700).create(folder);
    made.or_else(
        |error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) },
    )?;
    let own = fs::symlink_metadata(folder)?;
    let parent = fs::metadata(folder.join(".."))?;
    let is_ours = own.is_dir() && own.uid() == effective_user() && own.mode() & 0o022 == 0;
    let can_be_swapped = parent.mode() & 0o002 != 0 && parent.mode() & libc::S_ISVTX == 0;
    ensure!(is_ours && !can_be_swapped, "another user can change it");
    // Under sudo the command runs as the invoking user.
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    let name = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: the struct holds only integers, and the name is a C string.
    let flags = unsafe {
        let mut status: libc::statvfs = std::mem::zeroed();
        libc::statvfs(name.as_ptr(), &mut status);
        status.f_flag
    };
    ensure!(flags & libc::ST_NOEXEC == 0, "it is mounted noexec");
    Ok(())
}

/// Both lists name it: old runtimes know only the first, and some programs overwrite that.
fn environment(library: &str) -> BTreeMap<&'static str, String> {
    let extended = |name, separator| {
        let list = std::env::var(name).unwrap_or_default();
        let is_listed = list.split([' ', ':']).any(|entry| entry == library);
        if list.is_empty() {
            (name, library.to_owned())
        } else if is_listed {
            (name, list)
        } else {
            (name, format!("{list}{separator}{library}"))
        }
    };
    BTreeMap::from([
        extended("HSA_TOOLS_LIB", ' '),
        extended("LD_PRELOAD", ':'),
        // Otherwise a runtime that finds rocprofiler-sdk in the process skips tools like ours.
        ("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1".to_owned()),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_helper_is_small_and_runs_on_glibc_2_28() {
        let minor = |text: &[u8]| {
            let version = std::str::from_utf8(text).ok()?.strip_prefix("GLIBC_2.")?;
            version.split('.').next()?.parse::<u32>().ok()
        };
        let newest = LIBRARY.split(|&byte| byte == 0).filter_map(minor).max();
        assert!(newest.is_some_and(|minor| minor <= 28), "{newest:?}");
        assert!(LIBRARY.len() < 128 << 10);
    }

    #[test]
    fn a_folder_that_others_can_change_is_refused() {
        let root = std::env::temp_dir().join(format!("npu-trace-folders-{}", std::process::id()));
        let (open, link) = (root.join("open"), root.join("link"));
        fs::create_dir_all(&open).unwrap();
        fs::set_permissions(&open, Permissions::from_mode(0o777)).unwrap();
        std::os::unix::fs::symlink(&root, &link).unwrap();
        let errors = [open.join("inside"), open, link].map(|path| prepare_folder(&path).err());
        fs::remove_dir_all(root).unwrap();
        for error in errors {
            assert_eq!(error.unwrap().to_string(), "another user can change it");
        }
    }
}
