//! `-v`: says why functions that a process has get no probe.
//!
//! A site that the kernel refuses is only known later, and is logged where it is reported.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::inspector::Subject;
use crate::base::cache::Cache;
use crate::base::digest::digest;
use crate::catalog::{Api, Kind, Selection};
use crate::inspect::{AddressSpace, Probe, StandsAside};
use crate::linux::procfs::FileKey;

const MAX_REMEMBERED_LINES: usize = 4096;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    NotSelected,
    Hot,
    ForwardsTo(Arc<str>),
    UnfilledStub,
    AliasOf(Arc<str>),
    OnlyCalledByOperators,
    HelperWithoutRuntime,
    NotInCode,
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotSelected => write!(out, "not selected; --also adds one"),
            Self::Hot => write!(out, "hot, and so off by default; --also adds one"),
            Self::ForwardsTo(other) => write!(out, "only forwards to {other}, which is probed"),
            Self::UnfilledStub => write!(out, "a stub; the runtime behind it is probed instead"),
            Self::AliasOf(other) => write!(out, "an alias of {other}, and counted by that name"),
            Self::OnlyCalledByOperators => write!(out, "only operators call it; --also adds it"),
            Self::HelperWithoutRuntime => write!(out, "the helper's runtime is not loaded"),
            Self::NotInCode => write!(out, "its address lies outside the file's code"),
        }
    }
}

impl Reason {
    fn for_unselected(api: &Api, selection: &Selection) -> Self {
        if selection.lists(api) { Self::Hot } else { Self::NotSelected }
    }

    /// For a selected function without an entry.
    fn for_selected(probe: &Probe) -> Self {
        match (&probe.stands_aside, probe.function.api.kind) {
            (Some(StandsAside::ForwardsTo(other)), _) => Self::ForwardsTo(other.clone()),
            (Some(StandsAside::UnfilledStub), _) => Self::UnfilledStub,
            (None, Kind::Launch) => Self::OnlyCalledByOperators,
            (None, Kind::Report) => Self::HelperWithoutRuntime,
            (None, _) => Self::NotInCode,
        }
    }
}

#[derive(Default)]
pub struct Explainer {
    /// Each refresh comes to the same lines again. These are the digests of those that were logged.
    logged: Cache<u64, (), MAX_REMEMBERED_LINES>,
}

impl Explainer {
    /// One line for each file and reason, since a runtime has thousands of functions.
    pub fn log_unprobed(
        &mut self,
        subject: &Subject,
        space: &AddressSpace,
        selection: &Selection,
        probes: &[Probe],
    ) {
        if !log::log_enabled!(log::Level::Debug) {
            return;
        }
        let mut by_file = FxHashMap::<FileKey, Vec<&Probe>>::default();
        for probe in probes.iter().filter(|probe| probe.entry.is_none()) {
            by_file.entry(probe.file).or_default().push(probe);
        }
        for (key, file) in &space.files {
            let mut names = BTreeMap::<Reason, Vec<&str>>::new();
            let mut add = |reason, name| names.entry(reason).or_default().push(name);
            for function in &file.contents.functions {
                if !function.is_implementation && !selection.wants(&function.api) {
                    add(Reason::for_unselected(&function.api, selection), &function.api.name);
                }
            }
            for probe in by_file.get(key).into_iter().flatten() {
                add(Reason::for_selected(probe), &probe.function.api.name);
            }
            for alias in &file.contents.aliases {
                add(Reason::AliasOf(alias.same_as.clone()), &alias.name);
            }
            for (reason, names) in names {
                let line = format!(
                    "pid {}: not probed in {} ({reason}): {}",
                    subject.pid,
                    file.name(),
                    names.join(", ")
                );
                if self.logged.put(digest(line.bytes()), ()).is_none() {
                    log::debug!("{line}");
                }
            }
        }
    }
}
