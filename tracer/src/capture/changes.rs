//! The kernel's notices of forks, execs, exits and new code, for the whole host.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use crate::base::bytes::little_endian;
use crate::linux::{SharedMemory, cpu_count, page_size, perf};
use crate::probes::host;

const SOFTWARE_DUMMY: u64 = 9;
const SAMPLE_TIME: u64 = 4;
const RECORD_MMAP: u64 = 1;
const RECORD_LOST: u64 = 2;
const RECORD_COMM: u64 = 3;
const RECORD_EXIT: u64 = 4;
const RECORD_FORK: u64 = 7;
const MISC_COMM_EXEC: u64 = 1 << 13;
const DATA_HEAD: usize = 1024;
const DATA_TAIL: usize = 1032;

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
    buffers: Vec<(OwnedFd, SharedMemory)>,
    bytes: usize,
}

impl Changes {
    pub fn open() -> io::Result<Self> {
        if host::is_withheld("mmap_records") {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let bytes = page_size().max(if cpu_count() > 32 { 64 << 10 } else { 256 << 10 });
        let mut buffers = Vec::new();
        for cpu in 0..cpu_count() {
            let mut attributes = perf::attributes(perf::TYPE_SOFTWARE, SOFTWARE_DUMMY);
            (attributes.sample_type, attributes.clockid) = (SAMPLE_TIME, libc::CLOCK_MONOTONIC);
            attributes.__bindgen_anon_2.wakeup_watermark = 1;
            use perf::Attributes as A;
            for set in [
                A::set_mmap,
                A::set_comm,
                A::set_task,
                A::set_watermark,
                A::set_sample_id_all,
                A::set_use_clockid,
            ] {
                set(&mut attributes, 1);
            }
            match perf::open(&mut attributes, -1, cpu as i32) {
                Ok(event) => {
                    let memory = SharedMemory::map(event.as_fd(), 0, page_size() + bytes, true)?;
                    buffers.push((event, memory));
                }
                Err(offline) if offline.raw_os_error() == Some(libc::ENODEV) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self { buffers, bytes })
    }

    pub fn fds(&self) -> impl Iterator<Item = RawFd> {
        self.buffers.iter().map(|(event, _)| event.as_raw_fd())
    }

    /// In order of time.
    pub fn take(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        // A child's notices may be on a CPU that is read after its birth was missed on another.
        for _ in 0..4 {
            let before = changes.len();
            self.buffers.iter().for_each(|(_, memory)| self.drain(memory, &mut changes));
            if changes.len() == before {
                break;
            }
        }
        changes.sort_by_key(|change| change.time_ns);
        changes
    }

    fn drain(&self, memory: &SharedMemory, changes: &mut Vec<Change>) {
        let head = memory.word(DATA_HEAD).load(Ordering::Acquire);
        let tail = memory.word(DATA_TAIL).load(Ordering::Relaxed);
        let (start, length) = (tail as usize % self.bytes, (head - tail) as usize);
        let first = length.min(self.bytes - start);
        // SAFETY: the kernel keeps off the bytes between the tail and the head.
        let bytes = unsafe {
            [memory.bytes(page_size() + start, first), memory.bytes(page_size(), length - first)]
                .concat()
        };
        memory.word(DATA_TAIL).store(head, Ordering::Release);
        let mut rest = &bytes[..];
        while let Some(size) = little_endian(rest, 6, 2).filter(|&size| size >= 16)
            && let Some(record) = rest.split_off(..size as usize)
        {
            changes.extend(parse(record));
        }
    }
}

fn parse(record: &[u8]) -> Option<Change> {
    let id = |offset| little_endian(record, offset, 4).map(|id| id as u32);
    let what = match little_endian(record, 0, 4)? {
        RECORD_FORK if id(8) == id(16) => What::Born { parent: id(12)? },
        RECORD_EXIT => What::ThreadEnded { tid: id(16)? },
        RECORD_COMM if little_endian(record, 4, 2)? & MISC_COMM_EXEC != 0 => What::Exec,
        RECORD_MMAP => {
            let path = record.get(40..)?.split(|&byte| byte == 0).next()?;
            // A JIT maps anonymous code all the time.
            if !path.starts_with(b"/") || path.starts_with(b"//") {
                return None;
            }
            let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
            What::Mapped {
                start: little_endian(record, 16, 8)?,
                path: OsStr::from_bytes(path).into(),
            }
        }
        RECORD_LOST => What::Unknown,
        _ => return None,
    };
    Some(Change { time_ns: little_endian(record, record.len() - 8, 8)?, pid: id(8)?, what })
}
