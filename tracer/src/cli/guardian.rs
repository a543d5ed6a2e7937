//! Wakes the job if the tracer dies just as a probe stops one of its threads.
//!
//! Under ptrace that stop is the tracer's to undo. Without a tracer it would stop the whole process.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use super::launch::fork;
use crate::discover::Task;
use crate::sys::process::{pidfd, signal};
use crate::sys::wait_readable;

const DISMISSED: u32 = 0;

pub struct Guardian(PipeWriter);

impl Guardian {
    pub fn start() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let (mut writer, tracer) = (Some(writer), pidfd(std::process::id())?);
        fork(|| {
            writer = None;
            leave_the_job();
            watch(reader, &tracer);
            0
        })?;
        Ok(Self(writer.expect("only the child drops it")))
    }

    pub fn protect(&self, pid: u32) {
        let _ = (&self.0).write_all(&pid.to_ne_bytes());
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.protect(DISMISSED);
        }
    }
}

/// The guardian must outlive what kills the job's process group. It leaves a child behind in that
/// group, since the kernel hangs up on a stopped group in which nobody has a parent outside it.
fn leave_the_job() {
    // SAFETY: the one pointer is to a valid signal set, and there is only one thread.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        (0..3).for_each(|standard| _ = libc::close(standard));
        let (job, guardian) = (libc::getpgrp(), libc::getpid());
        libc::setpgid(0, 0);
        let _ = fork(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            if libc::getppid() == guardian && libc::setpgid(0, job) == 0 {
                libc::pause();
            }
            0
        });
    }
}

fn watch(mut from_tracer: PipeReader, tracer: &OwnedFd) {
    let mut processes: Vec<(u32, Option<u64>)> = Vec::new();
    let is_same =
        |&(pid, start): &(u32, Option<u64>)| start.is_some() && Task(pid).start_time() == start;
    let mut message = [0; 4];
    while from_tracer.read_exact(&mut message).is_ok() {
        match u32::from_ne_bytes(message) {
            DISMISSED => return,
            pid => processes.push((pid, Task(pid).start_time())),
        }
        if processes.len().is_multiple_of(4096) {
            processes.retain(is_same);
        }
    }
    // The probes can fire until the tracer is quite gone, and a stop takes a moment to show.
    wait_readable(&[tracer.as_raw_fd()], Duration::from_secs(600));
    for pause_ms in [10, 50, 250, 1000] {
        std::thread::sleep(Duration::from_millis(pause_ms));
        processes.retain(is_same);
        for &(pid, _) in
            processes.iter().filter(|(pid, _)| Task(*pid).threads().any(Task::is_stopped))
        {
            signal(pid, libc::SIGCONT);
        }
    }
}
