//! Starting jobs, and asking about them.

use std::process::Command;

use npu_trace_tests::*;

pub const BLOCKED: &str = "0";
pub const POLLING: &str = "1";
pub const SPINNING: &str = "2";
pub const SYNC: &str = "aclrtSynchronizeStream";
/// A hung job is hung however briefly it is watched.
pub const BRIEFLY: [&str; 2] = ["-d", "200ms"];
/// `stuck` ends as soon as every rank has moved, so this is never waited out.
pub const PATIENTLY: [&str; 2] = ["-d", "200s"];

pub struct Job {
    pub ranks: Vec<Child>,
    pub folder: TempDir,
}

impl Job {
    /// Returns once every rank has said "ready".
    pub fn start(layout: &str, commands: impl IntoIterator<Item = Command>) -> Self {
        let (folder, commands) = (tempdir().unwrap(), Vec::from_iter(commands));
        let size = commands.len().to_string();
        let libraries = std::env::join_paths(["stuck", "ascend/lib", layout].map(standin)).unwrap();
        let start = |(rank, mut command): (usize, Command)| {
            command.env("RANK", rank.to_string()).env("WORLD_SIZE", &size);
            command.env("LD_LIBRARY_PATH", &libraries).env("BOARD", folder.path().join("board"));
            Child::spawn(command.env_remove("MASTER_PORT").env_remove("SLURM_JOB_ID"))
        };
        let mut ranks: Vec<_> = commands.into_iter().enumerate().map(start).collect();
        ranks.iter_mut().for_each(Child::at_gate);
        Self { ranks, folder }
    }
}

pub fn pids(ranks: &[Child]) -> String {
    ranks.iter().map(|rank| rank.pid().to_string()).collect::<Vec<_>>().join(",")
}

pub fn stuck(ranks: &[Child], time: [&str; 2]) -> Command {
    let mut command = npu_trace();
    command.args(["stuck", "-p", &pids(ranks)]).args(time);
    command
}

#[track_caller]
pub fn answer(command: &mut Command) -> Value {
    serde_json::from_str(&text(command.arg("--json"))).unwrap()
}

/// A thread that has said "ready" has yet to reach the system call that it will stay in.
pub fn wait_until_in(tid: u32, call: libc::c_long) {
    let now = || std::fs::read_to_string(format!("/proc/{tid}/syscall")).unwrap();
    wait_until("the thread blocks", || now().starts_with(&format!("{call} ")));
}

pub fn main_thread<'a>(answer: &'a Value, rank: &Child) -> &'a Value {
    row(answer, "threads", json!({ "tid": rank.pid() }))
}

pub fn suspects(answer: &Value) -> Vec<u64> {
    rows(answer, "suspects", json!({})).iter().map(|suspect| number(&suspect["rank"])).collect()
}

#[track_caller]
pub fn assert_says(answer: &Value, words: &str) {
    let verdict = answer["verdict"].as_str().unwrap();
    assert!(verdict.contains(words), "no `{words}` in: {verdict}\n{}", answer["notes"]);
}
