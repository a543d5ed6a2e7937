//! Installing as a user would, from what is committed.

use std::process::Command;

use npu_trace_tests::*;

use crate::support::*;

#[test]
fn cargo_install_gives_a_binary_that_traces_from_any_folder() {
    let root = tempdir().unwrap();
    let mut install = Command::new("cargo");
    install
        .args(["install", "--locked", "--git"])
        .arg(format!("file://{}", repository().display()));
    install.arg("--root").arg(root.path()).arg("npu-trace").current_dir(root.path());
    // Nothing that the probe programs were built with may be needed.
    install.env("NPU_TRACE_CACHE", root.path().join("nothing")).env_remove("RUSTC_BOOTSTRAP");
    text(install.env_remove("CARGO_TARGET_DIR"));

    let mut target = Child::ready(&mut split("steps"));
    let mut attach = Command::new(root.path().join("bin/npu-trace"));
    attach.env_clear().current_dir("/").args(["attach", "-p", &target.pid().to_string()]);
    let tracer = Tracer::start(&mut attach);
    succeed(&mut target);
    assert_steps(&tracer.wait().summary);
}
