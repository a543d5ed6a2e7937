//! Follows a command under ptrace, so that none of its calls is missed.
//!
//! A new process waits at its first stop until it is probed. A probe in the loader stops a thread
//! that has just loaded a library, before any of that library's code runs. It does so with one
//! of the [`hold_signal`]s, so that the job runs on whenever we die. System calls are not traced,
//! and other signals pass straight through.

use std::io;
use std::sync::Arc;

use npu_trace_common::hold_signal;
use rustc_hash::FxHashMap;

use super::follower::Follower;
use crate::inspect::Scope;
use crate::linux::checked;
use crate::linux::clock::now_ns;
use crate::linux::process::{share_memory, wait};
use crate::linux::procfs::Task;
use crate::probes::{AttachReason, Attacher};

fn ptrace(request: u32, tid: u32, data: usize) -> io::Result<i64> {
    let is_for_mask = [libc::PTRACE_GETSIGMASK, libc::PTRACE_SETSIGMASK].contains(&(request as _));
    let size = if is_for_mask { size_of::<u64>() } else { 0 };
    // SAFETY: none of the requests used here takes an address, and `data` is a number or points to
    // a struct of the kind that the request reads or fills.
    checked(unsafe { libc::ptrace(request as _, tid, size, data) })
}

/// The calling thread becomes the tracer, and must go on to `follow`.
pub fn seize(pid: u32, with_children: bool) -> io::Result<()> {
    let mut options =
        libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACEEXIT;
    if with_children {
        options |= libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
    }
    ptrace(libc::PTRACE_SEIZE as _, pid, options as usize).map(drop)
}

pub struct PtraceSupervisor {
    attacher: Arc<Attacher>,
    with_children: bool,
    /// The process of each thread.
    threads: FxHashMap<u32, u32>,
    /// The signal masks to put back at these threads' next stop.
    masks: FxHashMap<u32, u64>,
}

impl PtraceSupervisor {
    pub fn new(attacher: Arc<Attacher>, with_children: bool) -> Self {
        Self { attacher, with_children, threads: FxHashMap::default(), masks: FxHashMap::default() }
    }

    /// Returns the root's wait status. Processes that outlive it are let go when this thread ends.
    pub fn follow(&mut self, root: u32) -> i32 {
        self.threads.insert(root, root);
        let mut root_status = 0;
        while let Some((tid, status)) = wait(-1, 0) {
            self.handle(tid, status);
            if tid == root && !libc::WIFSTOPPED(status) {
                root_status = status;
                break;
            }
        }
        self.attacher.close();
        while let Some((tid, status)) = wait(-1, libc::WNOHANG) {
            self.handle(tid, status);
        }
        root_status
    }

    fn handle(&mut self, tid: u32, status: i32) {
        if !libc::WIFSTOPPED(status) {
            self.masks.remove(&tid);
            let attacher = &self.attacher;
            attacher.note_status(tid, status);
            if self.threads.remove(&tid) == Some(tid) {
                attacher.remove(tid);
            }
            return;
        }
        let pid = self.threads.get(&tid).copied().unwrap_or_else(|| self.meet(tid));
        let signal = libc::WSTOPSIG(status);
        let mut passed_on = 0;
        let mut request = libc::PTRACE_CONT;
        let mask = self.masks.remove(&tid);
        if let Some(mask) = &mask {
            let _ = ptrace(libc::PTRACE_SETSIGMASK as _, tid, &raw const *mask as usize);
        }
        match status >> 16 {
            0 if mask.is_some() && signal == libc::SIGCONT && is_from_kernel(tid) => {
                request = self.after_hold(pid);
            }
            0 if signal as u32 == hold_signal::OF_GLIBC && is_from_kernel(tid) => {
                request = self.after_hold(pid);
            }
            0 => {
                // The kernel sends these for reasons of its own too. Ours are ignored on arrival.
                if hold_signal::IGNORED.contains(&(signal as u32)) && is_from_kernel(tid) {
                    request = self.after_hold(pid);
                }
                passed_on = signal;
            }
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => request = libc::PTRACE_LISTEN,
            libc::PTRACE_EVENT_STOP => self.unblock_pending_hold(tid),
            libc::PTRACE_EVENT_EXEC => {
                let former_tid = event_message(tid);
                let attacher = &self.attacher;
                if former_tid != u64::from(pid) {
                    self.threads.remove(&(former_tid as u32));
                    attacher.thread_is_ending(pid, pid);
                }
                attacher.exec(pid, now_ns());
                attacher.refresh(pid, None);
            }
            libc::PTRACE_EVENT_EXIT => {
                let attacher = &self.attacher;
                if tid == pid && has_failed(tid) && uses_ptrace(attacher, pid) {
                    log::warn!(
                        "pid {pid} failed, and its program uses ptrace, as `run` does; try --no-hold"
                    );
                }
                if attacher.thread_is_ending(pid, tid) {
                    attacher.refresh(pid, None);
                }
            }
            _ => {}
        }
        let _ = ptrace(request as _, tid, passed_on as usize);
    }

    /// A blocked SIGCONT stops the thread, and would then stay pending where the job could see it.
    /// So it is let through, to the next stop. The thread runs no code in between.
    fn unblock_pending_hold(&mut self, tid: u32) {
        let bit = 1 << (hold_signal::UNBLOCKABLE - 1);
        let mut mask = 0u64;
        if Task(tid).pending_signals().is_some_and(|pending| pending & bit != 0)
            && ptrace(libc::PTRACE_GETSIGMASK as _, tid, &raw mut mask as usize).is_ok()
        {
            self.masks.insert(tid, mask);
            mask &= !bit;
            let _ = ptrace(libc::PTRACE_SETSIGMASK as _, tid, &raw const mask as usize);
        }
    }

    /// Probes what is new, and says how the thread is to go on.
    fn after_hold(&mut self, pid: u32) -> libc::c_uint {
        let attacher = &self.attacher;
        attacher.refresh(pid, None);
        // At its exit, LeakSanitizer needs ptrace for itself. With more than the program and the
        // loader mapped, the libraries that it starts with are probed, and it can be let go.
        let files = &attacher.space(pid).files;
        let needs_ptrace =
            files.len() > 2 && files.values().any(|file| file.contents.has_leak_sanitizer);
        if !needs_ptrace || Task(pid).threads().count() > 1 {
            return libc::PTRACE_CONT;
        }
        attacher.stop_holding(pid);
        self.threads.remove(&pid);
        let scope = Scope { pids: vec![pid], ..Scope::default() };
        if let Ok(follower) = Follower::start(attacher.clone(), scope, self.with_children, false)
            && let Ok(stop) = io::pipe()
        {
            // It ends by itself, once the attacher has closed.
            std::thread::spawn(move || {
                let (never_stopped, _writer) = stop;
                follower.run(&never_stopped);
            });
        }
        log::info!("pid {pid} has LeakSanitizer, so it is followed as with --no-hold");
        libc::PTRACE_DETACH
    }

    /// A task's first stop. Gives its process.
    fn meet(&mut self, tid: u32) -> u32 {
        let pid = Task(tid).process().unwrap_or(tid);
        self.threads.insert(tid, pid);
        if pid == tid && self.with_children {
            let attacher = &self.attacher;
            let _ = attacher.add(pid, AttachReason { is_held: true, ..AttachReason::default() });
            // A vfork child does nothing but exec.
            if !Task(pid).parent().is_some_and(|parent| share_memory(parent, pid)) {
                attacher.refresh(pid, None);
            }
        }
        pid
    }
}

fn event_message(tid: u32) -> u64 {
    let mut message = 0u64;
    let _ = ptrace(libc::PTRACE_GETEVENTMSG as _, tid, &raw mut message as usize);
    message
}

/// At the stop before a thread's end.
fn has_failed(tid: u32) -> bool {
    event_message(tid) != 0
}

fn uses_ptrace(attacher: &Attacher, pid: u32) -> bool {
    let program = std::fs::read_link(Task(pid).path("exe")).unwrap_or_default();
    let space = attacher.space(pid);
    let mut files = space.files.values();
    files.any(|file| file.path == program && file.mentions(&"ptrace".into()))
}

fn is_from_kernel(tid: u32) -> bool {
    // SAFETY: the struct holds only integers.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    ptrace(libc::PTRACE_GETSIGINFO as _, tid, &raw mut info as usize).is_ok()
        && info.si_code == libc::SI_KERNEL
}
