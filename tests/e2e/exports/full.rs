//! What takes too long for every run.

use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

#[allow(clippy::zombie_processes, reason = "wait4 reaps it")]
fn peak_bytes(command: &mut Command) -> i64 {
    let child = command.spawn().unwrap();
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, and both pointers lead to locals.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{command:?}");
    usage.ru_maxrss * 1024
}

#[test]
fn memory_does_not_grow_with_the_recording() {
    // Both go all the way round the queue of work that waits for a profiler's records.
    let [short, long] = ["600000", "1200000"]
        .map(|launches| trace(job(0, "flood").arg(launches), &["--ring-size", "256M"]));
    for format in FORMATS {
        let [less, more] = [&short, &long].map(|trace| {
            peak_bytes(exporting(&[&trace.recording], format).args(["-o", "/dev/null"]))
        });
        println!("{format}: {less} and {more} bytes");
        assert!(more < less + (8 << 20), "{format}: {less} and {more} bytes");
    }
}
