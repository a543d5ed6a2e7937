//! What the daemon itself takes, with many processes and after many have ended.

use std::env::consts::ARCH;
use std::fs;
use std::io::{self, BufRead, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::samples::print_row;
use crate::build;
use crate::process::{Process, reader, wait_for_line};
use crate::shell::command;

const QUIET: Duration = Duration::from_secs(10);
const ROUNDS: usize = 4;

struct Daemon {
    process: Process,
    address: String,
}

impl Daemon {
    fn file(&self, name: &str) -> io::Result<String> {
        fs::read_to_string(format!("/proc/{}/{name}", self.process.id()))
    }

    fn descriptors(&self) -> Result<Vec<String>> {
        let entries = fs::read_dir(format!("/proc/{}/fdinfo", self.process.id()))?.flatten();
        Ok(entries.flat_map(|entry| fs::read_to_string(entry.path())).collect())
    }

    fn scrape(&self, header: &str) -> Result<Vec<u8>> {
        let mut stream = TcpStream::connect(&self.address)?;
        let mut answer = Vec::new();
        stream.write_all(format!("GET /metrics HTTP/1.0\r\n{header}\r\n").as_bytes())?;
        io::copy(&mut stream, &mut answer)?;
        Ok(answer)
    }

    fn series(&self, name: &str) -> Result<usize> {
        Ok(self
            .scrape("")?
            .lines()
            .map_while(Result::ok)
            .filter(|line| line.starts_with(name))
            .count())
    }

    fn cpu_seconds(&self) -> Result<f64> {
        let stat = self.file("stat")?;
        let ticks = stat.rsplit_once(") ").context("no stat")?.1.split(' ').skip(11).take(2);
        Ok(ticks.flat_map(str::parse::<f64>).sum::<f64>() / 100.0)
    }

    /// Waits until it has that many processes, and has closed the links of all others.
    fn report(&self, title: &str, processes: usize) -> Result<()> {
        let start = Instant::now();
        let mut before = 0;
        loop {
            sleep(Duration::from_secs(2));
            let now = self.descriptors()?.len();
            if std::mem::replace(&mut before, now) == now
                && self.series("npu_trace_process_info")? == processes
            {
                break;
            }
            ensure!(start.elapsed().as_secs() < 120, "the daemon never came to rest");
        }
        let field = |text: &str, key: &str| {
            text.lines().find_map(|line| {
                line.strip_prefix(key)?.split_whitespace().next()?.parse::<f64>().ok()
            })
        };
        let resident = field(&self.file("status")?, "VmRSS:").context("no size")? * 1024.0 / 1e6;
        let descriptors = self.descriptors()?;
        let maps =
            descriptors.iter().filter_map(|descriptor| field(descriptor, "memlock:")).sum::<f64>()
                / 1e6;
        println!("\nThe daemon {title}");
        print_row("resident + maps, MB", format_args!("{resident:8.1} + {maps:.1}"));
        print_row("descriptors", format_args!("{:8}", descriptors.len()));
        print_row("series", format_args!("{:8}", self.series("npu_trace_")?));
        let plain = self.scrape("")?.len();
        let packed = self.scrape("Accept-Encoding: gzip\r\n")?.len();
        print_row("bytes in a scrape, plain and with gzip", format_args!("{plain:8} {packed}"));
        Ok(())
    }
}

/// Ends all that the shell started.
struct Launcher(Process);

impl Drop for Launcher {
    fn drop(&mut self) {
        // SAFETY: `kill` takes no pointers, and the group was made for this child.
        unsafe { libc::kill(-(self.0.id() as i32), libc::SIGKILL) };
    }
}

pub fn measure(tracer: &Path) -> Result<()> {
    let mut shell = command("sh");
    let libraries = ["acl/classic", "ascend/lib"].map(|folder| build::standins(ARCH).join(folder));
    shell.env("LD_LIBRARY_PATH", std::env::join_paths(libraries)?);
    shell.env("PROGRAM", build::standins(ARCH).join("fleet/rank")).process_group(0);
    let mut launcher =
        Launcher(Process::spawn(shell.stdin(Stdio::piped()).stdout(Stdio::piped()))?);
    let mut daemon = command(tracer);
    daemon.args([
        "daemon",
        "--listen=127.0.0.1:0",
        "--linger=1s",
        "-p",
        &launcher.0.id().to_string(),
    ]);
    let mut process = Process::spawn(daemon.stderr(Stdio::piped()))?;
    let mut log = reader(&mut process.stderr);
    let mut line = String::new();
    log.read_line(&mut line)?;
    let address = line.split('/').nth(2).with_context(|| line.clone())?.to_owned();
    let mut daemon = Daemon { process, address };
    let mut answers = reader(&mut launcher.0.stdout);
    let mut launch = |script: &str| {
        writeln!(launcher.0.stdin.as_mut().context("no stdin")?, "{script}\necho done")?;
        wait_for_line(&mut answers, "done")
    };

    let steps = "sleep=100000 sync=10 malloc copy sync=100000";
    launch(&format!("for rank in $(seq 64); do RANK=$rank \"$PROGRAM\" {steps} & done"))?;
    daemon.report("with 64 processes that make 10 calls a second each", 64)?;
    let before = daemon.cpu_seconds()?;
    sleep(QUIET);
    let share = 100.0 * (daemon.cpu_seconds()? - before) / QUIET.as_secs_f64();
    print_row("CPU, % of a core", format_args!("{share:8.1}"));

    // Later rounds tell what the first only touched from what each process leaves behind.
    for round in 1..=ROUNDS {
        launch(
            "seq 5000 | xargs -P 8 -I {} env RANK=100{} \"$PROGRAM\" sleep=10000 sync malloc sync",
        )?;
        daemon.report(&format!("after {},000 more came and went", 5 * round), 64)?;
    }
    // It then ends by itself. Killed, it would have the kernel close its links one by one.
    drop(launcher);
    daemon.process.wait()?;
    Ok(())
}
