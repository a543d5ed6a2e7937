//! The kernel's notices of forks, execs, exits and new code, for the whole host.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::base::bytes::little_endian;
use crate::linux::{cpu_count, perf};
use crate::probes::host;

const SOFTWARE_DUMMY: u64 = 9;
const SAMPLE_TIME: u64 = 4;
const RECORD_MMAP: u32 = 1;
const RECORD_LOST: u32 = 2;
const RECORD_COMM: u32 = 3;
const RECORD_EXIT: u32 = 4;
const RECORD_FORK: u32 = 7;
const MISC_COMM_EXEC: u16 = 1 << 13;

pub struct Change {
    pub time_ns: u64,
    pub pid: u32,
    pub what: What,
}

pub enum What {
    Born {
        parent: u32,
    },
    Exec,
    Mapped {
        start: u64,
        path: PathBuf,
    },
    ThreadEnded {
        tid: u32,
    },
    /// Notices were lost, so anything may have happened.
    Unknown,
}

pub struct Changes {
    /// One for each CPU that is online.
    rings: Vec<perf::Ring>,
}

impl Changes {
    pub fn open() -> io::Result<Self> {
        if host::is_withheld("mmap_records") {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let ring_bytes = if cpu_count() > 32 { 64 << 10 } else { 256 << 10 };
        let mut rings = Vec::new();
        for cpu in 0..cpu_count() {
            match perf::open(&mut attributes(), -1, cpu as i32) {
                Ok(event) => rings.push(perf::Ring::map(event, ring_bytes)?),
                Err(offline) if offline.raw_os_error() == Some(libc::ENODEV) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self { rings })
    }

    pub fn fds(&self) -> impl Iterator<Item = RawFd> {
        self.rings.iter().map(|ring| ring.as_fd().as_raw_fd())
    }

    /// In order of time.
    pub fn take(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        // While the rings are read one by one, a process may be born on a CPU that was read already
        // and go on to map code on one that was not. Another pass finds its birth.
        for _ in 0..4 {
            let before = changes.len();
            for ring in &mut self.rings {
                changes.extend(ring.take().iter().filter_map(parse));
            }
            if changes.len() == before {
                break;
            }
        }
        changes.sort_by_key(|change| change.time_ns);
        changes
    }
}

/// An event that counts nothing, and wakes us for each notice. Notices end with their time.
fn attributes() -> perf::Attributes {
    let mut attributes = perf::attributes(perf::TYPE_SOFTWARE, SOFTWARE_DUMMY);
    attributes.set_mmap(1);
    attributes.set_comm(1);
    attributes.set_task(1);
    attributes.set_watermark(1);
    attributes.__bindgen_anon_2.wakeup_watermark = 1;
    attributes.set_sample_id_all(1);
    attributes.sample_type = SAMPLE_TIME;
    attributes.set_use_clockid(1);
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes
}

/// `None` for a notice of no interest. The layouts are those in `perf_event_open(2)`.
fn parse(record: perf::Record) -> Option<Change> {
    let bytes = record.bytes;
    let id_at = |offset| little_endian(bytes, offset, 4).map(|id| id as u32);
    let pid = id_at(8)?;
    let what = match record.kind {
        // A new thread is announced as a fork too, but its id differs from that of its process.
        RECORD_FORK if id_at(16)? == pid => What::Born { parent: id_at(12)? },
        RECORD_EXIT => What::ThreadEnded { tid: id_at(16)? },
        RECORD_COMM if record.misc & MISC_COMM_EXEC != 0 => What::Exec,
        RECORD_MMAP => {
            let path = bytes.get(40..)?.split(|&byte| byte == 0).next()?;
            // A JIT maps anonymous code all the time, under names such as `//anon`.
            if !path.starts_with(b"/") || path.starts_with(b"//") {
                return None;
            }
            let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
            What::Mapped {
                start: little_endian(bytes, 16, 8)?,
                path: OsStr::from_bytes(path).into(),
            }
        }
        RECORD_LOST => What::Unknown,
        _ => return None,
    };
    let time_ns = little_endian(bytes, bytes.len() - 8, 8)?;
    Some(Change { time_ns, pid, what })
}
