//! Conditions that need a machine nobody else uses.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

fn with_little_lockable_memory(may_raise: bool) -> Command {
    let mut command = npu_trace();
    let lower = || {
        let limit = libc::rlimit { rlim_cur: 65536, rlim_max: 65536 };
        // SAFETY: `limit` outlives the call.
        match unsafe { libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        }
    };
    // SAFETY: the closure makes only a system call, which is allowed after a fork.
    unsafe { command.pre_exec(lower) };
    if !may_raise {
        drop_capabilities(&mut command, &[capability::SYS_RESOURCE]);
    }
    command
}

#[test]
fn the_memlock_limit_is_raised_or_named() {
    let scene = Scene::new();
    let mut target = scene.start(&format!("load ./first.so gate call {STREAM} 9"));
    let attach = ["attach", "-p", &target.pid().to_string()];
    // Later kernels charge BPF memory to the cgroup instead.
    let limit_applies = kernel_version() < (5, 11);
    if limit_applies {
        let error = refusal(with_little_lockable_memory(false).args(attach));
        assert!(error.contains("memlock") && !error.contains("lockdown"), "{error}");
        let faults = diagnosis(&mut with_little_lockable_memory(false));
        assert!(faults.contains("memlock"), "{faults}");
    }
    let tracer = Tracer::start(with_little_lockable_memory(limit_applies).args(attach));
    let answers = finish(&mut target);
    assert_exact(&tracer.wait().summary, &answers);
}

/// Lockdown lasts until the machine is switched off.
#[test]
fn last_lockdown() {
    let scene = Scene::new();
    let mut target = scene.start(&format!("load ./first.so gate call {STREAM} 9"));
    let holder = scene.start("private mount securityfs /sys/kernel/security - gate");
    let switch = format!("/proc/{}/root/sys/kernel/security/lockdown", holder.pid());
    std::fs::write(switch, "confidentiality").unwrap();

    let npu_trace = || scene.npu_trace_after(&format!("mounts-of {}", holder.pid()));
    let error = refusal(npu_trace().args(["attach", "-p", &target.pid().to_string()]));
    assert!(error.contains("lockdown") && !error.contains("memlock"), "{error}");
    let faults = diagnosis(&mut npu_trace());
    assert!(faults.contains("lockdown"), "{faults}");
    assert_eq!(patched_bytes(target.pid(), "first.so"), 0);
    assert_eq!(finish(&mut target)[0]["calls"], 9);
}
