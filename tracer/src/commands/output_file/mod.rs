//! Creating a file as root in a folder that others may write to.

mod draft;
mod recording;

use std::ffi::{CString, OsString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};

pub use draft::Draft;
pub use recording::expand_name;

use super::Usage;
use crate::linux::new_fd;
use crate::linux::process::{effective_user, invoking_user};
use crate::recording::is_recording;

/// Open, but with its old content still whole.
pub struct OutputFile {
    pub file: File,
    /// The folder and name of a regular file. One that the shell opened for us has none.
    place: Option<(File, OsString)>,
    /// We made it, and remove it again if nothing comes of it.
    is_new: bool,
}

fn open_at(folder: &File, name: &OsString, flags: i32) -> io::Result<File> {
    let name = CString::new(name.as_bytes())?;
    // SAFETY: the name is a C string, and the call returns a new descriptor.
    unsafe {
        new_fd(libc::openat(folder.as_raw_fd(), name.as_ptr(), flags | libc::O_CLOEXEC, 0o600))
    }
    .map(File::from)
}

fn path_in(folder: &File, name: &OsString) -> PathBuf {
    Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name)
}

fn is_trusted(owner: u32) -> bool {
    owner == 0
        || owner == effective_user()
        || invoking_user().is_some_and(|(user, _)| user == owner)
}

/// Some network and container file systems cannot do this, and are still worth writing to.
fn hand_to_user(file: &File) {
    let _ = file.set_permissions(Permissions::from_mode(0o600));
    if let Some((user, group)) = invoking_user() {
        let _ = std::os::unix::fs::fchown(file, Some(user), Some(group));
    }
}

impl OutputFile {
    /// For anything but a recording. In `-o *.npt`, the first of them would be taken for the output.
    pub fn open(path: &Path) -> Result<Self> {
        if is_recording(path) {
            let path = path.display();
            bail!(Usage(anyhow!(
                "{path} is a recording, and would be lost; write to another path"
            )));
        }
        Self::open_any(path)?.locked(path)
    }

    fn open_any(path: &Path) -> Result<Self> {
        if path == "-" || path.as_os_str().as_bytes().ends_with(b"/") {
            bail!(Usage(anyhow!("cannot write {}: it names no file; give one", path.display())));
        }
        Self::walk(path).map_err(|error| {
            let remedy = if error.is::<io::Error>() {
                "; give a file in a folder that exists and can be written"
            } else {
                ""
            };
            anyhow!("cannot write {}: {error}{remedy}", path.display())
        })
    }

    /// Goes down the path by descriptors, so that nothing can be swapped after it was checked.
    fn walk(path: &Path) -> Result<Self> {
        let names = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let mut remaining = names(&std::path::absolute(path)?);
        let mut folder = File::open("/")?;
        let mut links = 0;
        while let Some(name) = remaining.pop() {
            let is_last = remaining.is_empty();
            let found = match open_at(&folder, &name, libc::O_PATH | libc::O_NOFOLLOW) {
                Err(error) if is_last && error.kind() == io::ErrorKind::NotFound => {
                    let file =
                        open_at(&folder, &name, libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL)?;
                    return Ok(Self { file, place: Some((folder, name)), is_new: true });
                }
                found => found?,
            };
            let mut metadata = found.metadata()?;
            let (mut found, is_named) = (found, !metadata.is_symlink());
            if metadata.is_symlink() {
                links += 1;
                ensure!(links < 40, "it has too many symlinks; choose another path");
                ensure!(
                    is_trusted(metadata.uid()),
                    "{} is a symlink that another user made; choose another path",
                    name.display()
                );
                // The links in /proc lead to open files, and have no text that could be followed.
                if metadata.dev() != fs::metadata("/proc")?.dev() {
                    remaining.extend(names(&fs::read_link(path_in(&folder, &name))?));
                    continue;
                }
                found = open_at(&folder, &name, libc::O_PATH)?;
                metadata = found.metadata()?;
            }
            if is_last {
                ensure!(
                    !metadata.is_file() || is_trusted(metadata.uid()),
                    "it belongs to another user; choose another path"
                );
                let file = File::options()
                    .write(true)
                    .append(!is_named && metadata.is_file())
                    .open(format!("/proc/self/fd/{}", found.as_raw_fd()))?;
                let place = (is_named && metadata.is_file()).then_some((folder, name));
                return Ok(Self { file, place, is_new: false });
            }
            folder = found;
        }
        bail!("it names no file; give one")
    }

    /// Empties the file and hands it to the user, now that there is something to write.
    pub fn begin(mut self) -> io::Result<File> {
        if self.place.is_some() {
            self.file.set_len(0)?;
            hand_to_user(&self.file);
        }
        self.is_new = false;
        self.file.try_clone()
    }

    /// Puts a folder in the place of a file that did not exist before.
    pub fn into_folder(mut self) -> io::Result<()> {
        let (parent, name) =
            self.place.take().filter(|_| self.is_new).ok_or(io::ErrorKind::AlreadyExists)?;
        fs::remove_file(path_in(&parent, &name))?;
        fs::DirBuilder::new().mode(0o700).create(path_in(&parent, &name))?;
        if let Some((user, group)) = invoking_user() {
            let folder = open_at(&parent, &name, libc::O_DIRECTORY | libc::O_NOFOLLOW)?;
            let _ = std::os::unix::fs::fchown(folder, Some(user), Some(group));
        }
        Ok(())
    }

    fn remove_if_new(&mut self) {
        if let Some((folder, name)) = self.place.as_ref().filter(|_| self.is_new) {
            let _ = fs::remove_file(path_in(folder, name));
        }
        self.is_new = false;
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        self.remove_if_new();
    }
}
