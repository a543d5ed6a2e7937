//! A child process that a test talks to line by line, and that never outlives the test.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use serde_json::Value;

/// Only a hang reaches this, even under emulation.
const PATIENCE: Duration = Duration::from_secs(240);

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

struct Lines {
    incoming: Receiver<String>,
    seen: String,
}

impl Lines {
    fn of(stream: impl Read + Send + 'static) -> Self {
        let (sender, incoming) = channel();
        std::thread::spawn(move || {
            for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
                let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
            }
        });
        Self { incoming, seen: String::new() }
    }

    /// The next line that `wanted` accepts, or `None` at the end of the stream.
    fn find(&mut self, wanted: impl Fn(&str) -> bool) -> Option<String> {
        loop {
            let line = match self.incoming.recv_timeout(PATIENCE) {
                Ok(line) => line,
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => panic!("no more output after:\n{}", self.seen),
            };
            self.seen.extend([&line, "\n"]);
            if wanted(&line) {
                return Some(line);
            }
        }
    }

    fn so_far(&mut self) -> &str {
        self.seen.extend(self.incoming.try_iter().map(|line| line + "\n"));
        &self.seen
    }

    fn all(&mut self) -> String {
        self.find(|_| false);
        self.seen.clone()
    }
}

pub struct Child {
    process: std::process::Child,
    stdin: Option<ChildStdin>,
    stdout: Lines,
    stderr: Lines,
}

impl Child {
    /// Starts the command in a process group of its own.
    pub fn spawn(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let spawned = command.process_group(0).spawn();
        let mut process = spawned.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self {
            stdin: process.stdin.take(),
            stdout: Lines::of(process.stdout.take().unwrap()),
            stderr: Lines::of(process.stderr.take().unwrap()),
            process,
        }
    }

    /// Starts a workload and waits until it stands at its first gate.
    #[track_caller]
    pub fn ready(command: &mut Command) -> Self {
        let mut child = Self::spawn(command);
        child.at_gate();
        child
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    #[track_caller]
    pub fn at_gate(&mut self) {
        self.stdout_line(|line| line == "ready");
    }

    /// Lets the workload through its gate.
    pub fn go(&mut self) {
        self.say("");
    }

    pub fn say(&mut self, line: &str) {
        self.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Opens this gate and all later ones.
    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// The next JSON object that the workload prints.
    #[track_caller]
    pub fn answer(&mut self) -> Value {
        serde_json::from_str(&self.stdout_line(|line| line.starts_with('{'))).unwrap()
    }

    #[track_caller]
    pub fn stdout_line(&mut self, wanted: impl Fn(&str) -> bool) -> String {
        match self.stdout.find(wanted) {
            Some(line) => line,
            None => panic!("stdout ended early:\n{}\n{}", self.stdout.seen, self.stderr.so_far()),
        }
    }

    /// Waits for a line on stderr, which may have come already.
    #[track_caller]
    pub fn stderr_line(&mut self, wanted: impl Fn(&str) -> bool) -> String {
        let earlier = self.stderr.seen.lines().find(|line| wanted(line)).map(str::to_owned);
        match earlier.or_else(|| self.stderr.find(wanted)) {
            Some(line) => line,
            None => panic!("stderr ended early:\n{}", self.stderr.seen),
        }
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` takes no pointers.
        unsafe { libc::kill(self.pid() as i32, signal) };
    }

    /// Waits for the process itself; its descendants may live on.
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the child exits", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap()
    }

    /// Opens all gates, and gives the exit status with the whole of stdout and stderr.
    pub fn finish(&mut self) -> (ExitStatus, String, String) {
        self.close_stdin();
        (self.wait(), self.stdout.all(), self.stderr.all())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // SAFETY: `kill` takes no pointers, and the group was made for this child.
        unsafe { libc::kill(-(self.pid() as i32), libc::SIGKILL) };
        let _ = self.process.wait();
    }
}
