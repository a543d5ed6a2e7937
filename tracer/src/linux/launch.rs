//! Starts the user's command, held back until the probes are ready.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::checked;
use super::process::{invoking_user, wait};

/// Runs `child` in a new process, and gives its id. There must be only one thread.
pub fn fork(child: impl FnOnce() -> i32) -> io::Result<u32> {
    // SAFETY: with one thread the child may do anything, and it never returns into our caller.
    unsafe {
        match checked(libc::fork())? {
            0 => libc::_exit(child()),
            pid => Ok(pid as u32),
        }
    }
}

/// Runs `action` in a new process, with the rights that the command will have. As for [`fork`].
pub fn as_invoking_user(action: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let ((mut failure, mut report), mut code) = (io::pipe()?, Vec::new());
    let pid = fork(move || {
        if let Err(error) = become_invoking_user(&mut Command::new("")).and_then(|()| action()) {
            let _ = report.write_all(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
        }
        0
    })?;
    failure.read_to_end(&mut code)?;
    wait(pid as i32, 0);
    code.first_chunk()
        .map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(i32::from_ne_bytes(*code))))
}

pub struct Launch {
    pub pid: u32,
    gate: PipeWriter,
    failure: PipeReader,
}

impl Launch {
    /// Forks before the tracer has changed anything about itself, so the command inherits what
    /// the user gave us.
    pub fn prepare(command: &[OsString], environment: &BTreeMap<&str, String>) -> io::Result<Self> {
        let ((mut at_gate, gate), (failure, mut report)) = (io::pipe()?, io::pipe()?);
        let mut gate = Some(gate);
        let pid = fork(|| {
            gate = None;
            if at_gate.read_exact(&mut [0]).is_ok() {
                let mut process = Command::new(&command[0]);
                process.envs(environment);
                let error = become_invoking_user(&mut process)
                    .err()
                    .unwrap_or_else(|| process.args(&command[1..]).exec());
                let _ =
                    report.write_all(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
            }
            127
        })?;
        Ok(Self { pid, gate: gate.expect("only the child drops it"), failure })
    }

    /// Returns once the command runs, or with the reason why it cannot.
    pub fn release(mut self) -> io::Result<()> {
        self.gate.write_all(&[1])?;
        let mut code = [0; 4];
        match self.failure.read_exact(&mut code) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(code))),
            Err(_) => Ok(()),
        }
    }
}

fn become_invoking_user(process: &mut Command) -> io::Result<()> {
    let Some((user, group)) = invoking_user().filter(|&(user, _)| user != 0) else { return Ok(()) };
    // SAFETY: there is one thread, so the entry stays valid, and its fields are C strings.
    unsafe {
        match libc::getpwuid(user).as_ref() {
            Some(entry) => {
                let text = |field| std::ffi::OsStr::from_bytes(CStr::from_ptr(field).to_bytes());
                process
                    .env("HOME", text(entry.pw_dir))
                    .env("USER", text(entry.pw_name))
                    .env("LOGNAME", text(entry.pw_name));
                // Access to a device often comes from a group.
                checked(libc::initgroups(entry.pw_name, group))?
            }
            None => checked(libc::setgroups(0, std::ptr::null()))?,
        };
        checked(libc::setgid(group))?;
        checked(libc::setuid(user)).map(drop)
    }
}
