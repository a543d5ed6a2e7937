//! Follows a command under ptrace, so that none of its calls is missed.
//!
//! A new process waits at its first stop until it is probed. A probe in the loader stops a thread
//! that has just loaded a library, before any of that library's code runs. System calls are not
//! traced, and signals pass straight through.

use std::io;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use crate::attach::{Attacher, Origin};
use crate::discover::Task;
use crate::sys::checked;
use crate::sys::clock::now_ns;
use crate::sys::process::{share_memory, wait};

fn ptrace(request: u32, tid: u32, data: usize) -> io::Result<i64> {
    // SAFETY: none of the requests used here takes an address, and `data` is a number or points to
    // a struct of the kind that the request fills.
    checked(unsafe { libc::ptrace(request as _, tid, 0usize, data) })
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

pub struct Holder<'a> {
    pub attacher: &'a Mutex<Attacher>,
    pub with_children: bool,
    /// Told of each process before it can be stopped.
    pub on_process: &'a mut dyn FnMut(u32),
    /// The process of each thread.
    pub threads: FxHashMap<u32, u32>,
}

impl Holder<'_> {
    /// Returns the root's wait status. Processes that outlive it are let go when this thread ends.
    pub fn follow(&mut self, root: u32) -> i32 {
        self.threads.insert(root, root);
        (self.on_process)(root);
        let mut root_status = 0;
        while let Some((tid, status)) = wait(-1, 0) {
            self.handle(tid, status);
            if tid == root && !libc::WIFSTOPPED(status) {
                root_status = status;
                break;
            }
        }
        self.attacher.lock().unwrap().close();
        while let Some((tid, status)) = wait(-1, libc::WNOHANG) {
            self.handle(tid, status);
        }
        root_status
    }

    fn handle(&mut self, tid: u32, status: i32) {
        if !libc::WIFSTOPPED(status) {
            if self.threads.remove(&tid) == Some(tid) {
                self.attacher.lock().unwrap().remove(tid);
            }
            return;
        }
        let pid = self.threads.get(&tid).copied().unwrap_or_else(|| self.meet(tid));
        let (signal, mut passed_on, mut request) = (libc::WSTOPSIG(status), 0, libc::PTRACE_CONT);
        match status >> 16 {
            0 if signal == libc::SIGSTOP && is_from_our_probe(tid) => {
                self.attacher.lock().unwrap().refresh(pid, None)
            }
            0 => passed_on = signal,
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => request = libc::PTRACE_LISTEN,
            libc::PTRACE_EVENT_EXEC => {
                let mut former_tid = 0u64;
                let _ = ptrace(libc::PTRACE_GETEVENTMSG as _, tid, &raw mut former_tid as usize);
                let mut attacher = self.attacher.lock().unwrap();
                if former_tid != u64::from(pid) {
                    self.threads.remove(&(former_tid as u32));
                    attacher.thread_is_ending(pid, pid);
                }
                attacher.exec(pid, now_ns());
                attacher.refresh(pid, None);
            }
            libc::PTRACE_EVENT_EXIT => {
                let mut attacher = self.attacher.lock().unwrap();
                if attacher.thread_is_ending(pid, tid) {
                    attacher.refresh(pid, None);
                }
            }
            _ => {}
        }
        let _ = ptrace(request as _, tid, passed_on as usize);
    }

    /// A task's first stop. Gives its process.
    fn meet(&mut self, tid: u32) -> u32 {
        let pid = Task(tid).process().unwrap_or(tid);
        self.threads.insert(tid, pid);
        if pid == tid && self.with_children {
            (self.on_process)(pid);
            let mut attacher = self.attacher.lock().unwrap();
            let _ = attacher.add(pid, Origin { is_named: false, is_late: false });
            // A vfork child does nothing but exec.
            if !Task(pid).parent().is_some_and(|parent| share_memory(parent, pid)) {
                attacher.refresh(pid, None);
            }
        }
        pid
    }
}

fn is_from_our_probe(tid: u32) -> bool {
    // SAFETY: the struct holds only integers.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    ptrace(libc::PTRACE_GETSIGINFO as _, tid, &raw mut info as usize).is_ok()
        && info.si_code == libc::SI_KERNEL
}
