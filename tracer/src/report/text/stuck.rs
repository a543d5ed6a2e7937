//! The verdict, and then the stacks of one rank from each group.

use crate::analysis::hangs::job::{Member, members};
use crate::analysis::hangs::verdict::{Verdict, groups};
use crate::analysis::hangs::words::{capitalized, clause, doing};
use crate::base::text::printable;
use crate::base::units::counted;
use crate::model::frames::Frame;
use crate::model::snapshot::{Snapshot, Thread};

const MAX_GROUPS: usize = 16;
const MAX_FRAMES: usize = 12;

pub fn screen(snapshot: &Snapshot, verdict: &Verdict) -> String {
    let mut lines = vec![verdict.verdict.clone()];
    let members = members(snapshot);
    for job in members.chunk_by(|one, next| one.process.job == next.process.job) {
        let mut groups = groups(job);
        // The odd ones out are what the reader came for.
        groups.sort_by_key(Vec::len);
        for group in groups.iter().take(MAX_GROUPS) {
            lines.extend([String::new(), capitalized(&clause(group))]);
            describe(snapshot, group[0], &mut lines);
        }
        if groups.len() > MAX_GROUPS {
            lines.push(format!("{} more groups (--json)", groups.len() - MAX_GROUPS));
        }
    }
    let helpers = snapshot.processes.len() - members.len();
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

fn describe(snapshot: &Snapshot, Member { process, thread }: Member, lines: &mut Vec<String>) {
    let command: String = process.command.chars().take(80).collect();
    lines
        .push(format!("  {}  pid {}  thread {}  {command}", process.host, process.pid, thread.tid));
    stack("python", &thread.python_stack, lines);
    stack("native", &thread.stack, lines);
    if !thread.stack_complete {
        lines.push(format!("  {:6}  (cut short)", ""));
    }
    let is_sibling =
        |it: &&Thread| (&it.host, it.pid) == (&thread.host, thread.pid) && it.tid != thread.tid;
    let (shown, rest): (Vec<_>, Vec<_>) = (snapshot.threads.iter().filter(is_sibling))
        .partition(|it| it.api.is_some() || !it.python_stack.is_empty());
    for other in shown.iter().take(MAX_FRAMES) {
        lines.push(format!("  thread {} ({}) is {}", other.tid, other.name, doing(other)));
    }
    match rest.len() + shown.len().saturating_sub(MAX_FRAMES) {
        0 => {}
        more => lines.push(format!("  {} (--json)", counted(more as u64, "more thread"))),
    }
}

fn stack(title: &str, frames: &[Frame], lines: &mut Vec<String>) {
    let more =
        (frames.len() > MAX_FRAMES).then(|| format!("{} more (--json)", frames.len() - MAX_FRAMES));
    let texts = frames.iter().take(MAX_FRAMES).map(Frame::to_string).chain(more);
    for (index, text) in texts.enumerate() {
        let text: String = text.chars().take(160).collect();
        lines.push(format!("  {:6}  {text}", if index == 0 { title } else { "" }));
    }
}
