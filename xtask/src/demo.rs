//! Attaches to a workload that runs over the stand-in ACL runtime.

use std::env::consts::ARCH;
use std::process::Stdio;

use anyhow::Result;

use crate::build;
use crate::process::{Process, reader, wait_for_line};
use crate::shell::{Run, as_root, command};

pub fn run() -> Result<()> {
    let tracer = build::tracer(ARCH)?;
    // Plain `cc`, because only Debian has the compiler under the Makefile's name for it.
    build::make(ARCH).arg("CC=cc").arg(format!("../../target/standins/{ARCH}/acl/demo")).run()?;

    let mut workload = command(build::standins(ARCH).join("acl/demo"));
    let mut workload = Process::spawn(workload.stdin(Stdio::null()).stdout(Stdio::piped()))?;
    let mut output = reader(&mut workload.stdout);
    wait_for_line(&mut output, "ready")?;

    let arguments = ["attach", "-p", &workload.id().to_string(), "--duration", "3s"];
    eprintln!("$ sudo npu-trace {}", arguments.join(" "));
    as_root(tracer).args(arguments).run()
}
