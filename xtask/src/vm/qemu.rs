//! Boots a machine, and follows its console to the verdict.

use std::io::BufRead;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::Machine;
use crate::process::{Process, reader};
use crate::shell::{cache, command};

/// An oops ends the machine. Otherwise the kernel keeps off the console, where it could cut a
/// result in two; that includes its watchdog, which a busy host sets off.
const KERNEL_OPTIONS: &str = "oops=panic panic=-1 loglevel=1 nowatchdog \
                              mitigations=off cryptomgr.notests no_timer_check";

pub fn boot(machine: &Machine, initramfs: &Path, minutes: u64) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(60 * minutes);
    let mut qemu = Process::spawn(&mut qemu(machine, initramfs))?;
    let console = console(&mut qemu);
    // All since the last result: the test that is running, and whatever the kernel said.
    let mut log = vec![];
    let trouble = loop {
        let line = match console.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(line) => line,
            Err(RecvTimeoutError::Timeout) => break format!("not done after {minutes} minutes"),
            Err(RecvTimeoutError::Disconnected) => break "the machine crashed".into(),
        };
        let Some(report) = line.strip_prefix("vm: ") else {
            log.push(line);
            continue;
        };
        log.clear();
        println!("[{}] {report}", machine.name);
        if let Some(counts) = report.strip_prefix("finished: ") {
            ensure!(counts.ends_with(", 0 failed"), "{counts}");
            ensure!(!counts.starts_with("0 passed"), "no test was selected");
            return Ok(());
        }
    };
    for line in log {
        println!("[{}] {line}", machine.name);
    }
    bail!(trouble)
}

fn qemu(machine: &Machine, initramfs: &Path) -> Command {
    let mut qemu = command(format!("qemu-system-{}", machine.architecture));
    let mut serial_port = "ttyS0";
    if machine.architecture == "aarch64" {
        // With pointer authentication, which trips over a changed return address. 5.10 cannot
        // boot with LPA2.
        qemu.args(["-machine", "virt", "-cpu", "max,pauth-impdef=on,sve=off,sme=off,lpa2=off"]);
        serial_port = "ttyAMA0";
    }
    // One thread emulates both CPUs: with a thread each, 5.10 has hung while patching its code.
    qemu.args(["-accel", "tcg,thread=single", "-smp", "2", "-m", "2G", "-no-reboot"]);
    qemu.args(["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio"]);
    qemu.arg("-kernel").arg(cache().join("vm").join(machine.name).join("vmlinuz"));
    qemu.arg("-initrd").arg(initramfs);
    qemu.arg("-append").arg(format!("console={serial_port} {KERNEL_OPTIONS}"));
    qemu.stdin(Stdio::null()).stdout(Stdio::piped());
    qemu
}

fn console(qemu: &mut Process) -> Receiver<String> {
    let (sender, lines) = channel();
    let output = reader(&mut qemu.stdout);
    std::thread::spawn(move || {
        for line in output.split(b'\n').map_while(Result::ok) {
            let _ = sender.send(String::from_utf8_lossy(&line).trim_end().to_owned());
        }
    });
    lines
}
