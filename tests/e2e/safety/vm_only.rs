//! Conditions that need a machine nobody else uses.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use npu_trace::Subscriber;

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

/// What a child that the process had forked would hold.
fn copy_perf_events(pid: u32) -> Vec<OwnedFd> {
    // SAFETY: both calls below take only numbers, and return a new descriptor that nobody owns.
    let owned = |fd: i64| (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd as i32) });
    // SAFETY: as above.
    let process = owned(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) }).unwrap();
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let copy = |entry: std::fs::DirEntry| {
        entry.path().read_link().ok().filter(|kind| kind.ends_with("anon_inode:[perf_event]"))?;
        let number: i32 = entry.file_name().to_str()?.parse().ok()?;
        // SAFETY: as above.
        owned(unsafe { libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), number, 0) })
    };
    descriptors.flatten().filter_map(copy).collect()
}

/// To delete them would crash the kernel as soon as the library is loaded again.
#[test]
fn smoke_a_dead_tracers_definitions_stay_while_another_process_has_them_open() {
    let scene = Scene::new();
    let definitions = Definitions::open(&scene);
    let target = scene.start("load ./first.so gate");
    let mut doomed = Tracer::attach(target.pid(), &[]);
    let doomed_pid = doomed.child.pid();
    let inherited = copy_perf_events(doomed_pid);
    kill(&mut doomed.child);

    let sweep = || {
        let job = format!("load ./first.so gate call {STREAM} 5");
        let trace = trace(&mut scene.actor(&job), &[]);
        assert_exact(&trace.summary, &trace.answers);
        definitions.of_tracer(doomed_pid).len()
    };
    assert!(sweep() > 0);
    finish(&mut scene.start("load ./first.so gate"));
    drop(inherited);
    wait_until("they are swept", || sweep() == 0);
}

/// Each child holds the tracer's descriptors until its exec, and so may be the last to close them.
#[test]
fn a_program_may_start_others_while_it_unsubscribes() {
    let scene = Scene::new();
    let mut target = scene.start(&format!("load ./first.so gate call {STREAM} 9"));
    let pid = target.pid();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let start_others = || {
            while !is_done.load(Ordering::Relaxed) {
                finish(&mut scene.start("load ./first.so gate"));
            }
        };
        scope.spawn(start_others);
        scope.spawn(start_others);
        let cycles = scope.spawn(|| {
            let mut subscriber = Subscriber::subscribe(pid).unwrap();
            for _ in 0..200 {
                subscriber.enable_domain("acl").unwrap();
                assert!(patched_bytes(pid, "first.so") > 0);
                subscriber.disable_domain("acl").unwrap();
                wait_until_unpatched(pid, "first.so");
            }
            subscriber.unsubscribe().unwrap();
        });
        let outcome = cycles.join();
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    wait_until_unpatched(pid, "first.so");
    assert_eq!(finish(&mut target)[0]["calls"], 9);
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
