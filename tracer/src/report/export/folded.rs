//! The `folded` export: nanoseconds of host time for each stack, as flame graph tools read them.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::processes::Process;
use super::{Ending, Event, Format, Needs, Out};
use crate::base::text::printable;
use crate::model::frames::Stacks;
use crate::model::record::Activity;

/// Beyond this many, the lines so far are written out. Readers add up lines that repeat.
const MAX_LINES: usize = 1 << 16;

/// An API and the chain of APIs that it called, as an index into [`Paths`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path(usize);

/// Numbers the paths, so that no call needs a list of names.
#[derive(Default)]
struct Paths {
    steps: Vec<Step>,
    /// By the address of the API's name, which all of its calls share, and the inner path.
    known: FxHashMap<(usize, Option<Path>), Path>,
}

/// The outermost API of a path.
struct Step {
    api: Arc<str>,
    inner: Option<Path>,
}

impl Paths {
    /// The path on which `api` calls `inner`, or without that, runs its own code.
    fn of(&mut self, api: &Arc<str>, inner: Option<Path>) -> Path {
        *self.known.entry((api.as_ptr().addr(), inner)).or_insert_with(|| {
            self.steps.push(Step { api: api.clone(), inner });
            Path(self.steps.len() - 1)
        })
    }

    /// Outermost first.
    fn apis(&self, Path(index): Path) -> impl Iterator<Item = &str> {
        let inner = |step: &&Step| step.inner.map(|Path(index)| &self.steps[index]);
        std::iter::successors(Some(&self.steps[index]), inner).map(|step| &*step.api)
    }
}

/// The calls that have ended inside one that has not.
#[derive(Default)]
struct Children {
    process: usize,
    total_ns: u64,
    /// The time spent at the end of each path. Most calls have only one or two.
    own_ns: Vec<(Path, u64)>,
}

impl Children {
    fn add(&mut self, path: Path, ns: u64) {
        match self.own_ns.iter_mut().find(|(known, _)| *known == path) {
            Some((_, sum)) => *sum = sum.saturating_add(ns),
            None => self.own_ns.push((path, ns)),
        }
    }
}

/// What one line of the output is about.
#[derive(PartialEq, Eq, Hash)]
struct Line {
    process: usize,
    /// An address, since a recording defines each stack once.
    stacks: Option<*const Stacks>,
    path: Path,
}

struct Sum {
    ns: u64,
    /// What the line's address points to.
    stacks: Option<Arc<Stacks>>,
}

pub struct Folded {
    out: Out,
    /// By the process's number.
    labels: FxHashMap<usize, Arc<str>>,
    paths: Paths,
    lines: FxHashMap<Line, Sum>,
    /// By the parent's correlation id.
    children: FxHashMap<u64, Children>,
}

impl Folded {
    pub fn new(out: Out) -> Self {
        Self {
            out,
            labels: FxHashMap::default(),
            paths: Paths::default(),
            lines: FxHashMap::default(),
            children: FxHashMap::default(),
        }
    }

    /// A process's label changes when it runs another program. Its lines get the latest.
    fn note_label(&mut self, process: &Process) {
        let known = self.labels.get(&process.number);
        if !known.is_some_and(|label| Arc::ptr_eq(label, &process.label)) {
            self.labels.insert(process.number, process.label.clone());
        }
    }

    fn add(&mut self, process: usize, stacks: Option<&Arc<Stacks>>, path: Path, ns: u64) {
        let line = Line { process, stacks: stacks.map(Arc::as_ptr), path };
        let sum = self.lines.entry(line).or_insert_with(|| Sum { ns: 0, stacks: stacks.cloned() });
        sum.ns = sum.ns.saturating_add(ns);
    }

    /// The frames of a line, outermost first, with semicolons between them.
    fn text_of(&self, line: &Line, sum: &Sum) -> String {
        let label = self.labels.get(&line.process).map(ToString::to_string);
        let callers = sum
            .stacks
            .iter()
            .flat_map(|stacks| stacks.python_stack.iter().rev().chain(stacks.stack.iter().rev()));
        let frames = (label.into_iter())
            .chain(callers.map(ToString::to_string))
            .chain(self.paths.apis(line.path).map(str::to_owned));
        frames.map(|frame| printable(&frame).replace(';', ",")).collect::<Vec<_>>().join(";")
    }

    fn write_lines(&mut self) -> Result<()> {
        let with_time = self.lines.iter().filter(|(_, sum)| sum.ns > 0);
        let mut lines: Vec<_> =
            with_time.map(|(line, sum)| (self.text_of(line, sum), sum.ns)).collect();
        lines.sort();
        for (text, ns) in lines {
            writeln!(self.out, "{text} {ns}")?;
        }
        self.lines.clear();
        if self.children.is_empty() {
            self.paths = Paths::default();
        }
        Ok(())
    }
}

impl Format for Folded {
    fn needs(&self) -> Needs {
        Needs::CALL_TIMES
    }

    fn event(&mut self, event: Event) -> Result<()> {
        let Activity::Call(call) = &event.record.activity else { return Ok(()) };
        let process = event.process.number;
        self.note_label(event.process);
        let children = event.record.correlation_id.and_then(|id| self.children.remove(&id));
        let children = children.unwrap_or_default();
        let end_ns = call.end_ns.or(event.open_until_ns).unwrap_or(0);
        let total_ns = end_ns.saturating_sub(call.start_ns).max(children.total_ns);

        let in_children = children.own_ns.iter().map(|&(path, ns)| (Some(path), ns));
        for (inner, ns) in in_children.chain([(None, total_ns - children.total_ns)]) {
            let path = self.paths.of(&call.name, inner);
            if let Some(parent) = call.parent_id {
                let siblings = self.children.entry(parent).or_default();
                siblings.process = process;
                siblings.total_ns = siblings.total_ns.saturating_add(ns);
                siblings.add(path, ns);
            } else {
                self.add(process, call.stacks.as_ref(), path, ns);
            }
        }
        if self.lines.len() >= MAX_LINES { self.write_lines() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>, _: &Ending) -> Result<Option<String>> {
        // Calls are left over where their parents began before the window and never returned.
        for Children { process, own_ns, .. } in std::mem::take(&mut self.children).into_values() {
            for (path, ns) in own_ns {
                self.add(process, None, path, ns);
            }
        }
        self.write_lines()?;
        self.out.flush()?;
        Ok(None)
    }
}
