//! Flame graphs, with callers above what they call.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Page;
use super::markup::{escape, note};
use super::series::ProcessKey;
use crate::base::units;
use crate::model::frames::Stacks;
use crate::report::names::api_name;

const MAX_DEPTH: usize = 200;
/// Of more frames than this, only the widest are drawn.
const MAX_DRAWN: usize = 3000;
/// A narrower frame could not be seen.
const LEAST_SHARE: f64 = 0.0002;
/// More processes than this would be too narrow to read, and are added up.
const MAX_PROCESSES_APART: usize = 8;

/// Frames that have one caller are drawn in this order, and then by name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    Api(String),
    Native(String),
    Process(String),
    Python(String),
}

impl Label {
    fn class_and_text(&self) -> (&'static str, &str) {
        match self {
            Self::Api(text) => ("api", text),
            Self::Native(text) => ("native", text),
            Self::Process(text) => ("process", text),
            Self::Python(text) => ("python", text),
        }
    }
}

#[derive(Default)]
pub struct Tree {
    weight: u64,
    children: BTreeMap<Label, Tree>,
}

struct Placed<'a> {
    label: &'a Label,
    weight: u64,
    /// The weight of all that lies to its left.
    left: u64,
    depth: usize,
}

/// Outermost first. Python calls the native code that calls the runtime.
pub fn frames(stacks: &Stacks) -> impl Iterator<Item = Label> {
    let python = stacks.python_stack.iter().rev().map(|frame| Label::Python(frame.to_string()));
    python.chain(stacks.stack.iter().rev().map(|frame| Label::Native(frame.to_string())))
}

impl Tree {
    /// `path` goes from the outermost frame in.
    pub fn add(&mut self, path: impl Iterator<Item = Label>, weight: u64) {
        let mut node = self;
        node.weight = node.weight.saturating_add(weight);
        for label in path.take(MAX_DEPTH) {
            node = node.children.entry(label).or_default();
            node.weight = node.weight.saturating_add(weight);
        }
    }

    /// Adds this frame and those under it to `all`, unless they weigh less than `least`.
    fn place<'a>(
        &'a self,
        label: &'a Label,
        mut left: u64,
        depth: usize,
        least: u64,
        all: &mut Vec<Placed<'a>>,
    ) {
        if self.weight >= least {
            all.push(Placed { label, weight: self.weight, left, depth });
            for (label, child) in &self.children {
                child.place(label, left, depth + 1, least, all);
                left = left.saturating_add(child.weight);
            }
        }
    }

    pub fn draw(&self, id: &str, show: fn(u64) -> String) -> String {
        let root = Label::Process(format!("all: {}", show(self.weight)));
        let least = ((self.weight as f64 * LEAST_SHARE) as u64).max(1);
        let mut placed = Vec::new();
        self.place(&root, 0, 0, least, &mut placed);
        placed.sort_by_key(|frame| (Reverse(frame.weight), frame.depth));
        placed.truncate(MAX_DRAWN);
        let Some(deepest) = placed.iter().map(|frame| frame.depth).max() else {
            return String::new();
        };
        let frames = placed.iter().map(|Placed { label, weight, left, depth }| {
            let [left, share] = [left, weight].map(|part| *part as f64 / self.weight as f64);
            let (class, text) = label.class_and_text();
            let text = escape(text);
            format!(
                "\n<button class={class} style=--left:{left:.6};--share:{share:.6};--depth:{depth} \
                 title=\"{text}&#10;{}, {:.1}%\">{text}</button>",
                show(*weight),
                100.0 * share
            )
        });
        format!(
            "<div class=flame id={id} style=--rows:{}>{}</div>",
            deepest + 1,
            String::from_iter(frames)
        )
    }
}

impl Page<'_> {
    /// The frame above a process's stacks, where a few processes are to be told apart.
    pub(super) fn process_frame(&self, process: ProcessKey) -> Option<Label> {
        let is_apart = self.summary.processes.len() <= MAX_PROCESSES_APART;
        self.process_name(process).filter(|_| is_apart).map(|name| Label::Process(name.to_owned()))
    }

    pub(super) fn flame_graph(&self) -> String {
        let mut tree = Tree::default();
        let paths = &self.series.paths;
        for (key, path) in paths {
            // The process and the API take two levels, and a deep stack must not push the API out.
            let callers = path.stacks.iter().flat_map(|stacks| frames(stacks)).take(MAX_DEPTH - 2);
            let api = Label::Api(api_name(&key.api));
            let labels = self.process_frame(key.process).into_iter().chain(callers).chain([api]);
            tree.add(labels, path.total_ns);
        }
        let graph = tree.draw("time-flame", units::duration);
        if graph.is_empty() {
            return graph;
        }
        let mut remarks =
            "Width is host time in recorded calls; a call inside another counts as that one. \
             Click a frame to zoom in, and the top one to zoom out."
                .to_owned();
        if self.series.has_too_many_stacks {
            remarks += " There were too many different stacks, so some calls lack theirs.";
        }
        if paths.values().flat_map(|path| &path.stacks).all(|stacks| stacks.stack.is_empty()) {
            remarks += " Record with --stacks='*Synchronize*', or another glob, to see those calls' native callers.";
        }
        graph + &note(&remarks)
    }
}
