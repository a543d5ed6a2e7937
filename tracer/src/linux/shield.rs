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
        // SAFETY: `job` is the closure below, whose thread is suspended until this process ends.
        unsafe {
            libc::setpgid(0, 0);
            (*job.cast::<&mut dyn FnMut()>())();
        }
        0
    }
    let (mut work, mut outcome) = (Some(work), None);
    let mut job: &mut dyn FnMut() = &mut || outcome = work.take().map(|work| work());
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / 16);
    let (name, mut own_name) = (CString::new(name_for(std::process::id()))?, [0u8; 16]);
    // SAFETY: CLONE_VFORK suspends this thread, so the child has its stack, the closure and this
    // thread's errno to itself. The name is set first, so that the child is born with it.
    unsafe {
        libc::prctl(libc::PR_GET_NAME, own_name.as_mut_ptr());
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
        let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_VFORK;
        let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        let child = libc::clone(start, top.cast(), flags, (&raw mut job).cast());
        libc::prctl(libc::PR_SET_NAME, own_name.as_ptr());
        if child > 0 {
            super::process::wait(child, 0);
        } else {
            job();
        }
    }
    outcome.unwrap_or_else(|| Err(io::ErrorKind::Interrupted.into()))
}
