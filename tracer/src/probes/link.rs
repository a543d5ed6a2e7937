//! Two ways to put breakpoints into a process, behind one interface.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Weak};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::maps::BpfMaps;
use super::tracefs::{Definition, Tracefs};
use crate::base::problem::Problem;
use crate::linux::bpf;
use crate::linux::procfs::Task;
use crate::linux::shield::in_unkillable_child;

/// The breakpoints go when this is dropped, which takes the kernel some tens of milliseconds.
pub struct Link {
    event: Option<OwnedFd>,
    /// Such a link ends with the thread that it is bound to.
    definition: Option<Arc<Definition>>,
}

impl Drop for Link {
    fn drop(&mut self) {
        let _ = in_unkillable_child(|| Ok(self.event.take().map(drop)));
    }
}

impl Link {
    /// While this is kept, a link for the same sites is quick to make and to close.
    pub fn definition(&self) -> Option<Arc<Definition>> {
        self.definition.clone()
    }

    /// A link for the same sites that hangs on another thread, if this one needs that.
    pub fn moved_to(&self, thread: Task) -> Option<io::Result<Self>> {
        Some(Self::bound(self.definition.clone()?, thread))
    }

    fn bound(definition: Arc<Definition>, thread: Task) -> io::Result<Self> {
        let event = in_unkillable_child(|| definition.bind(thread))?;
        Ok(Self { event: Some(event), definition: Some(definition) })
    }
}

#[derive(Clone, Copy)]
pub struct Target {
    pub pid: u32,
    /// The main thread, unless that has exited.
    pub thread: Task,
}

/// Device, inode and offsets.
type DefinitionKey = (u64, u64, Vec<u64>);

pub struct Linker {
    maps: Arc<BpfMaps>,
    /// The program, as each way to attach needs it loaded.
    multi: Option<OwnedFd>,
    tracefs: Option<(Arc<Tracefs>, OwnedFd)>,
    /// These are slow to make, so processes share them.
    definitions: FxHashMap<DefinitionKey, Weak<Definition>>,
}

impl Linker {
    pub fn new(maps: Arc<BpfMaps>) -> Result<Self> {
        let multi = maps.has_uprobe_multi().then(|| maps.probe_program(true)).transpose()?;
        let mut linker = Self { maps, multi, tracefs: None, definitions: FxHashMap::default() };
        if linker.multi.is_none() {
            linker.open_tracefs()?;
        }
        Ok(linker)
    }

    fn open_tracefs(&mut self) -> Result<&(Arc<Tracefs>, OwnedFd)> {
        if self.tracefs.is_none() {
            let tracefs = Tracefs::open().map_err(|error| {
                Problem::new(
                    format!("uprobes need tracefs here, but {error:#}"),
                    "use a kernel with CONFIG_UPROBE_EVENTS, and mount tracefs at /sys/kernel/tracing",
                )
            })?;
            self.tracefs = Some((tracefs, self.maps.probe_program(false)?));
        }
        Ok(self.tracefs.as_ref().expect("it was just opened"))
    }

    pub fn method(&self) -> &'static str {
        if self.multi.is_some() { "uprobe_multi" } else { "tracefs" }
    }

    /// The id of the program, by which aya-log finds its map.
    pub fn program_id(&self) -> Option<u32> {
        let program = self.multi.as_ref().or(self.tracefs.as_ref().map(|(_, program)| program))?;
        let info =
            std::fs::read_to_string(format!("/proc/self/fdinfo/{}", program.as_raw_fd())).ok()?;
        info.lines().find_map(|line| line.strip_prefix("prog_id:")?.trim().parse().ok())
    }

    pub fn link(&mut self, file: &File, offsets: &[u64], target: Target) -> io::Result<Link> {
        // uprobe_multi can only hang on the main thread.
        if let Some(program) = self.multi.as_ref().filter(|_| target.thread.0 == target.pid) {
            let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
            let event = in_unkillable_child(|| {
                bpf::link_uprobe_multi(program.as_fd(), &path, offsets, target.pid)
            })?;
            return Ok(Link { event: Some(event), definition: None });
        }
        let metadata = file.metadata()?;
        let key = (metadata.dev(), metadata.ino(), offsets.to_vec());
        let definition = match self.definitions.get(&key).and_then(Weak::upgrade) {
            Some(definition) => definition,
            None => {
                let (tracefs, program) = self.open_tracefs().map_err(io::Error::other)?;
                let definition = Arc::new(tracefs.define(file, offsets, program.as_fd())?);
                self.definitions.retain(|_, definition| definition.strong_count() > 0);
                self.definitions.insert(key, Arc::downgrade(&definition));
                definition
            }
        };
        Link::bound(definition, target.thread)
    }
}
