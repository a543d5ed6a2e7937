//! What this binary's tests share.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use npu_trace_tests::*;

/// Kernel names that mean something to a browser or a terminal, each with how it is to be shown.
pub const HOSTILE_NAMES: [(&[u8], &str); 4] = [
    (b"</script><img src=x onerror=hacked=1>", "</script><img src=x onerror=hacked=1>"),
    (b"\"'><b>&amp;<!--", "\"'><b>&amp;<!--"),
    (b"\x1b]2;hacked\x07\n", r"\u{1b}]2;hacked\u{7}\n"),
    (b"not\xffutf8\xe2\x80\xae", "not\u{fffd}utf8\\u{202e}"),
];

/// `standins/fleet/rank.c`, with its steps.
pub fn rank(steps: &str) -> Command {
    let mut command = workload("fleet/rank", &["ascend/lib", "acl/classic"]);
    command.args(steps.split(' '));
    command
}

pub fn launches(kernels: &[(&[u8], u32)]) -> Command {
    let mut command = workload("views/launches", &["acl/classic"]);
    command.arg0("launches");
    for (name, count) in kernels {
        command.arg(OsStr::from_bytes(name)).arg(count.to_string());
    }
    command
}

/// Ten steps of two allocations, two copies, a sync and a free, and three allocations that fail.
pub fn steps() -> Command {
    workload("acl/steps", &["acl", "acl/classic"])
}
