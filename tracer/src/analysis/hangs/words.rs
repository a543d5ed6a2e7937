//! Ranks and the places they are at, in words.

use super::job::Member;
use crate::model::frames::Frame;
use crate::model::snapshot::{State, Thread};

const MAX_LISTED: usize = 16;

pub fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().map(|it| it.to_ascii_uppercase()).into_iter().chain(characters).collect()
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
    let mut ranks: Vec<_> = members.iter().filter_map(|it| it.process.rank).collect();
    ranks.sort_unstable();
    let unranked = members.iter().map(|it| it.process).filter(|it| it.rank.is_none());
    let pids: Vec<_> = unranked.map(|it| format!("{} on {}", it.pid, it.host)).collect();
    let part = |noun, count, list: String| {
        (count > 0).then(|| format!("{noun}{} {list}", if count == 1 { "" } else { "s" }))
    };
    let parts = [part("rank", ranks.len(), numbers(&ranks)), part("pid", pids.len(), listed(pids))];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" and ")
}

/// The native frames from the runtime call outwards. Those inside it vary while it spins.
fn outer_frames(thread: &Thread) -> &[Frame] {
    let is_call = |frame: &Frame| match (&thread.api, &thread.runtime_library) {
        (Some(api), _) => frame.function.as_deref().is_some_and(|name| name.starts_with(&**api)),
        (None, Some(library)) => frame.library.as_deref() == Some(library),
        (None, None) => false,
    };
    &thread.stack[thread.stack.iter().rposition(is_call).map_or(0, |call| call + 1)..]
}

/// Equal for threads that are doing the same, on whichever host.
pub fn place_key(thread: &Thread) -> (&'static str, Option<&str>, Vec<String>) {
    let frames =
        if thread.python_stack.is_empty() { outer_frames(thread) } else { &thread.python_stack };
    let state = match thread.state {
        state if state.has_moved() => return ("moving", None, vec![]),
        _ if thread.waits() => "waiting",
        State::Stopped => "stopped",
        _ => "",
    };
    (state, thread.call(), frames.iter().map(Frame::to_string).collect())
}

/// The line of the user's own code, as far as that can be told.
fn own_frame(thread: &Thread) -> Option<&Frame> {
    let is_system = |frame: &&Frame| {
        let library = frame.library.as_deref();
        library.is_none_or(|it| {
            ["libc.", "libc-", "libpthread"].iter().any(|name| it.starts_with(name))
        })
    };
    crate::model::frames::own_frame(&thread.python_stack)
        .or_else(|| outer_frames(thread).iter().find(|frame| !is_system(frame)))
}

/// "blocked in aclrtSynchronizeStream at train.py:10 step".
pub fn doing(thread: &Thread) -> String {
    let seen = if thread.state.has_moved() { ", last seen" } else { "" };
    format!("{}{seen} {}", thread.state.name(), place(thread))
}

fn place(thread: &Thread) -> String {
    let call = match thread.call() {
        Some(call) => format!("in {call}"),
        None if thread.outside_runtime => "outside any runtime call".to_owned(),
        None if thread.stack.is_empty() => "with no native stack".to_owned(),
        None => "with a stack that is cut short".to_owned(),
    };
    call + &own_frame(thread).map(|it| format!(" at {it}")).unwrap_or_default()
}

/// What a group of like members is doing.
pub fn clause(group: &[Member]) -> String {
    match group {
        [one] => format!("{} is {}", names(group), doing(one.thread)),
        _ if group[0].thread.state.has_moved() => format!("{} are moving", names(group)),
        _ if group[0].thread.waits() => format!("{} wait {}", names(group), place(group[0].thread)),
        _ => format!("{} are {}", names(group), place(group[0].thread)),
    }
}
