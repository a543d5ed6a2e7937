//! Other processes, and this one's limits.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};

use super::{checked, new_fd};

/// Becomes readable when the whole process has ended.
pub fn pidfd(pid: u32) -> io::Result<OwnedFd> {
    // SAFETY: the call takes no pointers and returns a new descriptor.
    unsafe { new_fd(libc::syscall(libc::SYS_pidfd_open, pid, 0)) }
}

/// Waits until the process has ended, without collecting it. It allocates nothing.
pub fn wait_until_ended(pidfd: &OwnedFd) {
    let mut entry = [PollFd::new(pidfd, PollFlags::IN)];
    while poll(&mut entry, None).is_err() {}
}

/// The wait status of a process that has been collected.
pub fn exit_status(pidfd: &OwnedFd) -> Option<i32> {
    const GET_INFO: u32 = 0xc040_ff0b;
    const INFO_EXIT: u32 = 1 << 3;
    #[repr(C, align(8))]
    struct Info([u32; 16]);
    let mut info = Info([0; 16]);
    info.0[0] = INFO_EXIT;
    // SAFETY: the request gives the size of `info`, which the kernel keeps to.
    let result = unsafe { libc::ioctl(pidfd.as_raw_fd(), GET_INFO as _, &raw mut info) };
    (result == 0 && info.0[0] & INFO_EXIT != 0).then_some(info.0[15] as i32)
}

pub fn signal(pid: u32, signal: i32) {
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid as i32, signal) };
}

/// The next task to stop or end, with its wait status. -1 stands for any.
pub fn wait(tid: i32, flags: i32) -> Option<(u32, i32)> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place for the result.
        match checked(unsafe { libc::waitpid(tid, &mut status, libc::__WALL | flags) }) {
            Ok(tid) => return (tid > 0).then_some((tid as u32, status)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) => return None,
        }
    }
}

pub fn ignores(signal: i32) -> bool {
    // SAFETY: the struct is plain data, and a null action only asks.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// True for a vfork child and its parent.
pub fn share_memory(one: u32, other: u32) -> bool {
    const KCMP_VM: i32 = 1;
    // SAFETY: this comparison takes no pointers.
    unsafe { libc::syscall(libc::SYS_kcmp, one, other, KCMP_VM, 0, 0) == 0 }
}

/// Reads as much of the buffer as is mapped, and gives that length.
pub fn read_memory(tid: u32, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as _, iov_len: buffer.len() };
    // SAFETY: `local` describes our buffer, and the kernel checks `remote`.
    let length = unsafe { libc::process_vm_readv(tid as i32, &local, 1, &remote, 1, 0) };
    checked(length as i64).map(|length| length as usize)
}

/// Old kernels charge maps to locked memory, and each probed file and process takes descriptors.
pub fn raise_limits() {
    for resource in [libc::RLIMIT_MEMLOCK, libc::RLIMIT_NOFILE] {
        let mut limit =
            libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: `limit` is a valid struct for each of these calls.
        unsafe {
            if libc::setrlimit(resource, &limit) != 0 && libc::getrlimit(resource, &mut limit) == 0
            {
                limit.rlim_cur = limit.rlim_max;
                libc::setrlimit(resource, &limit);
            }
        }
    }
}

/// The reader must keep up with many busy threads. Without the privilege it just stays as it is.
pub fn raise_thread_priority() {
    // SAFETY: the call takes no pointers; on Linux it changes only this thread.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -10) };
}

/// For a thread that does little and must do it on time. Threads that it starts are the same.
pub fn make_thread_urgent() {
    raise_thread_priority();
    // SAFETY: the parameters are a valid struct. Without the privilege nothing changes.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_FIFO, &libc::sched_param { sched_priority: 1 })
    };
}

pub fn effective_user() -> u32 {
    // SAFETY: the call takes no arguments.
    unsafe { libc::geteuid() }
}

/// The host's name and the kernel's release.
pub fn uname() -> (String, String) {
    // SAFETY: the struct is plain bytes, and the kernel ends each field with a NUL.
    unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        let text =
            |field: &[libc::c_char]| CStr::from_ptr(field.as_ptr()).to_string_lossy().into_owned();
        (text(&names.nodename), text(&names.release))
    }
}

/// Does the work on that processor if this thread may run there, and else where it is.
pub fn on_cpu<T>(cpu: usize, work: impl FnOnce() -> T) -> T {
    const BYTES: usize = size_of::<libc::cpu_set_t>();
    // SAFETY: a set is plain bits, for which zeroes are valid.
    let (mut before, mut only): (libc::cpu_set_t, libc::cpu_set_t) = unsafe { std::mem::zeroed() };
    // SAFETY: both sets have the size that is passed, and `cpu` lies within one.
    let has_moved = cpu < 8 * BYTES
        && unsafe {
            libc::CPU_SET(cpu, &mut only);
            libc::sched_getaffinity(0, BYTES, &mut before) == 0
                && libc::sched_setaffinity(0, BYTES, &only) == 0
        };
    let result = work();
    if has_moved {
        // SAFETY: as above.
        unsafe { libc::sched_setaffinity(0, BYTES, &before) };
    }
    result
}

/// The user and group that ran sudo.
pub fn invoking_user() -> Option<(u32, u32)> {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    id("SUDO_UID").zip(id("SUDO_GID")).filter(|_| effective_user() == 0)
}
