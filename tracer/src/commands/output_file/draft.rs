//! An output that takes the place of the earlier one only when it is whole.

use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;

use super::{OutputFile, hand_to_user, open_at, path_in};
use crate::linux::checked;

pub struct Draft {
    pub file: File,
    /// What it is to replace. Without that, it is written in place.
    replaces: Option<OutputFile>,
}

impl OutputFile {
    /// The draft has no name, so nothing of it is left however we end. Pipes and devices, and files
    /// in a folder that cannot hold such a draft, are written in place.
    pub fn draft(mut self) -> io::Result<Draft> {
        let nameless = self.place.as_ref().and_then(|(folder, _)| {
            open_at(folder, &".".into(), libc::O_TMPFILE | libc::O_RDWR).ok()
        });
        let Some(file) = nameless else { return Ok(Draft { file: self.begin()?, replaces: None }) };
        hand_to_user(&file);
        self.remove_if_new();
        Ok(Draft { file, replaces: Some(self) })
    }

    pub fn write_whole(self, bytes: &[u8]) -> io::Result<()> {
        let mut draft = self.draft()?;
        draft.file.write_all(bytes)?;
        draft.publish()
    }
}

impl Draft {
    pub fn publish(mut self) -> io::Result<()> {
        let Some(earlier) = self.replaces.take() else { return Ok(()) };
        let Some((folder, name)) = &earlier.place else { return Ok(()) };
        let passing = OsString::from(format!(".npu-trace-{}", std::process::id()));
        let renamed = self.link(folder, &passing).and_then(|()| {
            fs::rename(path_in(folder, &passing), path_in(folder, name))
                .inspect_err(|_| _ = fs::remove_file(path_in(folder, &passing)))
        });
        // A file that is mounted into a container can be written, but not replaced.
        if renamed.is_err() && path_in(folder, name).exists() {
            self.file.rewind()?;
            return io::copy(&mut self.file, &mut earlier.begin()?).map(drop);
        }
        renamed
    }

    fn link(&self, folder: &File, name: &OsString) -> io::Result<()> {
        let from = CString::new(format!("/proc/self/fd/{}", self.file.as_raw_fd()))?;
        let (to, folder) = (CString::new(name.as_bytes())?, folder.as_raw_fd());
        // SAFETY: both names are C strings.
        checked(unsafe {
            libc::linkat(
                libc::AT_FDCWD,
                from.as_ptr(),
                folder,
                to.as_ptr(),
                libc::AT_SYMLINK_FOLLOW,
            )
        })
        .map(drop)
    }
}
