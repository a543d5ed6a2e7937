//! Keeps the kernel from hanging up on a stopped job when the tracer dies.
//!
//! The job is in our process group, which has a member whose parent is the shell: us. When the last
//! such member exits while any is stopped, the kernel sends SIGHUP and SIGCONT to all of them. It
//! sends nothing when that member only leaves the group. So a second one stands by, and leaves
//! after our end.

use std::io;

use super::launch::fork;
use super::process::{pidfd, wait, wait_until_ended};

/// There must be only one thread.
pub fn drop_anchor() -> io::Result<()> {
    let tracer = pidfd(std::process::id())?;
    // SAFETY: the pointers are to a valid signal set and a C string, and there is only one thread.
    let outside_the_group = || unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        // Under our own name, it would be killed together with us.
        libc::prctl(libc::PR_SET_NAME, c"npt-anchor".as_ptr());
        (0..3).for_each(|standard| _ = libc::close(standard));
        let job = libc::getpgrp();
        libc::setpgid(0, 0);
        let in_the_group = fork(|| {
            libc::setpgid(0, job);
            wait_until_ended(&tracer);
            libc::setpgid(0, 0)
        });
        in_the_group.map_or(1, |child| wait(child as i32, 0).map_or(1, |_| 0))
    };
    fork(outside_the_group).map(drop)
}
