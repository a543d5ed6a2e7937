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

/// So many threads could overflow the notices that other tracers on the machine depend on.
#[test]
fn a_full_table_of_threads_costs_durations_and_no_counts() {
    let trace = trace(linked("crowd").args(["threads", "4200"]), &[]);
    let summary = &trace.summary;
    assert_counted(summary, &trace.answers);
    let untimed = 4200 - durations(row(summary, "apis", json!({"name": STREAM})));
    assert!(untimed > 0);
    assert_eq!(summary["coverage"]["evictions"], untimed, "{}", summary["coverage"]);
    assert_eq!(summary["coverage"]["complete"], false);
}

/// Lockdown lasts until the machine is switched off.
#[test]
fn last_lockdown() {
    let scene = Scene::new();
    let mut target = scene.start(&format!("load ./first.so gate call {STREAM} 9"));
    std::fs::write("/sys/kernel/security/lockdown", "confidentiality").unwrap();

    let error = refusal(npu_trace().args(["attach", "-p", &target.pid().to_string()]));
    assert!(error.contains("lockdown") && !error.contains("memlock"), "{error}");
    let faults = diagnosis(&mut npu_trace());
    assert!(faults.contains("lockdown"), "{faults}");
    assert_eq!(patched_bytes(target.pid(), "first.so"), 0);
    assert_eq!(finish(&mut target)[0]["calls"], 9);
}
