//! Creating a file as root in a folder that others may write to.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::path_of;
use crate::linux::process::{effective_user, invoking_user};

/// The kernel's own limit for one path.
const MAX_SYMLINKS: usize = 40;
const CREATE_NEW: OFlags = OFlags::WRONLY.union(OFlags::CREATE).union(OFlags::EXCL);

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{0}; give a file in a folder that exists and can be written")]
    Io(#[from] io::Error),
    #[error("it has too many symlinks; choose another path")]
    TooManySymlinks,
    #[error("{} is a symlink that another user made; choose another path", name.display())]
    ForeignSymlink { name: OsString },
    #[error("it belongs to another user; choose another path")]
    ForeignFile,
    #[error("it names no file; give one")]
    NoFile,
}

/// A file that is open for writing, with its old content still whole.
pub struct Output {
    pub file: File,
    /// Where a regular file is. Pipes, devices and files that the shell opened for us have none.
    pub(super) entry: Option<Entry>,
    /// We made it, and remove it again if nothing comes of it.
    is_new: bool,
}

/// A name in a folder. The folder is held open, so that nobody can swap it for another.
pub(super) struct Entry {
    pub folder: File,
    pub name: OsString,
}

impl Entry {
    pub fn path(&self) -> PathBuf {
        path_in(&self.folder, &self.name)
    }

    fn name_with(&self, suffix: &str) -> OsString {
        OsString::from_iter([self.name.as_os_str(), suffix.as_ref()])
    }
}

impl Output {
    /// Goes down the path by descriptors, so that nothing can be swapped after it was checked.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let last_first = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let mut remaining = last_first(&std::path::absolute(path)?);
        let mut folder = File::open("/")?;
        let mut symlinks = 0;
        while let Some(name) = remaining.pop() {
            let is_last = remaining.is_empty();
            let mut found = match open_at(&folder, &name, OFlags::PATH | OFlags::NOFOLLOW) {
                Err(error) if is_last && error.kind() == io::ErrorKind::NotFound => {
                    let file = open_at(&folder, &name, CREATE_NEW)?;
                    return Ok(Self { file, entry: Some(Entry { folder, name }), is_new: true });
                }
                found => found?,
            };
            let metadata = found.metadata()?;
            if metadata.is_symlink() {
                symlinks += 1;
                if symlinks == MAX_SYMLINKS {
                    return Err(OpenError::TooManySymlinks);
                }
                if !is_trusted(metadata.uid()) {
                    return Err(OpenError::ForeignSymlink { name });
                }
                if metadata.dev() != fs::metadata("/proc")?.dev() {
                    remaining.extend(last_first(&fs::read_link(path_in(&folder, &name))?));
                    continue;
                }
                // The links in /proc lead to open files, and have no text that could be followed.
                found = open_at(&folder, &name, OFlags::PATH)?;
            }
            if is_last {
                let entry = (!metadata.is_symlink()).then_some(Entry { folder, name });
                return Self::open_existing(&found, entry);
            }
            folder = found;
        }
        Err(OpenError::NoFile)
    }

    fn open_existing(located: &File, entry: Option<Entry>) -> Result<Self, OpenError> {
        let metadata = located.metadata()?;
        if metadata.is_file() && !is_trusted(metadata.uid()) {
            return Err(OpenError::ForeignFile);
        }
        // With `-o /dev/stdout >> log`, the shell has decided what stays of the file.
        let appends = metadata.is_file() && entry.is_none();
        let file = File::options().write(true).append(appends).open(path_of(located))?;
        Ok(Self { file, entry: entry.filter(|_| metadata.is_file()), is_new: false })
    }

    /// Takes a lock that lasts for as long as the file is open. False if another process has it.
    pub fn try_lock(&mut self) -> bool {
        let Some(entry) = &self.entry else { return true };
        let inode = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|found| found.ino());
        // Between our opening and locking it, the other process may have moved it aside.
        let is_ours = !is_locked_by_another(&self.file)
            && inode(self.file.metadata()) == inode(entry.path().metadata());
        self.is_new &= is_ours;
        is_ours
    }

    /// A path to a regular file's name with `suffix` added, in the very folder that was checked.
    pub fn path_with_suffix(&self, suffix: &str) -> Option<PathBuf> {
        let entry = self.entry.as_ref()?;
        Some(path_in(&entry.folder, &entry.name_with(suffix)))
    }

    /// Empties the file and hands it to the user, now that there is something to write.
    pub fn begin(mut self) -> io::Result<File> {
        if self.entry.is_some() {
            self.file.set_len(0)?;
            hand_to_user(&self.file);
        }
        self.is_new = false;
        self.file.try_clone()
    }

    /// Like [`Self::begin`], but the old content is kept under the name with `suffix` added.
    pub fn begin_with_backup(mut self, suffix: &str) -> io::Result<File> {
        let Some(entry) = &self.entry else { return self.begin() };
        if self.file.metadata()?.len() == 0 {
            return self.begin();
        }
        let backup_name = entry.name_with(suffix);
        let backup = path_in(&entry.folder, &backup_name);
        if fs::rename(entry.path(), &backup).is_ok() {
            self.file = open_at(&entry.folder, &entry.name, CREATE_NEW)?;
            if is_locked_by_another(&self.file) {
                return Err(io::Error::other("another npu-trace has taken the file"));
            }
        } else {
            // A file that is mounted into a container can be written, but not moved.
            let _ = fs::remove_file(backup);
            let mut copy = open_at(&entry.folder, &backup_name, CREATE_NEW)?;
            hand_to_user(&copy);
            io::copy(&mut File::open(path_of(&self.file))?, &mut copy)?;
        }
        self.begin()
    }

    /// Puts a folder in the place of a file that did not exist before.
    pub fn into_folder(mut self) -> io::Result<()> {
        let entry =
            self.entry.take().filter(|_| self.is_new).ok_or(io::ErrorKind::AlreadyExists)?;
        fs::remove_file(entry.path())?;
        rustix::fs::mkdirat(&entry.folder, &entry.name, Mode::RWXU)?;
        if let Some((user, group)) = invoking_user() {
            let created =
                open_at(&entry.folder, &entry.name, OFlags::DIRECTORY | OFlags::NOFOLLOW)?;
            let _ = std::os::unix::fs::fchown(created, Some(user), Some(group));
        }
        Ok(())
    }

    pub(super) fn remove_if_new(&mut self) {
        if let Some(entry) = self.entry.as_ref().filter(|_| self.is_new) {
            let _ = fs::remove_file(entry.path());
        }
        self.is_new = false;
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.remove_if_new();
    }
}

/// Takes the lock if it is free. A file system that cannot lock is still worth writing to.
pub fn is_locked_by_another(file: &File) -> bool {
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

pub(super) fn open_at(folder: &File, name: &OsStr, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::openat(folder, name, flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR)?.into())
}

fn path_in(folder: &File, name: &OsStr) -> PathBuf {
    path_of(folder).join(name)
}

fn is_trusted(owner: u32) -> bool {
    owner == 0
        || owner == effective_user()
        || invoking_user().is_some_and(|(user, _)| user == owner)
}

/// Some network and container file systems cannot do this, and are still worth writing to.
pub(super) fn hand_to_user(file: &File) {
    let _ = file.set_permissions(Permissions::from_mode(0o600));
    if let Some((user, group)) = invoking_user() {
        let _ = std::os::unix::fs::fchown(file, Some(user), Some(group));
    }
}
