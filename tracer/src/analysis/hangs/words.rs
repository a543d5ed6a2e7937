//! Ranks and what they are doing, in words.

use super::job::{Member, groups, outer_frames};
use crate::model::frames::Frame;
use crate::model::snapshot::Thread;

const MAX_LISTED: usize = 16;
const MAX_CLAUSES: usize = 3;

pub fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    let first = characters.next().map(|first| first.to_ascii_uppercase());
    first.into_iter().chain(characters).collect()
}

fn listed(mut parts: Vec<String>) -> String {
    if parts.len() > MAX_LISTED {
        parts.truncate(MAX_LISTED);
        parts.push("...".to_owned());
    }
    parts.join(",")
}

/// "0-4,6,7", of numbers in rising order.
pub fn numbers(numbers: &[u32]) -> String {
    let run = |run: &[u32]| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => listed(run.iter().map(u32::to_string).collect()),
    };
    listed(numbers.chunk_by(|one, next| one.checked_add(1) == Some(*next)).map(run).collect())
}

/// "ranks 0-3", or "pid 41 on node2" for a process that has no rank.
pub fn names(members: &[Member]) -> String {
    let mut ranks: Vec<_> = members.iter().filter_map(|member| member.process.rank).collect();
    ranks.sort_unstable();
    let unranked =
        members.iter().map(|member| member.process).filter(|process| process.rank.is_none());
    let pids: Vec<_> =
        unranked.map(|process| format!("{} on {}", process.pid, process.host)).collect();
    let part = |noun, count, list: String| {
        (count > 0).then(|| format!("{noun}{} {list}", if count == 1 { "" } else { "s" }))
    };
    let parts = [part("rank", ranks.len(), numbers(&ranks)), part("pid", pids.len(), listed(pids))];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" and ")
}

/// The line of the user's own code, as far as that can be told.
fn own_frame(thread: &Thread) -> Option<&Frame> {
    let is_in_libc = |frame: &&Frame| {
        frame.library.as_deref().is_none_or(|library| {
            ["libc.", "libc-", "libpthread"].iter().any(|name| library.starts_with(name))
        })
    };
    // The standard library's headers, as for a `std::mutex`, are inlined into the user's function.
    let is_from_system_header = |frame: &&Frame| {
        frame.inlined && frame.file.as_deref().is_some_and(|file| file.starts_with("/usr/include/"))
    };
    let is_own = |frame: &&Frame| !is_in_libc(frame) && !is_from_system_header(frame);
    crate::model::frames::own_frame(&thread.python_stack)
        .or_else(|| outer_frames(thread).iter().find(is_own))
}

/// "blocked in aclrtSynchronizeStream at train.py:10 step".
pub fn doing(thread: &Thread) -> String {
    let seen = if thread.state.has_moved() { ", last seen" } else { "" };
    format!("{}{seen} {}", thread.state.name(), location(thread))
}

fn location(thread: &Thread) -> String {
    let call = match thread.call() {
        Some(call) => format!("in {call}"),
        None if thread.outside_runtime => "outside any runtime call".to_owned(),
        None if thread.stack.is_empty() => "with no native stack".to_owned(),
        None => "with a stack that is cut short".to_owned(),
    };
    call + &own_frame(thread).map(|frame| format!(" at {frame}")).unwrap_or_default()
}

/// What a group of like members is doing.
pub fn clause(group: &[Member]) -> String {
    match group {
        [one] => format!("{} is {}", names(group), doing(one.thread)),
        _ if group[0].thread.state.has_moved() => format!("{} are moving", names(group)),
        _ if group[0].thread.waits() => {
            format!("{} wait {}", names(group), location(group[0].thread))
        }
        _ => format!("{} are {}", names(group), location(group[0].thread)),
    }
}

/// What each of the largest groups among these members is doing.
pub fn clauses(members: &[Member]) -> String {
    let groups = groups(members);
    let mut parts: Vec<_> = groups.iter().take(MAX_CLAUSES).map(|group| clause(group)).collect();
    let left_out: usize = groups.iter().skip(MAX_CLAUSES).map(Vec::len).sum();
    if left_out > 0 {
        parts.push(format!("{left_out} more elsewhere"));
    }
    parts.join(", and ")
}
