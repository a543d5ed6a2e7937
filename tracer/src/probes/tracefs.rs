//! Grouped tracefs events, which do the job of uprobe_multi on older kernels.
//!
//! All sites of a file share one event, so they detach as one. The program hangs on a holder, and
//! each process has a disabled perf event that only tells the kernel where to put breakpoints.
//!
//! The kernel does not check whether a grouped event is in use when it is deleted, and crashes.
//! Closing our own descriptors proves nothing, since a program that uses the library may have
//! forked. So each event has a latch, which makes the kernel tell: see [`Latch`].

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;
use rustix::fs::{MemfdFlags, memfd_create};

use super::host;
use crate::linux::procfs::{Task, all_pids};
use crate::linux::shield::{self, in_unkillable_child};
use crate::linux::{checked, new_fd, perf};

const GROUP_PREFIX: &str = "npu_trace_";
/// An event with another name may have no latch, and then cannot be deleted safely.
const EVENT_PREFIX: &str = "/sites_";
static NEXT_EVENT: AtomicU64 = AtomicU64::new(0);

pub struct Tracefs {
    root: PathBuf,
    group: String,
    _mount: Option<OwnedFd>,
}

impl Tracefs {
    pub fn open() -> Result<Arc<Self>> {
        ensure!(!host::is_withheld("tracefs"), "it is switched off");
        let usual = PathBuf::from("/sys/kernel/tracing");
        let (root, mount) = match OpenOptions::new().append(true).open(usual.join("uprobe_events"))
        {
            Ok(_) => (usual, None),
            Err(_) => {
                let mount = detached_mount().context("it cannot be mounted")?;
                (format!("/proc/self/fd/{}", mount.as_raw_fd()).into(), Some(mount))
            }
        };
        let me = host::own_task();
        let (_, namespace) = me.pid_namespace()?;
        let start = me.start_time().unwrap_or(0);
        let group = format!("{GROUP_PREFIX}{namespace}_{}_{start}", me.0);
        let tracefs = Self { root, group, _mount: mount };
        tracefs.sweep(namespace)?;
        Ok(Arc::new(tracefs))
    }

    fn write(&self, commands: &str) -> io::Result<()> {
        // Never truncate: that deletes every tool's probes.
        let mut events = OpenOptions::new().append(true).open(self.root.join("uprobe_events"))?;
        commands.split_inclusive('\n').try_for_each(|line| events.write_all(line.as_bytes()))
    }

    /// Deletes what killed tracers left behind.
    fn sweep(&self, own_namespace: u64) -> io::Result<()> {
        let definitions = fs::read(self.root.join("uprobe_events"))?;
        let definitions = String::from_utf8_lossy(&definitions);
        let events = definitions.lines().filter_map(|line| line.split(' ').next()?.split_once(':'));
        for event in events.map(|(_, event)| event).collect::<FxHashSet<_>>() {
            let ours =
                event.strip_prefix(GROUP_PREFIX).and_then(|rest| rest.split_once(EVENT_PREFIX));
            let numbers: Option<Vec<u64>> = ours
                .and_then(|(owner, _)| owner.split('_').map(|part| part.parse().ok()).collect());
            if let Some(&[namespace, pid, start]) = numbers.as_deref()
                && is_gone(namespace, own_namespace, pid as u32, start)
                && !has_shield(pid as u32)
            {
                self.delete_if_unused(event);
            }
        }
        Ok(())
    }

    /// An event that is in use is left for a later sweep.
    fn delete_if_unused(&self, name: &str) {
        if self.id_of(name).is_ok_and(Latch::has_caught) {
            let _ = self.write(&format!("-:{name}\n"));
        }
    }

    fn id_of(&self, name: &str) -> io::Result<u64> {
        let id = fs::read_to_string(self.root.join("events").join(name).join("id"))?;
        id.trim().parse().map_err(io::Error::other)
    }

    pub fn define(
        self: &Arc<Self>,
        file: &File,
        offsets: &[u64],
        program: BorrowedFd,
    ) -> io::Result<Definition> {
        let number = NEXT_EVENT.fetch_add(1, Ordering::Relaxed);
        let name = format!("{}{EVENT_PREFIX}{number}", self.group);
        let latch = Latch::new()?;
        let mut definition = Definition { tracefs: self.clone(), name, id: 0, holder: None };
        let name = &definition.name;
        let line = |file: &File, offset: u64| {
            format!("p:{name} /proc/self/fd/{}:{offset:#x}\n", file.as_raw_fd())
        };
        // The kernel registers the sites in this order, so it meets the latch before any work.
        self.write(&line(&latch.0, Latch::OFFSET))?;
        self.write(&offsets.iter().map(|&offset| line(file, offset)).collect::<String>())?;
        definition.id = self.id_of(name)?;
        let me = host::own_task();
        let holder = latch.lifted(|| definition.bind(me))?;
        perf::set_program(definition.holder.insert(holder).as_fd(), program)?;
        Ok(definition)
    }
}

/// A site past the end of an empty file, which keeps an unused event from being opened.
///
/// The kernel registers an event's sites when its first user opens it, and refuses this one unless
/// the file is long enough. It is that only while the holder is opened. Later users need no
/// registering. So a refusal means that the last user has gone, and that no other can come.
struct Latch(File);

impl Latch {
    const OFFSET: u64 = 4;

    fn new() -> io::Result<Self> {
        Ok(Self(memfd_create("npu-trace-latch", MemfdFlags::CLOEXEC)?.into()))
    }

    /// Shielded, since nobody could ever delete an event whose latch stayed up.
    fn lifted(self, open: impl FnOnce() -> io::Result<OwnedFd>) -> io::Result<OwnedFd> {
        in_unkillable_child(|| {
            self.0.set_len(Self::OFFSET)?;
            let opened = open();
            self.0.set_len(0).and(opened)
        })
    }

    fn has_caught(event_id: u64) -> bool {
        let mut attributes = disabled_event(event_id);
        // Then no breakpoint is put in now, which could be refused with the same error.
        attributes.set_enable_on_exec(1);
        perf::open(&mut attributes, 0, -1)
            .is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL))
    }
}

/// The program runs all the same, and an enabled event would slow every context switch.
fn disabled_event(id: u64) -> perf::Attributes {
    let mut attributes = perf::attributes(perf::TYPE_TRACEPOINT, id);
    attributes.set_disabled(1);
    attributes
}

fn has_shield(tracer: u32) -> bool {
    let name = shield::name_for(tracer);
    all_pids().map(Task).any(|task| task.text("comm").trim_end() == name && !task.is_finished())
}

/// False wherever there is doubt.
fn is_gone(namespace: u64, own_namespace: u64, pid: u32, start: u64) -> bool {
    if namespace == own_namespace {
        return Task(pid).is_finished() || Task(pid).start_time().is_some_and(|now| now != start);
    }
    // Only the host sees every namespace. A dying task still shows the PID namespace that it is in.
    let may_be_owner = |task: &Task| {
        let is_elsewhere = task.pid_namespace().is_ok_and(|(_, inode)| inode != namespace);
        !is_elsewhere && task.namespace_pids().last() == Some(&pid) && !task.is_finished()
    };
    !host::is_in_pid_namespace() && !all_pids().map(Task).any(|task| may_be_owner(&task))
}

/// A mount that is in no namespace, so nobody sees it and it ends with us.
fn detached_mount() -> io::Result<OwnedFd> {
    const CLOEXEC: i32 = 1;
    const CREATE: i32 = 6;
    // SAFETY: the only pointer is to a C string, and the first and last call return new descriptors.
    unsafe {
        let context = new_fd(libc::syscall(libc::SYS_fsopen, c"tracefs".as_ptr(), CLOEXEC))?;
        checked(libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), CREATE, 0usize, 0usize, 0))?;
        new_fd(libc::syscall(libc::SYS_fsmount, context.as_raw_fd(), CLOEXEC, 0))
    }
}

pub struct Definition {
    tracefs: Arc<Tracefs>,
    name: String,
    id: u64,
    holder: Option<OwnedFd>,
}

impl Definition {
    /// Puts the breakpoints into a thread's process, for as long as that thread lives.
    pub fn bind(&self, thread: Task) -> io::Result<OwnedFd> {
        perf::open(&mut disabled_event(self.id), thread.0 as i32, -1)
    }
}

impl Drop for Definition {
    fn drop(&mut self) {
        self.holder = None;
        self.tracefs.delete_if_unused(&self.name);
    }
}
