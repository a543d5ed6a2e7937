//! The file in which a database is built.
//!
//! SQLite opens files by path, which would undo the checks on the output's. It cannot write to a
//! pipe either, and a failure halfway would leave nothing of use in place of an earlier export.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use rusqlite::Connection;

/// `/tmp` is often in memory, and a database may take gigabytes.
fn folder() -> PathBuf {
    let chosen = std::env::var_os("TMPDIR").filter(|folder| !folder.is_empty());
    let usual = if Path::new("/var/tmp").is_dir() { "/var/tmp" } else { "/tmp" };
    chosen.unwrap_or(usual.into()).into()
}

pub fn explain(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!(
        "cannot build the database in {}: {error}; set TMPDIR to a folder with room for it",
        folder().display()
    )
}

/// An empty database and its file, which has no name and so cannot be left behind.
pub fn open() -> Result<(Connection, File)> {
    let path = folder().join(format!("npu-trace-{:x}.db", RandomState::new().hash_one(())));
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
    let connection = Connection::open(&path);
    fs::remove_file(&path)?;
    let connection = connection?;
    connection.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE;
         PRAGMA foreign_keys = OFF;",
    )?;
    Ok((connection, file))
}
