//! The verdict, and then the stacks of one rank from each group.

use crate::analysis::hangs::job::{Member, groups, jobs};
use crate::analysis::hangs::words::{capitalized, clause, doing};
use crate::base::text::printable;
use crate::base::units::counted;
use crate::model::frames::Frame;
use crate::model::snapshot::{Hang, Snapshot, Thread};

const MAX_GROUPS: usize = 16;
const MAX_FRAMES: usize = 12;
const MAX_OTHER_THREADS: usize = 12;
const MAX_COMMAND_CHARS: usize = 80;
const MAX_FRAME_CHARS: usize = 160;

pub fn screen(Hang { verdict, snapshot }: &Hang) -> String {
    let mut lines = vec![verdict.text.clone()];
    let jobs = jobs(snapshot);
    for job in &jobs {
        let mut groups = groups(job);
        // The odd ones out are what the reader came for.
        groups.sort_by_key(Vec::len);
        for group in groups.iter().take(MAX_GROUPS) {
            lines.extend([String::new(), capitalized(&clause(group))]);
            describe_member(group[0], &mut lines);
            describe_other_threads(snapshot, group[0].thread, &mut lines);
        }
        if groups.len() > MAX_GROUPS {
            lines.push(format!("{} more groups (--json)", groups.len() - MAX_GROUPS));
        }
    }
    let helpers = snapshot.processes.len() - jobs.iter().map(Vec::len).sum::<usize>();
    let left_out = (helpers > 0).then(|| {
        format!(
            "Left out as launchers or helpers: {} (--json).",
            counted(helpers as u64, "process")
        )
    });
    let notes: Vec<_> = snapshot.notes.iter().cloned().chain(left_out).collect();
    if !notes.is_empty() {
        lines.push(String::new());
        lines.extend(notes);
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn describe_member(Member { process, thread }: Member, lines: &mut Vec<String>) {
    let command: String = process.command.chars().take(MAX_COMMAND_CHARS).collect();
    lines
        .push(format!("  {}  pid {}  thread {}  {command}", process.host, process.pid, thread.tid));
    stack("python", &thread.python_stack, lines);
    stack("native", &thread.stack, lines);
    if !thread.stack_complete {
        lines.push(format!("  {:6}  (cut short)", ""));
    }
}

/// Names the threads that are in a runtime call or in Python, and counts the rest.
fn describe_other_threads(snapshot: &Snapshot, thread: &Thread, lines: &mut Vec<String>) {
    let is_sibling = |other: &&Thread| {
        other.pid == thread.pid && other.host == thread.host && other.tid != thread.tid
    };
    let siblings: Vec<_> = snapshot.threads.iter().filter(is_sibling).collect();
    let named =
        siblings.iter().filter(|other| other.api.is_some() || !other.python_stack.is_empty());
    let mut unnamed = siblings.len() as u64;
    for other in named.take(MAX_OTHER_THREADS) {
        lines.push(format!("  thread {} ({}) is {}", other.tid, other.name, doing(other)));
        unnamed -= 1;
    }
    if unnamed > 0 {
        lines.push(format!("  {} (--json)", counted(unnamed, "more thread")));
    }
}

fn stack(title: &str, frames: &[Frame], lines: &mut Vec<String>) {
    let more =
        (frames.len() > MAX_FRAMES).then(|| format!("{} more (--json)", frames.len() - MAX_FRAMES));
    let texts = frames.iter().take(MAX_FRAMES).map(Frame::to_string).chain(more);
    for (index, text) in texts.enumerate() {
        let text: String = text.chars().take(MAX_FRAME_CHARS).collect();
        lines.push(format!("  {:6}  {text}", if index == 0 { title } else { "" }));
    }
}
