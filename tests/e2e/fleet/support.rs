use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use npu_trace_tests::*;

pub const MIB: f64 = (1 << 20) as f64;
/// No test's workload comes near this, however slow the machine is.
pub const NO_SAMPLING: &str = "--budget=100%";

/// `standins/fleet/rank.c`, with no rank or device from the tests' own environment.
pub fn rank(steps: &str) -> Command {
    let mut command = Command::new(standin("fleet/rank"));
    let folders = std::env::join_paths(["acl/classic", "ascend/lib"].map(standin)).unwrap();
    command.env_clear().env("LD_LIBRARY_PATH", folders).args(steps.split(' '));
    command
}

/// The status and the body.
pub fn request(address: &str, line: &str) -> (u32, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    let mut answer = String::new();
    stream.write_all(format!("{line} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

pub struct Daemon {
    pub child: Child,
    pub address: String,
}

impl Daemon {
    pub fn on(targets: &[&Child], options: &[&str]) -> Self {
        let pids = targets.iter().map(|target| format!("--pid={}", target.pid()));
        Self::start(npu_trace().arg("daemon").args(pids).args(options))
    }

    /// The command must name the processes or the cgroup.
    pub fn start(daemon: &mut Command) -> Self {
        let mut child = Child::spawn(daemon.args(["-v", "--listen=127.0.0.1:0"]));
        let line = child.stderr_line(|line| line.starts_with("npu-trace: listening on"));
        child.stderr_line(|line| line.starts_with("npu-trace: tracing"));
        Self { child, address: line.split('/').nth(2).unwrap().to_owned() }
    }

    /// The series of a metric, named without its prefix, that have all these texts in their labels.
    pub fn series(&self, name: &str, labels: &[&str]) -> BTreeMap<String, f64> {
        let name = format!("npu_trace_{name}");
        let (_, body) = request(&self.address, "GET /metrics");
        let samples = body.lines().filter(|line| !line.starts_with('#'));
        let samples = samples.map(|line| line.rsplit_once(' ').unwrap());
        let is_named =
            |series: &str| name == "npu_trace_" || series.split('{').next() == Some(&name);
        samples
            .filter(|(series, _)| {
                is_named(series) && labels.iter().all(|label| series.contains(label))
            })
            .map(|(series, value)| (series.to_owned(), value.parse().unwrap()))
            .collect()
    }

    pub fn sum(&self, name: &str, labels: &[&str]) -> Option<f64> {
        self.series(name, labels).into_values().reduce(|sum, value| sum + value)
    }

    #[track_caller]
    pub fn wait_for(&self, name: &str, labels: &[&str], value: f64) {
        let mut last = None;
        wait_until(&format!("{name} {labels:?} is {value}"), || {
            std::thread::sleep(std::time::Duration::from_millis(20));
            let now = self.sum(name, labels);
            if std::mem::replace(&mut last, now) != now {
                println!("{name} {labels:?} is {now:?}");
            }
            now == Some(value)
        });
    }

    #[track_caller]
    pub fn stop(mut self) {
        self.child.signal(libc::SIGTERM);
        let (status, _, stderr) = self.child.finish();
        assert!(status.success() && !stderr.contains("panicked"), "{status}:\n{stderr}");
    }
}
