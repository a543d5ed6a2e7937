//! What tracers have defined in tracefs.

use std::collections::BTreeSet;
use std::fs::{OpenOptions, read_to_string};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::{Child, Scene};

/// The kernel's list of uprobe definitions, through a mount that goes with its holder.
pub struct Definitions {
    path: PathBuf,
    _holder: Child,
}

impl Definitions {
    pub fn open(scene: &Scene) -> Self {
        let holder = scene.start("private mount tracefs tracing - gate");
        let path = format!("/proc/{}/cwd/tracing/uprobe_events", holder.pid()).into();
        Self { path, _holder: holder }
    }

    pub fn append(&self, line: &str) {
        let mut file = OpenOptions::new().append(true).open(&self.path).unwrap();
        file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Each `GROUP/EVENT` that `wanted` accepts.
    fn events(&self, wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
        let text = read_to_string(&self.path).unwrap();
        let events = text.lines().filter_map(|line| line.split([':', ' ']).nth(1));
        events.filter(|event| wanted(event)).map(str::to_owned).collect()
    }

    pub fn of_tracer(&self, pid: u32) -> BTreeSet<String> {
        let namespace = std::fs::metadata("/proc/self/ns/pid").unwrap().ino();
        self.events(|event| event.starts_with(&format!("npu_trace_{namespace}_{pid}_")))
    }
}
