//! Keeps the kernel from hanging up on a stopped job when the tracer dies.
//!
//! The job is in our process group, which has a member whose parent is the shell: us. When the last
//! such member exits while any is stopped, the kernel sends SIGHUP and SIGCONT to all of them. It
//! sends nothing when that member only leaves the group. So a second one stands by, and leaves
//! after our end.

use std::io;
use std::os::fd::OwnedFd;

use rustix::process::{Pid, setpgid};

use super::launch::fork;
use super::process::{pidfd, wait, wait_until_ended};

/// Starts the two processes that stand by. There must be only one thread.
pub fn drop_anchor() -> io::Result<()> {
    let tracer = pidfd(std::process::id())?;
    // SAFETY: the call takes no arguments. It gives zero for a group whose leader is outside our
    // PID namespace, which rustix's wrapper does not allow for.
    let job = Pid::from_raw(unsafe { libc::getpgrp() });
    fork(|| be_parent_outside(job, &tracer)).map(drop)
}

/// A member keeps its group from being orphaned only while its parent is outside the group. So
/// this process leaves the group, and its child goes back in.
fn be_parent_outside(job: Option<Pid>, tracer: &OwnedFd) -> i32 {
    // SAFETY: the set is plain bits, and this process never uses its standard streams again.
    unsafe {
        let mut all_signals = std::mem::zeroed();
        libc::sigfillset(&mut all_signals);
        libc::sigprocmask(libc::SIG_BLOCK, &all_signals, std::ptr::null_mut());
        for standard_stream in 0..3 {
            libc::close(standard_stream);
        }
    }
    // Under the tracer's name, `pkill npu-trace` would kill it too.
    let _ = rustix::thread::set_name(c"npt-anchor");
    let _ = setpgid(None, None);
    let member = fork(|| {
        let _ = setpgid(None, job);
        wait_until_ended(tracer);
        i32::from(setpgid(None, None).is_err())
    });
    i32::from(!member.is_ok_and(|member| wait(member as i32, 0).is_some()))
}
