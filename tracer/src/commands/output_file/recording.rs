//! The file of a new recording. An earlier one cannot be made again, so it is never overwritten.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

use super::{OutputFile, open_at, path_in};
use crate::commands::Usage;
use crate::inspect::Identity;
use crate::linux::process::uname;
use crate::linux::procfs::Task;
use crate::recording::is_recording;

/// Fills in `%p`, `%h`, `%r` and `%%`, so that the tracers of one job can share a command line.
pub fn expand_name(pattern: &Path, pid: Option<u32>) -> Result<PathBuf> {
    let pid = pid.unwrap_or_else(std::process::id);
    let (mut rest, mut name) = (pattern.as_os_str().as_bytes(), Vec::new());
    while let [first, after_first @ ..] = rest {
        let value = match rest {
            [b'%', b'p', ..] => pid.to_string(),
            [b'%', b'h', ..] => uname().0.replace('/', "_"),
            [b'%', b'%', ..] => "%".to_owned(),
            [b'%', b'r', ..] => Identity::of(Task(pid), &[]).rank.map(|rank| rank.to_string()).context(
                "-o has %r, but the process has no rank in its environment; use %p, or start npu-trace under the launcher",
            )?,
            _ => {
                name.push(*first);
                rest = after_first;
                continue;
            }
        };
        name.extend(value.bytes());
        rest = &rest[2..];
    }
    Ok(OsString::from_vec(name).into())
}

fn name_for_earlier(name: &OsString) -> OsString {
    OsString::from_iter([name.as_os_str(), ".old".as_ref()])
}

fn holds_something_else(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.len() > 0) && !is_recording(path)
}

/// A file system that cannot lock is still worth writing to.
fn is_locked_by_another(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

impl OutputFile {
    pub fn for_recording(path: &Path) -> Result<Self> {
        let output = Self::open_any(path)?.locked(path)?;
        let Some((folder, name)) = &output.place else { return Ok(output) };
        if output.file.metadata()?.len() == 0 {
            return Ok(output);
        }
        // In `run -o train.py -- …`, the name of the recording has been forgotten.
        let earlier = path_in(folder, &name_for_earlier(name));
        for (suffix, file) in [("", path_in(folder, name)), (".old", earlier.clone())] {
            if holds_something_else(&file) {
                let path = path.display();
                bail!(Usage(anyhow!(
                    "{path}{suffix} is not a recording, and would be lost; remove it, or give -o another path"
                )));
            }
        }
        if File::open(earlier).is_ok_and(|file| is_locked_by_another(&file)) {
            bail!("another npu-trace is writing {}.old; give -o another path", path.display());
        }
        Ok(output)
    }

    /// The lock lasts for as long as the file is open.
    pub(super) fn locked(mut self, path: &Path) -> Result<Self> {
        let Some((folder, name)) = &self.place else { return Ok(self) };
        let inode = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|it| it.ino());
        // Between our opening and locking it, the other may have moved it aside.
        if is_locked_by_another(&self.file)
            || inode(self.file.metadata()) != inode(path_in(folder, name).metadata())
        {
            self.is_new = false;
            bail!(
                "another npu-trace is writing {}; give each its own file, as -o job-%h-%p.npt does",
                path.display()
            );
        }
        Ok(self)
    }

    /// Like [`Self::begin`], but an earlier recording is kept as `FILE.old`.
    pub fn begin_recording(mut self) -> io::Result<File> {
        let Some((folder, name)) = &self.place else { return self.begin() };
        if self.file.metadata()?.len() == 0 {
            return self.begin();
        }
        let (current, earlier) = (path_in(folder, name), name_for_earlier(name));
        if fs::rename(&current, path_in(folder, &earlier)).is_ok() {
            self.file = open_at(folder, name, libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL)?;
            if is_locked_by_another(&self.file) {
                return Err(io::Error::other("another npu-trace has taken the file"));
            }
        } else {
            // A file that is mounted into a container can be written, but not moved.
            let _ = fs::remove_file(path_in(folder, &earlier));
            let mut copy =
                open_at(folder, &earlier, libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL)?;
            super::hand_to_user(&copy);
            io::copy(&mut File::open(current)?, &mut copy)?;
        }
        self.begin()
    }
}
