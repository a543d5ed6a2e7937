//! The `folded` export: nanoseconds of host time for each stack, as flame graph tools read them.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::fields::SameStacks;
use super::{Ending, Event, Format, Out};
use crate::base::text::printable;
use crate::model::record::Activity;

/// Beyond this many, the lines so far are written out. Readers add up lines that repeat.
const MAX_LINES: usize = 1 << 16;

/// An API and the APIs that it called, innermost first.
type Path = Vec<Arc<str>>;

/// The calls that have ended inside one that has not.
#[derive(Default)]
struct Children {
    process: usize,
    total_ns: u64,
    own_ns: FxHashMap<Path, u64>,
}

pub struct Folded {
    out: Out,
    labels: FxHashMap<usize, Arc<str>>,
    lines: FxHashMap<(usize, Option<SameStacks>, Path), u64>,
    by_parent: FxHashMap<u64, Children>,
}

fn add<K: std::hash::Hash + Eq>(sums: &mut FxHashMap<K, u64>, key: K, ns: u64) {
    let sum = sums.entry(key).or_default();
    *sum = sum.saturating_add(ns);
}

impl Folded {
    pub fn new(out: Out) -> Self {
        let (labels, lines, by_parent) = Default::default();
        Self { out, labels, lines, by_parent }
    }

    fn write_lines(&mut self) -> Result<()> {
        let mut lines = Vec::with_capacity(self.lines.len());
        for ((process, stacks, path), ns) in self.lines.drain().filter(|(_, ns)| *ns > 0) {
            let callers = stacks.iter().flat_map(|SameStacks(stacks)| {
                stacks.python_stack.iter().rev().chain(stacks.stack.iter().rev())
            });
            let frames = (self.labels.get(&process).iter().map(ToString::to_string))
                .chain(callers.map(ToString::to_string))
                .chain(path.iter().rev().map(ToString::to_string))
                .map(|frame| printable(&frame).replace(';', ","))
                .collect::<Vec<_>>();
            lines.push((frames.join(";"), ns));
        }
        lines.sort();
        Ok(lines.iter().try_for_each(|(stack, ns)| writeln!(self.out, "{stack} {ns}"))?)
    }
}

impl Format for Folded {
    fn event(&mut self, Event { record, process, open_until_ns, .. }: Event) -> Result<()> {
        let Activity::Call(call) = record.activity.clone() else { return Ok(()) };
        self.labels.insert(process.number, process.label.clone());
        let children = record.correlation_id.and_then(|id| self.by_parent.remove(&id));
        let children = children.unwrap_or_default();
        let end_ns = call.end_ns.or(open_until_ns).unwrap_or(0);
        let total_ns = end_ns.saturating_sub(call.start_ns).max(children.total_ns);
        let own = (Path::new(), total_ns - children.total_ns);
        let paths = children.own_ns.into_iter().chain([own]).map(|(mut path, ns)| {
            path.push(call.name.clone());
            (path, ns)
        });
        if let Some(parent) = call.parent_id {
            let siblings = self.by_parent.entry(parent).or_default();
            siblings.process = process.number;
            siblings.total_ns = siblings.total_ns.saturating_add(total_ns);
            paths.for_each(|(path, ns)| add(&mut siblings.own_ns, path, ns));
            return Ok(());
        }
        let stacks = call.stacks.map(SameStacks);
        paths.for_each(|(path, ns)| {
            add(&mut self.lines, (process.number, stacks.clone(), path), ns)
        });
        if self.lines.len() >= MAX_LINES { self.write_lines() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>, _: &Ending) -> Result<Option<String>> {
        // Their parents began before the window, and were never seen to return.
        for Children { process, own_ns, .. } in std::mem::take(&mut self.by_parent).into_values() {
            own_ns
                .into_iter()
                .for_each(|(path, ns)| add(&mut self.lines, (process, None, path), ns));
        }
        self.write_lines()?;
        Ok(self.out.flush().map(|()| None)?)
    }
}
