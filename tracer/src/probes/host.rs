//! Whether this host can trace, and the remedy where it cannot.

use std::fs;
use std::path::Path;

use crate::base::problem::Problem;
use crate::linux::process::uname;
use crate::linux::procfs::Task;

const CAP_SYS_PTRACE: u32 = 19;
const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;
const CAP_BPF: u32 = 39;
const HOST_PID_NAMESPACE: u64 = 0xefff_fffc;

/// Lets a test, or a user with a faulty kernel, do without a feature.
pub fn is_withheld(feature: &str) -> bool {
    std::env::var("NPU_TRACE_WITHOUT").is_ok_and(|list| list.split(',').any(|name| name == feature))
}

/// The benchmark measures what the kernel's traps alone cost, with programs that do nothing.
pub fn has_empty_probes() -> bool {
    std::env::var_os("NPU_TRACE_EMPTY_PROBES").is_some()
}

pub fn kernel_release() -> String {
    std::env::var("NPU_TRACE_ASSUME_KERNEL").unwrap_or_else(|_| uname().1)
}

pub fn kernel_version() -> [u32; 3] {
    let release = kernel_release();
    let mut numbers =
        release.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().unwrap_or(0));
    std::array::from_fn(|_| numbers.next().unwrap_or(0))
}

pub fn own_task() -> Task {
    Task(std::process::id())
}

pub fn is_in_pid_namespace() -> bool {
    own_task().pid_namespace().is_ok_and(|(_, inode)| inode != HOST_PID_NAMESPACE)
}

pub struct Check {
    pub name: &'static str,
    /// Gives what it found.
    pub run: fn() -> Result<String, Problem>,
}

pub const CHECKS: &[Check] = &[
    Check { name: "kernel", run: kernel },
    Check { name: "procfs", run: procfs },
    Check { name: "privilege", run: privilege },
    Check { name: "lockdown", run: lockdown },
    Check { name: "uprobes", run: uprobes },
];

fn kernel() -> Result<String, Problem> {
    let release = kernel_release();
    if kernel_version() < [5, 10, 0] {
        let cause = format!("Linux {release} is too old");
        return Err(Problem::new(cause, "npu-trace needs kernel 5.10 or later"));
    }
    Ok(format!("Linux {release}"))
}

fn procfs() -> Result<String, Problem> {
    let own_pid = std::process::id().to_string();
    if !fs::read_link("/proc/self").is_ok_and(|own| own == Path::new(&own_pid)) {
        return Err(Problem::new(
            "/proc is not that of this PID namespace",
            "mount it anew, as `unshare --mount-proc` does",
        ));
    }
    let visible = if is_in_pid_namespace() { "only this PID namespace" } else { "the whole host" };
    Ok(format!("{visible} is visible"))
}

fn privilege() -> Result<String, Problem> {
    let held = own_task().status("CapEff").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    let has = |capability: u32| held.is_some_and(|held| held >> capability & 1 == 1);
    let needs = [
        ("CAP_BPF", has(CAP_BPF) || has(CAP_SYS_ADMIN)),
        ("CAP_PERFMON", has(CAP_PERFMON) || has(CAP_SYS_ADMIN)),
        ("CAP_SYS_ADMIN", has(CAP_SYS_ADMIN)),
        ("CAP_SYS_PTRACE", has(CAP_SYS_PTRACE)),
    ];
    let missing: Vec<_> = needs.iter().filter(|(_, held)| !held).map(|(name, _)| *name).collect();
    if !missing.is_empty() {
        let verb = if missing.len() == 1 { "is" } else { "are" };
        return Err(Problem::new(
            format!("tracing needs privilege, and {} {verb} missing", missing.join(", ")),
            "run it with sudo, or grant the container these capabilities",
        ));
    }
    let users = own_task().text("uid_map");
    if !users.is_empty() && !users.split_whitespace().eq(["0", "0", "4294967295"]) {
        return Err(Problem::new(
            "root in a user namespace has no privilege over BPF",
            "run it with sudo on the host, or in a container that is not rootless",
        ));
    }
    Ok("all capabilities are there".into())
}

fn lockdown() -> Result<String, Problem> {
    let modes = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    if modes.contains("[confidentiality]") {
        return Err(Problem::new(
            "the kernel is in lockdown mode `confidentiality`, which forbids tracing",
            "boot with lockdown=integrity",
        ));
    }
    Ok("tracing is allowed".into())
}

fn uprobes() -> Result<String, Problem> {
    let sources = Path::new("/sys/bus/event_source/devices");
    if sources.exists() && !sources.join("uprobe").exists() {
        let remedy = "use one built with CONFIG_UPROBE_EVENTS";
        return Err(Problem::new("this kernel has no uprobes", remedy));
    }
    Ok("the kernel has them".into())
}
