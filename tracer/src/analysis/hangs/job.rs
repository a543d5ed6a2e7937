//! Which processes are the ranks of which job, and which of those are doing the same.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::frames::Frame;
use crate::model::snapshot::{Process, Snapshot, State, Thread};

/// A rank, or a process of a job without ranks, with the thread that stands for it.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub process: &'a Process,
    pub thread: &'a Thread,
}

impl Member<'_> {
    /// Only a process that takes part in the job waits for the device or gives it work.
    fn is_active(&self) -> bool {
        self.thread.waits() || self.thread.state == State::Working
    }

    /// A data loader inherits its parent's rank and does not use the device. Any other child is a
    /// rank, which makes its parent a launcher.
    fn was_launched_by(&self, parent: &Process) -> bool {
        self.is_active()
            || parent.rank != self.process.rank
            || parent.rank_variable != self.process.rank_variable
    }
}

/// The members of each job, in the order of their ranks.
pub fn jobs(snapshot: &Snapshot) -> Vec<Vec<Member<'_>>> {
    let mut members = without_helpers(snapshot);
    members.sort_by_key(|Member { process, .. }| {
        (&process.job, process.rank, &process.host, process.pid)
    });
    members.chunk_by(|one, next| one.process.job == next.process.job).map(<[_]>::to_vec).collect()
}

/// Launchers and data loaders have the runtime loaded and may inherit a rank, so each would look
/// like the rank that never came. This leaves them out.
fn without_helpers(snapshot: &Snapshot) -> Vec<Member<'_>> {
    let mut members = with_their_threads(snapshot);
    let by_pid: FxHashMap<_, _> =
        snapshot.processes.iter().map(|process| ((&*process.host, process.pid), process)).collect();
    let parent_of =
        |child: &Member| by_pid.get(&(&*child.process.host, child.process.parent?)).copied();
    let launchers: FxHashSet<_> = members
        .iter()
        .filter_map(|child| parent_of(child).filter(|parent| child.was_launched_by(parent)))
        .map(|launcher| (&launcher.host, launcher.pid))
        .collect();
    let is_launcher = |process: &Process| launchers.contains(&(&process.host, process.pid));
    let has_ranks = members.iter().any(|member| member.process.rank.is_some());
    members.retain(|member| {
        let is_child_of_rank = parent_of(member).is_some_and(|parent| !is_launcher(parent));
        let lacks_rank = has_ranks && member.process.rank.is_none();
        member.is_active() || !(is_launcher(member.process) || is_child_of_rank || lacks_rank)
    });
    members
}

fn with_their_threads(snapshot: &Snapshot) -> Vec<Member<'_>> {
    let threads: FxHashMap<_, _> = snapshot
        .threads
        .iter()
        .map(|thread| ((&thread.host, thread.tid, thread.rank), thread))
        .collect();
    let members = snapshot.processes.iter().filter_map(|process| {
        let thread = threads.get(&(&process.host, process.tid, process.rank))?;
        Some(Member { process, thread })
    });
    members.collect()
}

/// The members that are doing the same, the largest group first.
pub fn groups<'a>(members: &[Member<'a>]) -> Vec<Vec<Member<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for member in members {
        groups.entry(Activity::of(member.thread)).or_default().push(*member);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| (Reverse(group.len()), group[0].process.rank, group[0].process.pid));
    groups
}

/// Equal for threads that are doing the same, on whichever host.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Activity<'a> {
    /// Neither shown to move nor to wait in a runtime call.
    Unclear(Location<'a>),
    /// Where a thread that moves was last seen is chance.
    Moving,
    Stopped(Location<'a>),
    Waiting(Location<'a>),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Location<'a> {
    call: Option<&'a str>,
    /// As they are shown, without the folders, which may differ between hosts.
    frames: Vec<String>,
}

impl<'a> Activity<'a> {
    fn of(thread: &'a Thread) -> Self {
        if thread.state.has_moved() {
            return Self::Moving;
        }
        let frames = if thread.python_stack.is_empty() {
            outer_frames(thread)
        } else {
            &thread.python_stack
        };
        let location =
            Location { call: thread.call(), frames: frames.iter().map(Frame::to_string).collect() };
        if thread.waits() {
            Self::Waiting(location)
        } else if thread.state == State::Stopped {
            Self::Stopped(location)
        } else {
            Self::Unclear(location)
        }
    }
}

/// The native frames from the runtime call outwards. Those inside it vary while it spins.
pub(super) fn outer_frames(thread: &Thread) -> &[Frame] {
    let is_call = |frame: &Frame| match (&thread.api, &thread.runtime_library) {
        (Some(api), _) => frame.function.as_deref().is_some_and(|name| name.starts_with(&**api)),
        (None, Some(library)) => frame.library.as_deref() == Some(library),
        (None, None) => false,
    };
    &thread.stack[thread.stack.iter().rposition(is_call).map_or(0, |call| call + 1)..]
}
