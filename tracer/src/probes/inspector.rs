//! The slow half of a refresh: reads a process's files and code, and works out what to probe.
//!
//! It changes no probe, and so runs without the lock that the budget needs.

use std::io;
use std::path::Path;
use std::sync::Arc;

use npu_trace_common::exits::Exit;
use npu_trace_common::stacks::PythonLayout;
use npu_trace_common::{Plan, REACH_BYTES};
use rustc_hash::FxHashSet;

use super::explain::Explainer;
use super::{AttachReason, Policy, python};
use crate::catalog::{Api, Kind, Selection};
use crate::inspect::code::ExitStyle;
use crate::inspect::{AddressSpace, Files, Identity, Place, Probe, Readings};
use crate::linux::procfs::Task;
use crate::model::event::{Library, ProcessId};

const MAX_LIBRARIES: usize = 256;

/// What is known of a process when its inspection begins.
pub struct Subject {
    pub id: ProcessId,
    pub pid: u32,
    pub thread: Task,
    pub reason: AttachReason,
    pub earlier_space: Arc<AddressSpace>,
    /// The runtimes that the stream has been told of. `None` until it is told of the process.
    pub announced_libraries: Option<Vec<Library>>,
    /// The program that it runs now has had probes.
    pub is_program_probed: bool,
    /// The BPF maps know the process, so they may hold sites of it.
    pub has_key: bool,
}

pub struct Inspection {
    pub space: Arc<AddressSpace>,
    /// A sentence for each file that could not be read in full.
    pub problems: Vec<String>,
    /// `None` for a process that the stream need not hear of.
    pub profile: Option<Profile>,
    /// It has a selected API, or is held.
    pub needs_sites: bool,
    /// `None` where Python callers are not asked for. See [`python::layout`].
    pub python: Option<Result<Option<PythonLayout>, String>>,
    pub probes: Vec<PlannedProbe>,
    /// The probes are right for as long as these hold.
    pub readings: Readings,
}

/// What an inspection adds to [`crate::model::event::ProcessInfo`], which explains the flags.
pub struct Profile {
    pub new_libraries: Vec<Library>,
    /// Read again only for a new program or a new runtime.
    pub identity: Option<Identity>,
    pub vendors: Vec<String>,
    pub safe_returns: bool,
    pub may_be_profiled: bool,
    pub reads_dispatches: bool,
    pub has_helper: bool,
    pub traces_launcher: bool,
    pub misses_frees: bool,
}

/// A [`Probe`] that has an entry, with all that is needed to place it.
pub struct PlannedProbe {
    pub api: Arc<Api>,
    pub plan: Plan,
    pub role: u16,
    pub entry: Place,
    pub exits: Vec<(Place, Exit)>,
    pub blind_jumps: Vec<Place>,
    /// See [`npu_trace_common::ProbeSite::own_code`].
    pub own_code: [u16; 2],
}

pub struct Inspector {
    files: Files,
    policy: Policy,
    explainer: Explainer,
    /// Those of `--probe` that some process had.
    found_symbols: FxHashSet<Arc<str>>,
}

impl Inspector {
    pub fn new(files: Files, policy: Policy) -> Self {
        Self { files, policy, explainer: Explainer::default(), found_symbols: FxHashSet::default() }
    }

    pub fn files(&mut self) -> &mut Files {
        &mut self.files
    }

    pub fn selection(&mut self) -> &mut Selection {
        &mut self.policy.selection
    }

    pub fn has_found(&self, symbol: &str) -> bool {
        self.found_symbols.contains(symbol)
    }

    /// For a file that is not mapped any more.
    pub fn has_wanted_api(&mut self, pid: u32, path: &Path) -> bool {
        let Ok(file) = self.files.open_by_name(Task(pid), path) else { return false };
        file.contents.functions.iter().any(|function| self.is_wanted_call(&function.api))
    }

    /// The HSA helper's reports do not count: it is preloaded into processes without a runtime too.
    fn is_wanted_call(&self, api: &Api) -> bool {
        api.kind != Kind::Report && self.policy.selection.wants(api)
    }

    pub fn inspect(&mut self, subject: &Subject) -> io::Result<Inspection> {
        let space = AddressSpace::read(subject.thread, &mut self.files, &subject.earlier_space)?;
        let space = Arc::new(space);
        space.gpu_code.scan(&space);
        let policy = &self.policy;
        for wanted in &policy.selection.user_probes {
            if space.functions().any(|(_, function)| function.api.name == wanted.api.name) {
                self.found_symbols.insert(wanted.api.name.clone());
            }
        }
        let is_wanted = space.functions().any(|(_, function)| self.is_wanted_call(&function.api));
        let is_reported =
            is_wanted || subject.reason.is_named || subject.announced_libraries.is_some();
        let needs_sites = is_wanted || subject.reason.is_held;
        let may_have_sites = needs_sites || subject.has_key;
        let probes = policy.probes(&space, &|api| may_have_sites && policy.selection.wants(api));
        self.explainer.log_unprobed(subject, &space, &policy.selection, &probes.all);
        Ok(Inspection {
            problems: problems(subject.pid, &space),
            profile: is_reported.then(|| profile(subject, &space, policy)),
            needs_sites,
            python: (is_wanted && policy.stacks.python).then(|| python::layout(&space)),
            probes: probes
                .all
                .into_iter()
                .filter_map(|probe| plan(probe, &space, policy))
                .collect(),
            readings: probes.readings,
            space: space.clone(),
        })
    }
}

fn problems(pid: u32, space: &AddressSpace) -> Vec<String> {
    let unreadable = space.unreadable.iter().map(|(path, kind)| (path, kind.to_string()));
    let malformed =
        space.files.values().filter_map(|file| Some((&file.path, file.contents.problem.clone()?)));
    let sentences = unreadable.chain(malformed).map(|(path, reason)| {
        format!("{} in pid {pid} could not be read in full: {reason}.", path.display())
    });
    sentences.collect()
}

fn profile(subject: &Subject, space: &AddressSpace, policy: &Policy) -> Profile {
    let known = subject.announced_libraries.as_deref().unwrap_or_default();
    let mut new_libraries = Vec::new();
    for file in space.files.values().filter(|file| !file.contents.functions.is_empty()) {
        let library = file.library();
        let is_new = !known.contains(&library) && !new_libraries.contains(&library);
        if is_new && known.len() + new_libraries.len() < MAX_LIBRARIES {
            new_libraries.push(library);
        }
    }
    let vendors = space.vendors();
    let has_changed = !subject.is_program_probed || !new_libraries.is_empty();
    let selection = &policy.selection;
    let apis = || space.functions().map(|(_, function)| &*function.api);
    let is_traced = |kind| apis().any(|api| api.kind == kind && selection.wants(api));
    Profile {
        new_libraries,
        identity: has_changed.then(|| Identity::of(subject.thread, &vendors)),
        vendors,
        safe_returns: policy.exits == ExitStyle::OnReturns,
        may_be_profiled: is_traced(Kind::Records),
        reads_dispatches: is_traced(Kind::Doorbell),
        has_helper: is_traced(Kind::Report) && apis().any(|api| api.kind == Kind::Doorbell),
        traces_launcher: apis().any(|api| api.rings_doorbell && selection.wants(api)),
        misses_frees: is_traced(Kind::Allocate)
            && apis().any(|api| api.kind == Kind::Free && !selection.wants(api)),
    }
}

fn plan(probe: Probe, space: &AddressSpace, policy: &Policy) -> Option<PlannedProbe> {
    let entry = probe.entry?;
    let own_code = if probe.is_behind_table { code_around(space, entry) } else { None };
    Some(PlannedProbe {
        api: probe.function.api.clone(),
        plan: policy.stacks.plan_for(&probe.function.api),
        role: probe.role,
        entry,
        exits: probe.exits,
        blind_jumps: probe.blind_jumps,
        own_code: own_code.unwrap_or_default(),
    })
}

/// How far the file's code reaches before and after a place, in [`REACH_BYTES`].
fn code_around(space: &AddressSpace, place: Place) -> Option<[u16; 2]> {
    let mut mappings = space.code_of(place.file);
    let (mapping, address) =
        mappings.find_map(|mapping| Some((mapping, mapping.address_of(place.offset)?)))?;
    let [start, site, end] = [mapping.start, address, mapping.end].map(|at| at / REACH_BYTES);
    Some([site - start, end - site].map(|reach| reach.try_into().unwrap_or(u16::MAX)))
}
