//! Writes incident recordings in the background, and keeps their folder under its cap.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::SystemTime;

use anyhow::{Result, anyhow};

use super::Reason;

const PREFIX: &str = "incident-";
const SUFFIX: &str = ".npt";
/// All the ranks of a host tend to fail together, so the queue has room for one of each.
const MAX_QUEUED: usize = 64;

struct Recording {
    file: PathBuf,
    bytes: Vec<u8>,
}

pub struct Folder {
    path: PathBuf,
    queue: Option<SyncSender<Recording>>,
    thread: Option<JoinHandle<()>>,
    written: u64,
}

impl Folder {
    /// Fails now if nothing can be written there, rather than at the first incident.
    pub fn open(path: &Path, max_bytes: u64) -> Result<Self> {
        let trial = path.join(format!(".trial-{}", std::process::id()));
        let tried =
            make(path).and_then(|()| write(&trial, &[])).and_then(|()| fs::remove_file(trial));
        tried.map_err(|error| {
            anyhow!("cannot write to {}: {error}; {}", path.display(), remedy(&error))
        })?;
        let (queue, recordings) = sync_channel(MAX_QUEUED);
        let folder = path.to_owned();
        let thread = std::thread::spawn(move || {
            for Recording { file, bytes } in recordings {
                let name = file.display();
                match make(&folder)
                    .and_then(|()| make_room(&folder, bytes.len() as u64, max_bytes))
                    .and_then(|()| write(&file, &bytes))
                {
                    Ok(()) => log::warn!("incident recorded in {name}"),
                    Err(error) => log::warn!("cannot write {name}: {error}; {}", remedy(&error)),
                }
            }
        });
        Ok(Self { path: path.to_owned(), queue: Some(queue), thread: Some(thread), written: 0 })
    }

    pub fn save(&mut self, pid: u32, reason: Reason, bytes: Vec<u8>) {
        self.written += 1;
        let reason = reason.name();
        let time =
            humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(':', "");
        let file =
            self.path.join(format!("{PREFIX}{time}-{:06}-pid{pid}-{reason}{SUFFIX}", self.written));
        let recording = Recording { file, bytes };
        if self.queue.as_ref().is_some_and(|queue| queue.try_send(recording).is_err()) {
            log::warn!("an incident of pid {pid} is not recorded: the disk is behind");
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // The thread writes what is queued, and ends when it finds the queue closed.
        self.queue = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn make(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn remedy(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::ReadOnlyFilesystem => {
            "choose another --incident-dir, or under systemd add it to ReadWritePaths"
        }
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::Other => {
            "make room for it"
        }
        _ => "choose another --incident-dir",
    }
}

/// Removes the oldest recordings, and nothing that is not ours.
fn make_room(folder: &Path, needed: u64, max_bytes: u64) -> io::Result<()> {
    if needed > max_bytes {
        return Err(io::Error::other("it is larger than --incident-max-size"));
    }
    let ours = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let metadata = entry.metadata().ok()?;
        let is_ours = name.starts_with(PREFIX) && name.ends_with(SUFFIX) && metadata.is_file();
        is_ours.then_some((name, metadata.len()))
    };
    let mut files = Vec::from_iter(fs::read_dir(folder)?.flatten().filter_map(ours));
    // A name begins with its time, so this puts the oldest first.
    files.sort();
    let mut total = needed + files.iter().map(|(_, bytes)| bytes).sum::<u64>();
    for (name, bytes) in files {
        if total > max_bytes {
            fs::remove_file(folder.join(name))?;
            total -= bytes;
        }
    }
    Ok(())
}

/// It holds addresses and arguments of any user's process, so only its owner may read it.
fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?.write_all(bytes)
}
