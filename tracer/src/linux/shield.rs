//! System calls that a SIGKILL of the tracer cannot cut short.
//!
//! With a fatal signal pending, the kernel cannot reach a target's pages. It then gives up halfway
//! through adding or removing breakpoints, and the rest stay for good. So these calls are made by a
//! short-lived process that shares our memory and descriptors, and that the signal does not hit.

use std::ffi::{CString, c_void};
use std::io;

const STACK_BYTES: usize = 256 << 10;

/// What such a process is called. While one lives, its tracer's descriptors are still open.
pub fn name_for(tracer: u32) -> String {
    format!("npt-{tracer}")
}

/// `work` must only make system calls.
pub fn in_unkillable_child<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    extern "C" fn start(job: *mut c_void) -> i32 {
        // A signal to the tracer's process group must not hit this process either.
        let _ = rustix::process::setpgid(None, None);
        // SAFETY: `job` is the closure below, whose thread is suspended until this process ends.
        unsafe { (*job.cast::<&mut dyn FnMut()>())() };
        0
    }
    let mut work = Some(work);
    let mut outcome = None;
    let mut job: &mut dyn FnMut() = &mut || outcome = work.take().map(|work| work());
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / 16);
    let stack_top = stack.spare_capacity_mut().as_mut_ptr_range().end;

    // The child must not have the tracer's name for even a moment, so it inherits its own from us.
    let own_name = rustix::thread::name();
    let _ = rustix::thread::set_name(&CString::new(name_for(std::process::id()))?);
    let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_VFORK;
    // SAFETY: CLONE_VFORK suspends this thread, so the child has its stack, the closure and this
    // thread's errno to itself.
    let child = unsafe { libc::clone(start, stack_top.cast(), flags, (&raw mut job).cast()) };
    let _ = own_name.and_then(|name| rustix::thread::set_name(&name));

    if child > 0 {
        super::process::wait(child, 0);
    } else {
        // No process could be made, and doing the work unshielded is better than not doing it.
        job();
    }
    outcome.unwrap_or_else(|| Err(io::ErrorKind::Interrupted.into()))
}
