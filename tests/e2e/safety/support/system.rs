//! Looking at the kernel and at processes without the tracer's help.

use std::fs::{File, read, read_dir, read_to_string};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use npu_trace_tests::*;

pub const NOBODY: u32 = 65534;

pub fn kernel_version() -> (u32, u32) {
    let release = read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let mut parts = release.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().unwrap());
    (parts.next().unwrap(), parts.next().unwrap())
}

/// A way for the tracer to attach.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    Best,
    Tracefs,
}

impl Method {
    /// Those that differ on this kernel.
    pub fn all() -> &'static [Self] {
        if kernel_version() >= (6, 6) { &[Self::Best, Self::Tracefs] } else { &[Self::Best] }
    }

    /// Sets the method for a command that is, or starts, the tracer.
    pub fn choose(self, mut command: Command) -> Command {
        println!("attaching by {self:?}");
        if let Self::Tracefs = self {
            command.env("NPU_TRACE_WITHOUT", "uprobe_multi");
        }
        command
    }

    #[track_caller]
    pub fn attach(self, pids: &[u32], options: &[&str]) -> Tracer {
        let mut command = self.choose(npu_trace());
        Tracer::start(command.args(["attach", "-p", &list(pids)]).args(options))
    }
}

pub fn list(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// How many bytes of a library's code in a process differ from the file: its breakpoints.
#[track_caller]
pub fn patched_bytes(pid: u32, library: &str) -> usize {
    let maps = read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let code = maps.lines().find(|line| line.contains(" r-xp ") && line.ends_with(library));
    let fields: Vec<&str> = code.expect("the library is mapped").split_whitespace().collect();
    let hex = |text| usize::from_str_radix(text, 16).unwrap();
    let (start, end) = fields[0].split_once('-').unwrap();
    let file = read(format!("/proc/{pid}/map_files/{:x}-{:x}", hex(start), hex(end))).unwrap();
    let mut code = vec![0; hex(end) - hex(start)];
    let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
    memory.read_exact_at(&mut code, hex(start) as u64).unwrap();
    code.iter().zip(&file[hex(fields[2])..]).filter(|(ours, original)| ours != original).count()
}

/// The kernel may remove a dead tracer's probes some time after its death.
#[track_caller]
pub fn wait_until_unpatched(pid: u32, library: &str) {
    wait_until("the breakpoints are gone", || patched_bytes(pid, library) == 0);
}

/// Whether every thread is stopped, by a signal or for a debugger.
pub fn is_stopped(pid: u32) -> bool {
    read_dir(format!("/proc/{pid}/task")).unwrap().all(|task| {
        let status = read_to_string(task.unwrap().path().join("status")).unwrap_or_default();
        status.contains("State:\tT") || status.contains("State:\tt")
    })
}

pub fn suspend(child: &Child) {
    child.signal(libc::SIGSTOP);
    wait_until("the process has stopped", || is_stopped(child.pid()));
}

pub mod capability {
    pub const SYS_ADMIN: u64 = 21;
    pub const SYS_RESOURCE: u64 = 24;
    pub const PERFMON: u64 = 38;
    pub const BPF: u64 = 39;
}

/// Makes a command of root's start without these capabilities.
pub fn drop_capabilities(command: &mut Command, capabilities: &'static [u64]) {
    let drop = move || {
        for &capability in capabilities {
            // SAFETY: this request takes no pointers.
            if unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0u64, 0u64, 0u64) } != 0 {
                return Err(std::io::Error::last_os_error());
            }
        }
        Ok(())
    };
    // SAFETY: the closure makes only system calls, which is allowed after a fork.
    unsafe { command.pre_exec(drop) };
}
