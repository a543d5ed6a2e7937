//! Where things are, and how other programs are run.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the repository")
}

pub fn path_from(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).and_then(|path| std::path::absolute(path).ok())
}

pub fn home() -> PathBuf {
    path_from("HOME").unwrap_or_default()
}

/// Where `scripts/setup` installs.
pub fn cache() -> PathBuf {
    path_from("NPU_TRACE_CACHE").unwrap_or_else(|| home().join(".cache/npu-trace"))
}

/// A command that starts in the repository's root.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(repository()).env("NPU_TRACE_CACHE", cache());
    command
}

/// Runs the scripts of `scripts/setup.d` with these topics, or all of them.
pub fn setup(topics: &[&str]) -> Result<()> {
    command(repository().join("scripts/setup")).args(topics).run()
}

/// Every file under `folder`, sorted, without build output and hidden folders.
pub fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = vec![];
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let entry = entry?;
        let name = entry.file_name();
        if !entry.file_type()?.is_dir() {
            files.push(entry.path());
        } else if name != "target" && !name.as_encoded_bytes().starts_with(b".") {
            files.extend(files_under(&entry.path())?);
        }
    }
    files.sort();
    Ok(files)
}

pub fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension() == Some(OsStr::new(extension))
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn is_root() -> bool {
    fs::metadata("/proc/self").is_ok_and(|own| own.uid() == 0)
}

/// A command that runs as root with our environment.
pub fn as_root(program: impl AsRef<OsStr>) -> Command {
    if is_root() {
        return command(program);
    }
    // `sudo` replaces PATH even with -E.
    let path = format!("PATH={}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default());
    let mut sudo = command("sudo");
    sudo.args(["-E", "env", &path]).arg(program);
    sudo
}

pub trait Run {
    /// Fails unless the command succeeds.
    fn run(&mut self) -> Result<()>;
    /// The same, and gives its stdout.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start `{}`", words(self)))?;
        ensure!(status.success(), "`{}` ended with {status}", words(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start `{}`", words(self)))?;
        ensure!(output.status.success(), "`{}` ended with {}", words(self), output.status);
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn words(command: &Command) -> String {
    let all = std::iter::once(command.get_program()).chain(command.get_args());
    all.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
}
