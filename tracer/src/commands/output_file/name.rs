//! The patterns in the name of a recording.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::inspect::Environment;
use crate::linux::process::uname;
use crate::linux::procfs::Task;

const NO_RANK: &str = "-o has %r, but the process has no rank in its environment; \
                       use %p, or start npu-trace under the launcher";

/// Fills in `%p`, `%h`, `%r` and `%%`, so that the tracers of one job can share a command line.
pub fn expand_name(pattern: &Path, pid: Option<u32>) -> Result<PathBuf> {
    let pid = pid.unwrap_or_else(std::process::id);
    let mut rest = pattern.as_os_str().as_bytes();
    let mut name = Vec::new();
    while let [first, after_first @ ..] = rest {
        let value = match rest {
            [b'%', b'p', ..] => pid.to_string(),
            [b'%', b'h', ..] => uname().0.replace('/', "_"),
            [b'%', b'%', ..] => "%".to_owned(),
            [b'%', b'r', ..] => {
                Environment::of(Task(pid)).rank().context(NO_RANK)?.number.to_string()
            }
            _ => {
                name.push(*first);
                rest = after_first;
                continue;
            }
        };
        name.extend(value.bytes());
        rest = &rest[2..];
    }
    Ok(OsString::from_vec(name).into())
}
