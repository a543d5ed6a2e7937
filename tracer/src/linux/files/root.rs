//! Files by the names that another process has for them.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::Errno;

use super::{locate, open_regular, path_of};
use crate::linux::procfs::Task;

/// Files in these look regular, but a read may block for ever or act on a device.
const KERNEL_FILE_SYSTEMS: [u32; 4] = [
    libc::PROC_SUPER_MAGIC as u32,
    libc::SYSFS_MAGIC as u32,
    libc::DEBUGFS_MAGIC as u32,
    libc::TRACEFS_MAGIC as u32,
];

/// The root folder of a process. It is held open, so it outlives the process.
pub struct Root {
    folder: File,
    pub id: RootId,
}

/// Equal for processes to which each path means the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RootId {
    mount: u64,
    inode: u64,
}

impl Root {
    pub fn of(task: Task) -> io::Result<Self> {
        Self::at(&task.path("root"))
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        let folder = locate(path)?;
        let wanted = StatxFlags::MNT_ID | StatxFlags::INO;
        let status = rustix::fs::statx(&folder, c"", AtFlags::EMPTY_PATH, wanted)?;
        Ok(Self { folder, id: RootId { mount: status.stx_mnt_id, inode: status.stx_ino } })
    }

    /// Opens a regular file for reading. Neither a symlink nor `..` leads out of the root.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let look_up = || rustix::fs::openat2(&self.folder, path, flags, Mode::empty(), confined);
        // The kernel gives up on a `..` if anything on the host was renamed or mounted meanwhile.
        let mut tries = std::iter::repeat_with(look_up).take(8);
        let outcome = tries.find(|outcome| !matches!(outcome, Err(Errno::AGAIN)));
        let located = File::from(outcome.unwrap_or(Err(Errno::AGAIN))?);
        if KERNEL_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(&located)?.f_type as u32)) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // The file's owner could keep a blocking open waiting, by holding a lease on it.
        open_regular(&located, OFlags::NONBLOCK)
    }

    /// `/proc` gives the paths of a process under `chroot` with the way to its root in front.
    /// This takes that off.
    pub fn path_inside<'a>(&self, path: &'a Path) -> &'a Path {
        let way_to_root = fs::read_link(path_of(&self.folder)).unwrap_or_default();
        path.strip_prefix(way_to_root).unwrap_or(path)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use npu_trace_tests::tempdir;

    use super::*;

    #[test]
    fn no_path_leads_out_of_the_root() {
        let outside = tempdir().unwrap();
        let inside = outside.path().join("root");
        fs::create_dir(&inside).unwrap();
        fs::write(outside.path().join("file"), "outside").unwrap();
        fs::write(inside.join("file"), "inside").unwrap();
        symlink("/file", inside.join("absolute")).unwrap();
        symlink("../file", inside.join("upwards")).unwrap();
        symlink(outside.path().join("file"), inside.join("escape")).unwrap();

        let root = Root::at(&inside).unwrap();
        let read = |path: &str| root.open(Path::new(path)).and_then(io::read_to_string);
        for path in ["file", "/file", "../file", "/absolute", "upwards"] {
            assert_eq!(read(path).unwrap(), "inside", "{path}");
        }
        assert_eq!(read("escape").unwrap_err().kind(), io::ErrorKind::NotFound);
        let mapped = inside.canonicalize().unwrap().join("lib/a.so");
        assert_eq!(root.path_inside(&mapped), Path::new("lib/a.so"));
    }

    #[test]
    fn only_ordinary_files_are_opened() {
        let folder = tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, Mode::RWXU).unwrap();
        let root = Root::at(Path::new("/")).unwrap();
        for path in [&pipe, folder.path(), Path::new("/dev/null"), Path::new("/proc/self/stat")] {
            assert_eq!(root.open(path).unwrap_err().kind(), io::ErrorKind::Unsupported, "{path:?}");
        }
    }
}
