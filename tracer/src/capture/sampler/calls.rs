//! Which runtime call a stack is in, and whether its thread ever makes that call again.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::catalog::{Api, Kind};
use crate::inspect::AddressSpace;
use crate::linux::perf;
use crate::linux::process::read_memory;
use crate::linux::procfs::Task;
use crate::linux::shield::in_unkillable_child;

#[derive(Clone)]
pub struct Call {
    pub api: Arc<Api>,
    /// The address of its function.
    pub entry: u64,
}

impl Call {
    /// The outermost one, which is the one that the program made.
    pub fn in_stack(space: &AddressSpace, addresses: &[u64]) -> Option<Self> {
        addresses.iter().rev().find_map(|&address| {
            let (file, offset) = space.locate(address)?;
            let mut functions = file.contents.functions.iter();
            let function =
                functions.find(|function| offset.wrapping_sub(function.offset) < function.size)?;
            let start = address.checked_sub(offset - function.offset)?;
            Some(Self { api: function.api.clone(), entry: start })
        })
    }

    /// Whether making this call shows progress. Watchdogs make the other calls all through a hang.
    pub fn is_work(&self) -> bool {
        let kind = self.api.kind;
        kind.is_stream_ordered() || matches!(kind, Kind::Sync | Kind::Join | Kind::Prepare)
    }

    /// Asks whether work is done, as a loop that waits for it would.
    pub fn is_poll(&self) -> bool {
        self.api.polls
    }
}

/// A call that ended in a jump leaves no frame, so this gives the outermost runtime whose code is on
/// the stack. A program that has a runtime linked into it does not count, since all of its stacks
/// would.
pub fn runtime_library(space: &AddressSpace, addresses: &[u64]) -> Option<String> {
    let program = space.thread.and_then(|thread| fs::read_link(thread.path("exe")).ok());
    let mut files = addresses.iter().rev().filter_map(|&address| Some(space.locate(address)?.0));
    let file = files
        .find(|file| !file.contents.functions.is_empty() && Some(&file.path) != program.as_ref());
    file.map(|file| file.name())
}

/// Counts one thread's entries to one function. Samples alone cannot tell a call that spins for
/// ever from a healthy loop that spends nearly all of its time in that call.
pub struct EntryCounter {
    /// `None` only while it is being dropped.
    event: Option<File>,
}

impl Drop for EntryCounter {
    fn drop(&mut self) {
        // Closing reports no error.
        let _ = in_unkillable_child(|| Ok(self.event.take().map(drop)));
    }
}

impl EntryCounter {
    pub fn start(thread: Task, space: &AddressSpace, call: &Call) -> io::Result<Self> {
        let (file, offset) = space.locate(call.entry).ok_or(io::ErrorKind::NotFound)?;
        let source = fs::read_to_string("/sys/bus/event_source/devices/uprobe/type")?;
        let path = CString::new(format!("/proc/self/fd/{}", file.handle.as_raw_fd()))?;
        let mut attributes = perf::attributes(source.trim().parse().map_err(io::Error::other)?, 0);
        attributes.__bindgen_anon_3.uprobe_path = path.as_ptr() as u64;
        attributes.__bindgen_anon_4.probe_offset = offset;
        let event = in_unkillable_child(|| perf::open(&mut attributes, thread.0 as i32, -1))?;
        let counter = Self { event: Some(event.into()) };
        // A probe on a file that an overlay has copied up since is accepted, and never fires.
        let mut original = [0; 4];
        let mut mapped = [0; 4];
        file.handle.read_exact_at(&mut original, offset)?;
        read_memory(thread.0, call.entry, &mut mapped)?;
        if original == mapped {
            return Err(io::Error::other("the probe did not reach the process"));
        }
        Ok(counter)
    }

    pub fn has_counted_any(&self) -> bool {
        let mut count = [0; 8];
        self.event.as_ref().is_some_and(|mut event| event.read_exact(&mut count).is_ok())
            && count != [0; 8]
    }
}
