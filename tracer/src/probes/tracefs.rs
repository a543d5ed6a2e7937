//! Grouped tracefs events, which do the job of uprobe_multi on older kernels.
//!
//! All sites of a file share one event, so they detach as one. The program hangs on a holder, and
//! each process has a disabled perf event that only tells the kernel where to put breakpoints.
//!
//! The kernel does not check whether a grouped event is in use when it is deleted, and crashes.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;

use super::host;
use crate::linux::procfs::{Task, all_pids};
use crate::linux::{Epoll, checked, new_fd, perf, shield};

const GROUP_PREFIX: &str = "npu_trace_";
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
            let owner = event.strip_prefix(GROUP_PREFIX).and_then(|rest| rest.split('/').next());
            let numbers: Option<Vec<u64>> =
                owner.and_then(|owner| owner.split('_').map(|part| part.parse().ok()).collect());
            if let Some(&[namespace, pid, start]) = numbers.as_deref()
                && is_gone(namespace, own_namespace, pid as u32, start)
                && !has_shield(pid as u32)
            {
                let _ = self.write(&format!("-:{event}\n"));
            }
        }
        Ok(())
    }

    pub fn define(
        self: &Arc<Self>,
        file: &File,
        offsets: &[u64],
        program: BorrowedFd,
    ) -> io::Result<Definition> {
        let name = format!("{}/e{}", self.group, NEXT_EVENT.fetch_add(1, Ordering::Relaxed));
        let events = Epoll::new()?;
        let mut definition =
            Definition { tracefs: self.clone(), name, id: 0, holder: None, events };
        let fd = file.as_raw_fd();
        let name = &definition.name;
        let line = |offset| format!("p:{name} /proc/self/fd/{fd}:{offset:#x}\n");
        self.write(&offsets.iter().map(line).collect::<String>())?;
        let id = fs::read_to_string(self.root.join("events").join(name).join("id"))?;
        definition.id = id.trim().parse().map_err(io::Error::other)?;
        let holder = definition.bind(host::own_task())?;
        perf::set_program(definition.holder.insert(holder).as_fd(), program)?;
        Ok(definition)
    }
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
    /// The perf events on it that anyone still has open.
    events: Epoll,
}

impl Definition {
    /// Puts the breakpoints into a thread's process, for as long as that thread lives.
    pub fn bind(&self, thread: Task) -> io::Result<OwnedFd> {
        // The program runs all the same, and an enabled event would slow every context switch.
        let mut attributes = perf::attributes(perf::TYPE_TRACEPOINT, self.id);
        attributes.set_disabled(1);
        let event = perf::open(&mut attributes, thread.0 as i32, -1)?;
        self.events.add(event.as_fd(), 0)?;
        Ok(event)
    }
}

impl Drop for Definition {
    fn drop(&mut self) {
        self.holder = None;
        // Otherwise it is left for a later tracer's sweep.
        if self.events.is_empty() {
            let _ = self.tracefs.write(&format!("-:{}\n", self.name));
        }
    }
}
