//! Starts the user's command, held back until the probes are ready.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::Errno;
use rustix::thread::{Gid, Uid, set_thread_gid, set_thread_groups, set_thread_uid};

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
    let (failure, report) = io::pipe()?;
    let pid = fork(move || {
        if let Err(error) = become_invoking_user(&mut Command::new("")).and_then(|()| action()) {
            send_error(report, &error);
        }
        0
    })?;
    let outcome = receive_error(failure);
    wait(pid as i32, 0);
    outcome
}

/// A child tells its parent why it failed by writing the error's number to a pipe.
fn send_error(mut pipe: PipeWriter, error: &io::Error) {
    let _ = pipe.write_all(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
}

/// A pipe that is closed with nothing in it means success.
fn receive_error(mut pipe: PipeReader) -> io::Result<()> {
    let mut code = [0; 4];
    match pipe.read_exact(&mut code) {
        Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(code))),
        Err(_) => Ok(()),
    }
}

pub struct Launch {
    pub pid: u32,
    /// The child waits for a byte on this pipe before it runs the command.
    gate: PipeWriter,
    failure: PipeReader,
}

impl Launch {
    /// Forks before the tracer has changed anything about itself, so the command inherits what
    /// the user gave us.
    pub fn prepare(command: &[OsString], environment: &BTreeMap<&str, String>) -> io::Result<Self> {
        let (mut at_gate, gate) = io::pipe()?;
        let (failure, report) = io::pipe()?;
        let mut gate = Some(gate);
        let pid = fork(|| {
            // With its copy of the gate closed, the child sees the pipe end if the tracer dies.
            gate = None;
            if at_gate.read_exact(&mut [0]).is_ok() {
                let mut process = Command::new(&command[0]);
                process.args(&command[1..]).envs(environment);
                let error = match become_invoking_user(&mut process) {
                    Ok(()) => process.exec(),
                    Err(error) => error,
                };
                send_error(report, &error);
            }
            127
        })?;
        Ok(Self { pid, gate: gate.expect("only the child drops it"), failure })
    }

    /// Returns once the command runs, or with the reason why it cannot.
    pub fn release(mut self) -> io::Result<()> {
        self.gate.write_all(&[1])?;
        receive_error(self.failure)
    }
}

/// There must be only one thread: the ids change for the calling one alone.
fn become_invoking_user(process: &mut Command) -> io::Result<()> {
    let Some((user, group)) = invoking_user().filter(|&(user, _)| user != 0) else { return Ok(()) };
    // To the kernel, this id means "leave it as it is".
    if user == u32::MAX || group == u32::MAX {
        return Err(Errno::INVAL.into());
    }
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
                checked(libc::initgroups(entry.pw_name, group))?;
            }
            None => set_thread_groups(&[])?,
        }
    }
    set_thread_gid(Gid::from_raw(group))?;
    Ok(set_thread_uid(Uid::from_raw(user))?)
}
