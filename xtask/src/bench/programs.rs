//! The programs that take part in a measurement.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStderr, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::{TempDir, tempdir};

use super::Subject;
use crate::build::standins;
use crate::process::{Process, reader, wait_for_line};
use crate::shell::command;

pub type Environment = &'static [(&'static str, &'static str)];

pub const DEFAULTS: Environment = &[];
pub const EMPTY_PROBES: Environment = &[("NPU_TRACE_EMPTY_PROBES", "1")];
pub const THROUGH_TRACEFS: Environment = &[("NPU_TRACE_WITHOUT", "uprobe_multi")];

/// A running `tests/standins/bench/loop.c`, or a job that answers as it does.
pub struct Target {
    process: Process,
    answers: BufReader<ChildStdout>,
    library: PathBuf,
    symbol: &'static str,
    pub calls_made: u64,
    folder: TempDir,
}

impl Target {
    pub fn start(subject: &Subject) -> Result<Self> {
        // A copy of its own: probes on one file share a list, and bpftrace's hit every process.
        let folder = tempdir()?;
        let library = folder.path().join(subject.library.file_name().context("no library")?);
        fs::copy(&subject.library, &library).context(subject.library.display().to_string())?;

        let mut program = command(standins(std::env::consts::ARCH).join("bench/loop"));
        let target = Self::of(program.arg(&library).arg(subject.symbol))?;
        Ok(Self { library, symbol: subject.symbol, folder, ..target })
    }

    pub fn of(program: &mut Command) -> Result<Self> {
        let mut process = Process::spawn(program.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let mut answers = reader(&mut process.stdout);
        wait_for_line(&mut answers, "ready")?;
        let library = PathBuf::new();
        let folder = tempdir()?;
        Ok(Self { process, answers, library, symbol: "", calls_made: 0, folder })
    }

    /// Microseconds for each call of one thread.
    pub fn call(&mut self, count: u64, threads: u64) -> Result<f64> {
        self.calls_made += count * threads;
        self.ask("calls", count, threads)
    }

    /// Microseconds for each round trip through two pipes.
    pub fn bounce(&mut self, count: u64) -> Result<f64> {
        self.ask("pipes", count, 2)
    }

    fn ask(&mut self, request: &str, count: u64, threads: u64) -> Result<f64> {
        writeln!(self.process.stdin.as_mut().context("no stdin")?, "{request} {count} {threads}")?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        let nanoseconds: f64 = answer.trim().parse().context("the workload died")?;
        Ok(nanoseconds / 1e3 / count as f64)
    }

    pub fn recording(&self) -> PathBuf {
        self.folder.path().join("trace.npt")
    }
}

/// npu-trace or bpftrace, at work.
pub struct Tool {
    process: Process,
    stdout: BufReader<ChildStdout>,
    stderr: BufReader<ChildStderr>,
}

pub struct Outcome {
    /// One value for each JSON document on stdout.
    pub output: Vec<Value>,
    pub peak_megabytes: f64,
}

impl Tool {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Process::spawn(command)?;
        let stdout = reader(&mut process.stdout);
        let stderr = reader(&mut process.stderr);
        Ok(Self { process, stdout, stderr })
    }

    /// Records to a file. Returns once the probes are live.
    pub fn attach(tracer: &Path, target: &Target, environment: Environment) -> Result<Self> {
        Self::attach_with(tracer, target, environment, &[])
    }

    pub fn attach_with(
        tracer: &Path,
        target: &Target,
        environment: Environment,
        options: &[&str],
    ) -> Result<Self> {
        let mut attach = command(tracer);
        attach.args(["attach", "--json", "-p", &target.process.id().to_string()]).args(options);
        attach.arg("-o").arg(target.recording()).envs(environment.iter().copied());
        Self::tracing(&mut attach)
    }

    pub fn tracing(attach: &mut Command) -> Result<Self> {
        let mut tool = Self::spawn(attach)?;
        wait_for_line(&mut tool.stderr, "npu-trace: tracing")?;
        Ok(tool)
    }

    /// Keeps the usual latency histogram. Returns once the probes are live.
    pub fn bpftrace(target: &Target) -> Result<Self> {
        let site = format!("{}:{}", target.library.display(), target.symbol);
        // bpftrace prints what its programs send only after it has attached them all.
        let script = format!(
            "uprobe:{site} {{ @start[tid] = nsecs; }}
             uretprobe:{site} /@start[tid]/ {{ @ns = hist(nsecs - @start[tid]); delete(@start[tid]); }}
             interval:ms:250 /!@said/ {{ @said = 1; printf(\"live\"); }}"
        );
        let with_tracefs = "mountpoint -q $1 || mount -t tracefs tracefs $1 &&
                            exec bpftrace -B line -f json -e \"$0\"";
        let mut unshare = command("unshare");
        unshare.args(["--mount", "sh", "-c", with_tracefs, &script, "/sys/kernel/tracing"]);
        let mut tool = Self::spawn(&mut unshare)?;
        if let Err(error) = wait_for_line(&mut tool.stdout, "live") {
            return Err(error.context(std::io::read_to_string(tool.stderr)?));
        }
        Ok(tool)
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` takes no pointers, and the child has not been reaped.
        unsafe { libc::kill(self.process.id() as i32, signal) };
    }

    /// The CPU time of all its living threads, since the one that drains the ring may help.
    pub fn thread_seconds(&self) -> Result<f64> {
        let mut total_ns = 0.0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.process.id()))? {
            let figures = fs::read_to_string(thread?.path().join("schedstat"))?;
            total_ns += figures.split(' ').next().unwrap_or_default().parse::<f64>()?;
        }
        Ok(total_ns / 1e9)
    }

    /// Presses Ctrl-C.
    pub fn stop(self) -> Result<Outcome> {
        self.signal(libc::SIGINT);
        self.wait()
    }

    pub fn wait(mut self) -> Result<Outcome> {
        let mut stdout = String::new();
        let mut stderr = String::new();
        self.stdout.read_to_string(&mut stdout)?;
        self.stderr.read_to_string(&mut stderr)?;
        let peak_megabytes = peak_kibibytes(self.process.id())? as f64 * 1024.0 / 1e6;
        let status = self.process.wait()?;
        ensure!(status.success(), "a tracer ended with {status}:\n{stderr}");
        let output = serde_json::Deserializer::from_str(&stdout).into_iter();
        Ok(Outcome { output: output.collect::<Result<_, _>>()?, peak_megabytes })
    }
}

impl Outcome {
    pub fn summary(&self) -> Result<&Value> {
        self.output.first().context("npu-trace printed no summary")
    }

    pub fn calls(&self) -> u64 {
        let count = |document: &Value| {
            sum(&document["apis"], "calls") + sum(&document["data"]["@ns"], "count")
        };
        self.output.iter().map(count).sum()
    }

    /// Fails unless the tool saw every call, since a figure for less work would mislead.
    pub fn check_count(&self, target: &Target) -> Result<()> {
        let seen = self.calls();
        let made = target.calls_made;
        ensure!(seen == made, "a tracer counted {seen} of {made} calls to {}", target.symbol);
        Ok(())
    }

    pub fn check_launches(&self, target: &Target) -> Result<()> {
        let seen = sum(&self.summary()?["kernels"], "launches");
        let made = target.calls_made;
        ensure!(seen == made, "the tracer counted {seen} of {made} launches");
        Ok(())
    }

    /// What the tracer says that it added to each of the target's calls.
    pub fn added_us(&self, target: &Target) -> Result<f64> {
        Ok(sum(&self.summary()?["processes"], "added_ns") as f64 / 1e3 / target.calls_made as f64)
    }

    pub fn lost_events(&self) -> Result<u64> {
        self.summary()?["coverage"]["lost_events"].as_u64().context("no count of lost events")
    }
}

fn sum(rows: &Value, field: &str) -> u64 {
    rows.as_array().into_iter().flatten().filter_map(|row| row[field].as_u64()).sum()
}

/// Waits for a child to end and gives its peak resident size, leaving it to be reaped.
fn peak_kibibytes(pid: u32) -> Result<i64> {
    // SAFETY: both are plain C structs, for which zeroes are valid.
    let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = unsafe { std::mem::zeroed() };
    let options = libc::WEXITED | libc::WNOWAIT;
    // SAFETY: both pointers are valid for writes. Only the raw call has the last argument.
    let result = unsafe {
        libc::syscall(libc::SYS_waitid, libc::P_PID, pid, &raw mut info, options, &raw mut usage)
    };
    ensure!(result == 0, std::io::Error::last_os_error());
    Ok(usage.ru_maxrss)
}
