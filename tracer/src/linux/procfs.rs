//! What `/proc` says of a process or a thread.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::clock::suspended_ns;

/// Fields of `/proc/PID/stat`, numbered as in proc(5).
mod stat {
    pub const STATE: usize = 3;
    pub const PARENT: usize = 4;
    pub const FLAGS: usize = 9;
    pub const THREADS: usize = 20;
    pub const START_TIME: usize = 22;
    pub const EXIT_CODE: usize = 52;
}

const PF_EXITING: u64 = 0x4;
const PF_SIGNALED: u64 = 0x400;
const PF_KTHREAD: u64 = 0x20_0000;
/// A target chooses how long its environment and its list of mappings are.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// A thread, or a process by its main thread. Any thread gives the view of its whole process.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Task(pub u32);

/// A file as `/proc/PID/maps` names it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct FileKey {
    pub device: u64,
    pub inode: u64,
}

#[derive(Clone, PartialEq, Debug)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub executable: bool,
    pub writable: bool,
    pub file: FileKey,
    pub path: PathBuf,
}

impl Mapping {
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let within =
            offset.checked_sub(self.offset).filter(|&within| within < self.end - self.start)?;
        Some(self.start + within)
    }

    /// `None` for memory that no file backs.
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut field = || std::str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = field()?.split_once('-')?;
        let permissions = field()?;
        let offset = hex(field()?)?;
        let (major, minor) = field()?.split_once(':')?;
        let inode = field()?.parse().ok().filter(|&inode| inode != 0)?;
        let path = fields.next()?.trim_ascii_start();
        Some(Self {
            start: hex(start)?,
            end: hex(end)?,
            offset,
            executable: permissions.contains('x'),
            writable: permissions.contains('w'),
            file: FileKey { device: hex(major)? << 32 | hex(minor)?, inode },
            path: OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into(),
        })
    }
}

fn numbered_entries(folder: impl AsRef<Path>) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn all_pids() -> impl Iterator<Item = u32> {
    numbered_entries("/proc")
}

/// Parents come before their children.
pub fn descendants(roots: &[u32]) -> Vec<u32> {
    let mut children = FxHashMap::<u32, Vec<u32>>::default();
    for pid in all_pids() {
        children.entry(Task(pid).parent().unwrap_or(0)).or_default().push(pid);
    }
    let mut found = roots.to_vec();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    found.split_off(roots.len())
}

impl Task {
    pub fn path(self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.0.to_string()).join(name)
    }

    pub fn read(self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(4096);
        fs::File::open(self.path(name))?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Empty if the file cannot be read.
    pub fn text(self, name: &str) -> String {
        String::from_utf8_lossy(&self.read(name).unwrap_or_default()).into_owned()
    }

    pub fn status(self, key: &str) -> Option<String> {
        let status = self.text("status");
        let value = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        Some(value.trim().to_owned())
    }

    /// The second field is a name that may hold spaces and brackets, so we count from its end.
    fn stat(self, number: usize) -> Option<String> {
        let stat = self.text("stat");
        Some(stat.rsplit_once(") ")?.1.split(' ').nth(number - stat::STATE)?.to_owned())
    }

    pub fn process(self) -> Option<u32> {
        self.status("Tgid")?.parse().ok()
    }

    pub fn parent(self) -> Option<u32> {
        self.stat(stat::PARENT)?.parse().ok()
    }

    /// In clock ticks since boot.
    pub fn start_time(self) -> Option<u64> {
        self.stat(stat::START_TIME)?.parse().ok()
    }

    /// The start time on the trace's clock, rounded down.
    pub fn started_ns(self) -> Option<u64> {
        const TICK_NS: u64 = 10_000_000;
        Some((self.start_time()? * TICK_NS).saturating_sub(suspended_ns()))
    }

    /// The wait status of a thread that is ending, unless that is zero.
    pub fn exit_status(self) -> Option<i32> {
        self.stat(stat::EXIT_CODE)?
            .trim()
            .parse()
            .ok()
            .filter(|&status| status != 0 && !self.is_live())
    }

    /// Dead, with every thread gone and every descriptor closed.
    pub fn is_finished(self) -> bool {
        self.stat(stat::STATE)
            .is_none_or(|state| state == "Z" && self.stat(stat::THREADS).as_deref() == Some("1"))
    }

    /// The process's id in each PID namespace, from ours inwards.
    pub fn namespace_pids(self) -> Vec<u32> {
        let pids = self.status("NStgid").unwrap_or_default();
        pids.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
    }

    /// The device and inode of its PID namespace.
    pub fn pid_namespace(self) -> io::Result<(u64, u64)> {
        fs::metadata(self.path("ns/pid")).map(|metadata| (metadata.dev(), metadata.ino()))
    }

    /// The signals that wait for this very thread, a bit for each.
    pub fn pending_signals(self) -> Option<u64> {
        u64::from_str_radix(&self.status("SigPnd")?, 16).ok()
    }

    /// Runs user code, and is not on its way out.
    pub fn is_live(self) -> bool {
        let pending = self.pending_signals();
        let flags = self.stat(stat::FLAGS).and_then(|flags| flags.parse::<u64>().ok());
        pending.is_some_and(|mask| mask & 1 << (libc::SIGKILL - 1) == 0)
            && flags.is_some_and(|flags| flags & (PF_EXITING | PF_SIGNALED | PF_KTHREAD) == 0)
    }

    pub fn threads(self) -> impl Iterator<Item = Task> {
        numbered_entries(self.path("task")).map(Task)
    }

    /// The main thread shows nothing once it has exited, though its process lives on.
    pub fn live_thread(self) -> Option<Task> {
        self.threads().find(|thread| thread.is_live())
    }

    /// The mappings of files.
    pub fn mappings(self) -> io::Result<Vec<Mapping>> {
        Ok(self.read("maps")?.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
    }

    pub fn open_files(self) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(self.path("fd")).into_iter().flatten().flatten();
        entries.filter_map(|entry| fs::read_link(entry.path()).ok())
    }
}
