//! Other processes, and this one's limits.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, Signal, WaitOptions, getrlimit, setrlimit, waitpid,
};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::checked;

/// `None` for the numbers that system calls take for a group of processes.
fn single_process(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

/// Becomes readable when the whole process has ended.
pub fn pidfd(pid: u32) -> io::Result<OwnedFd> {
    let pid = single_process(pid).ok_or(rustix::io::Errno::INVAL)?;
    Ok(rustix::process::pidfd_open(pid, PidfdFlags::empty())?)
}

/// Waits until the process has ended, without collecting it. It allocates nothing.
pub fn wait_until_ended(pidfd: &OwnedFd) {
    let mut entry = [PollFd::new(pidfd, PollFlags::IN)];
    while poll(&mut entry, None).is_err() {}
}

/// The wait status of a process that has been collected.
pub fn exit_status(pidfd: &OwnedFd) -> Option<i32> {
    const GET_INFO: u32 = 0xc040_ff0b;
    const INFO_EXIT: u64 = 1 << 3;
    /// The kernel's `pidfd_info`. It has had the exit code since Linux 6.15.
    #[repr(C)]
    #[derive(Default)]
    struct Info {
        mask: u64,
        ids: [u32; 13],
        exit_code: i32,
    }
    let mut info = Info { mask: INFO_EXIT, ..Info::default() };
    // SAFETY: the request gives the size of `info`, which the kernel keeps to.
    let result = unsafe { libc::ioctl(pidfd.as_raw_fd(), GET_INFO as _, &raw mut info) };
    (result == 0 && info.mask & INFO_EXIT != 0).then_some(info.exit_code)
}

/// Sends a signal that has a name, so no real-time one. The process may have ended meanwhile.
pub fn signal(pid: u32, signal: i32) {
    if let Some(pid) = single_process(pid)
        && let Some(signal) = Signal::from_named_raw(signal)
    {
        let _ = rustix::process::kill_process(pid, signal);
    }
}

/// The next task to stop or end, with its wait status. -1 stands for any.
pub fn wait(tid: i32, flags: i32) -> Option<(u32, i32)> {
    let options = WaitOptions::from_bits_retain((libc::__WALL | flags) as u32);
    let next = || match single_process(tid as u32) {
        Some(tid) => waitpid(Some(tid), options),
        None => rustix::process::wait(options),
    };
    let (tid, status) = retry_on_intr(next).ok()??;
    Some((tid.as_raw_pid() as u32, status.as_raw()))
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
    for resource in [Resource::Memlock, Resource::Nofile] {
        let unlimited = Rlimit { current: None, maximum: None };
        if setrlimit(resource, unlimited).is_err() {
            let maximum = getrlimit(resource).maximum;
            let _ = setrlimit(resource, Rlimit { current: maximum, maximum });
        }
    }
}

/// The reader must keep up with many busy threads. Without the privilege it just stays as it is.
pub fn raise_thread_priority() {
    // On Linux this changes only the calling thread.
    let _ = rustix::process::setpriority_process(None, -10);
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
    rustix::process::geteuid().as_raw()
}

/// The host's name and the kernel's release.
pub fn uname() -> (String, String) {
    let names = rustix::system::uname();
    (names.nodename().to_string_lossy().into(), names.release().to_string_lossy().into())
}

/// Does the work on that processor if this thread may run there, and else where it is.
pub fn on_cpu<T>(cpu: usize, work: impl FnOnce() -> T) -> T {
    let allowed_before = move_to_cpu(cpu);
    let result = work();
    if let Some(allowed) = allowed_before {
        let _ = sched_setaffinity(None, &allowed);
    }
    result
}

/// If the thread has moved, gives the processors that it could run on before.
fn move_to_cpu(cpu: usize) -> Option<CpuSet> {
    if cpu >= CpuSet::MAX_CPU {
        return None;
    }
    let before = sched_getaffinity(None).ok()?;
    let mut only = CpuSet::new();
    only.set(cpu);
    sched_setaffinity(None, &only).is_ok().then_some(before)
}

/// The user and group that ran sudo.
pub fn invoking_user() -> Option<(u32, u32)> {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    id("SUDO_UID").zip(id("SUDO_GID")).filter(|_| effective_user() == 0)
}
