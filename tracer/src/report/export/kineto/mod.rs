//! The `kineto` export: one file for everything, or a folder with one for each rank.

mod trace;

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::BufWriter;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use rustc_hash::FxHashMap;
use trace::Trace;

use super::levels::Level;
use super::processes::Process;
use super::{Context, Ending, Event, Format, Needs, Out};
use crate::model::record::Activity;

const NO_DEVICE_TIMES: &str =
    "There are no device times, so Holistic Trace Analysis will find no kernels.";
const SEVERAL_RANKS: &str =
    "All ranks are in one file. For Holistic Trace Analysis, give -o a folder.";

fn remark_on_device_times(ending: &Ending) -> Option<String> {
    (!ending.summary.meta.device_times).then(|| NO_DEVICE_TIMES.to_owned())
}

/// One file for all processes.
pub struct KinetoFile {
    trace: Trace<Out>,
    owners: BTreeSet<Owner>,
}

/// Whose file it is. Children inherit a rank, and share its file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Owner {
    Rank(u32),
    Pid(u32),
}

impl Owner {
    fn of(process: &Process) -> Self {
        process.info.rank.map_or(Self::Pid(process.unique_pid), Self::Rank)
    }
}

impl KinetoFile {
    pub fn new(out: Out, context: Context) -> Self {
        Self { trace: Trace::new(out, context), owners: BTreeSet::new() }
    }
}

impl Format for KinetoFile {
    fn needs(&self) -> Needs {
        Needs::EVERYTHING
    }

    fn event(&mut self, event: Event) -> Result<()> {
        self.owners.insert(Owner::of(event.process));
        self.trace.event(&event)
    }

    fn level(&mut self, level: Level, process: &Process) -> Result<()> {
        self.trace.level(level, process)
    }

    fn finish(mut self: Box<Self>, ending: &Ending) -> Result<Option<String>> {
        self.trace.finish(&ending.summary.coverage.notes)?;
        if self.owners.len() > 1 {
            return Ok(Some(SEVERAL_RANKS.to_owned()));
        }
        Ok(remark_on_device_times(ending))
    }
}

/// Makes the file of this name in the folder.
type Create<'a> = Box<dyn Fn(&str) -> Result<File> + 'a>;

/// One file of a folder.
struct Part {
    trace: Trace<BufWriter<File>>,
    /// The owner's rank in the first communicator that it used.
    communicator_rank: Option<u32>,
}

/// A folder with a file for each rank.
pub struct KinetoFolder<'a> {
    create: Create<'a>,
    context: Context,
    parts: FxHashMap<Owner, Part>,
    recordings_of_ranks: FxHashMap<u32, usize>,
}

impl<'a> KinetoFolder<'a> {
    pub fn new(create: Create<'a>, context: Context) -> Self {
        Self {
            create,
            context,
            parts: FxHashMap::default(),
            recordings_of_ranks: FxHashMap::default(),
        }
    }

    fn part(&mut self, process: &Process) -> Result<&mut Part> {
        // Where a launcher sets only local ranks, each host has a rank 0. The recording that shows
        // a rank first keeps it, and the processes of the others get files named by PID.
        let recording = process.origin.recording;
        let is_taken =
            |rank| *self.recordings_of_ranks.entry(rank).or_insert(recording) != recording;
        let owner = if process.info.rank.is_some_and(is_taken) {
            Owner::Pid(process.unique_pid)
        } else {
            Owner::of(process)
        };
        Ok(match self.parts.entry(owner) {
            Entry::Occupied(part) => part.into_mut(),
            Entry::Vacant(place) => {
                let file = (self.create)(&match place.key() {
                    Owner::Rank(rank) => format!("rank-{rank}.json"),
                    Owner::Pid(pid) => format!("pid-{pid}.json"),
                })?;
                let trace = Trace::new(BufWriter::new(file), self.context);
                place.insert(Part { trace, communicator_rank: None })
            }
        })
    }
}

impl Format for KinetoFolder<'_> {
    fn needs(&self) -> Needs {
        Needs::EVERYTHING
    }

    fn event(&mut self, event: Event) -> Result<()> {
        let part = self.part(event.process)?;
        if let Activity::Collective(collective) = &event.record.activity {
            part.communicator_rank = part.communicator_rank.or(collective.rank);
        }
        part.trace.event(&event)
    }

    fn level(&mut self, level: Level, process: &Process) -> Result<()> {
        self.part(process)?.trace.level(level, process)
    }

    /// Of two files with the same rank, Holistic Trace Analysis would read only one. So a file
    /// that is named by PID is given a rank that no other has.
    fn finish(self: Box<Self>, ending: &Ending) -> Result<Option<String>> {
        let mut parts = Vec::from_iter(self.parts);
        parts.sort_by_key(|(owner, part)| {
            (matches!(owner, Owner::Pid(_)), part.communicator_rank.is_none(), *owner)
        });
        let mut taken = BTreeSet::new();
        for (owner, mut part) in parts {
            part.trace.finish(&ending.summary.coverage.notes)?;
            let rank = match owner {
                Owner::Rank(rank) => Some(rank),
                Owner::Pid(_) => {
                    let mut candidates = part.communicator_rank.into_iter().chain(0..);
                    candidates.find(|rank| !taken.contains(rank))
                }
            };
            taken.extend(rank);
            part.trace.out.get_ref().write_all_at(trace::opening(rank).as_bytes(), 0)?;
        }
        Ok(remark_on_device_times(ending))
    }
}
