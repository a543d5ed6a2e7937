//! Opening files as root, at paths that other users control.

mod draft;
mod output;
mod root;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

pub use draft::Draft;
pub use output::{Output, is_locked_by_another};
pub use root::{Root, RootId};

/// Finds a file without opening it, since opening a device or a pipe could do something or block.
/// The result can be asked for its metadata, and be given to [`open_located`].
pub fn locate(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// Opens a located file for reading. Anything but a regular file is `Unsupported`.
pub fn open_located(located: &File) -> io::Result<File> {
    open_regular(located, OFlags::empty())
}

fn open_regular(located: &File, flags: OFlags) -> io::Result<File> {
    if !located.metadata()?.is_file() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let flags = flags | OFlags::RDONLY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path_of(located), flags, Mode::empty())?.into())
}

/// A path that leads to this very file, whatever has become of its name.
fn path_of(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}
