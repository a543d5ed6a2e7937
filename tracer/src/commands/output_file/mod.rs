//! What an output may replace. A recording cannot be made again, so it is never overwritten.
//!
//! How a file is created safely is the job of [`crate::linux::files`].

mod name;

use std::fs::File;
use std::io::{self, Write};
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};

pub use name::expand_name;

use super::Usage;
pub use crate::linux::files::Draft;
use crate::linux::files::{Output, is_locked_by_another};
use crate::recording::is_recording;

/// Added to the name of a recording that makes way for a new one.
const BACKUP_SUFFIX: &str = ".old";

/// An output that may be replaced, and that no other npu-trace is writing.
pub struct OutputFile(Output);

impl OutputFile {
    /// For anything but a recording.
    pub fn open(path: &Path) -> Result<Self> {
        // In `-o *.npt`, the first of the recordings would be taken for the output.
        if is_recording(path) {
            let path = path.display();
            bail!(Usage(anyhow!(
                "{path} is a recording, and would be lost; write to another path"
            )));
        }
        Self::open_and_lock(path)
    }

    pub fn for_recording(path: &Path) -> Result<Self> {
        let output = Self::open_and_lock(path)?;
        let Some(current) = output.path_with_suffix("") else { return Ok(output) };
        let Some(backup) = output.path_with_suffix(BACKUP_SUFFIX) else { return Ok(output) };
        if output.file.metadata()?.len() == 0 {
            return Ok(output);
        }
        let path = path.display();
        // In `run -o train.py -- …`, the user has forgotten the name of the recording.
        for (suffix, file) in [("", &current), (BACKUP_SUFFIX, &backup)] {
            if holds_something_else(file) {
                bail!(Usage(anyhow!(
                    "{path}{suffix} is not a recording, and would be lost; remove it, or give -o another path"
                )));
            }
        }
        ensure!(
            !File::open(backup).is_ok_and(|file| is_locked_by_another(&file)),
            "another npu-trace is writing {path}{BACKUP_SUFFIX}; give -o another path"
        );
        Ok(output)
    }

    fn open_and_lock(path: &Path) -> Result<Self> {
        let shown = path.display();
        if path == "-" || path.as_os_str().as_bytes().ends_with(b"/") {
            bail!(Usage(anyhow!("cannot write {shown}: it names no file; give one")));
        }
        let mut output =
            Output::open(path).map_err(|error| anyhow!("cannot write {shown}: {error}"))?;
        ensure!(
            output.try_lock(),
            "another npu-trace is writing {shown}; give each its own file, as -o job-%h-%p.npt does"
        );
        Ok(Self(output))
    }

    /// Empties the file, to write it in place.
    pub fn begin(self) -> io::Result<File> {
        self.0.begin()
    }

    /// Like [`Self::begin`], but an earlier recording is kept as `FILE.old`.
    pub fn begin_recording(self) -> io::Result<File> {
        self.0.begin_with_backup(BACKUP_SUFFIX)
    }

    /// Leaves the old content alone until the draft is published.
    pub fn draft(self) -> io::Result<Draft> {
        Draft::of(self.0)
    }

    pub fn write_whole(self, bytes: &[u8]) -> io::Result<()> {
        let mut draft = self.draft()?;
        draft.file.write_all(bytes)?;
        draft.publish()
    }

    /// Puts a folder in the place of a file that did not exist before.
    pub fn into_folder(self) -> io::Result<()> {
        self.0.into_folder()
    }
}

impl Deref for OutputFile {
    type Target = Output;

    fn deref(&self) -> &Output {
        &self.0
    }
}

fn holds_something_else(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.len() > 0) && !is_recording(path)
}
