//! Recognises runtimes by the symbols that a file defines, whatever the file is called.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::elf::{Elf, Symbol};
use super::gpu_code::ListLocation;
use super::resolver::Code;
use super::stacks::python;
use crate::accelerators::CATALOG;
use crate::accelerators::ascend::INTERPOSER;
use crate::catalog::{Api, IMPLEMENTATION_SUFFIX, UserProbe};

/// The loader calls this empty function around each change to its list of libraries.
const LOADER_NOTICE: &str = "_dl_debug_state";
const LEAK_SANITIZER: &str = "__lsan_do_leak_check";
const MAX_FUNCTIONS: usize = 32768;
const MAX_NAME_BYTES: usize = 255;

/// The symbol of an API.
pub struct Function {
    pub api: Arc<Api>,
    /// The symbol's offset in the file.
    pub offset: u64,
    pub address: u64,
    pub size: u64,
    pub is_exported: bool,
    /// The target of a forwarder, and probed only in its place.
    pub is_implementation: bool,
}

/// What a file holds that matters to the tracer.
#[derive(Default)]
pub struct Contents {
    pub functions: Vec<Function>,
    pub aliases: Vec<Alias>,
    pub code: Code,
    /// The offset of [`LOADER_NOTICE`], if this is the loader.
    pub loader_notice: Option<u64>,
    pub gpu_code_list: Option<ListLocation>,
    pub build_id: Option<String>,
    pub python: Option<Result<python::Build, String>>,
    /// Its leak check attaches to the process with ptrace.
    pub has_leak_sanitizer: bool,
    /// Why the file could not be read in full.
    pub problem: Option<String>,
}

/// An API whose symbol has the same code as another's. Its calls count under that other name.
pub struct Alias {
    pub name: Arc<str>,
    pub same_as: Arc<str>,
}

/// A symbol that may matter. They are sorted by name, so the first of a function's names stays.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    name: String,
    offset: u64,
    address: u64,
    size: u64,
    is_exported: bool,
}

impl Contents {
    /// A file that is not ELF has no contents.
    pub fn read(file: &File, user_probes: &[&UserProbe]) -> Self {
        match Elf::open(file) {
            Ok(Some(elf)) => Self::of_elf(&elf, user_probes),
            Ok(None) => Self::default(),
            Err(error) => Self { problem: Some(format!("{error:#}")), ..Self::default() },
        }
    }

    fn of_elf(elf: &Elf, user_probes: &[&UserProbe]) -> Self {
        let mut contents = Self::default();
        let mut candidates = Vec::new();
        if let Err(error) = find_candidates(elf, user_probes, &mut candidates) {
            contents.problem = Some(format!("{error:#}"));
        }
        // An exported function is in both symbol tables.
        candidates.sort_unstable();
        candidates.dedup();
        let defined: FxHashSet<&str> = candidates.iter().map(|symbol| &*symbol.name).collect();
        contents.add_functions(&candidates, &defined, user_probes);
        contents.code = Code::new(elf, &contents.functions);
        let notice = candidates.iter().rfind(|symbol| symbol.name == LOADER_NOTICE);
        contents.loader_notice = notice.map(|symbol| symbol.offset);
        contents.has_leak_sanitizer = defined.contains(LEAK_SANITIZER);
        contents.gpu_code_list = ListLocation::find(elf, &contents.functions);
        contents.python = python::Build::of(elf);
        contents.build_id = elf.build_id();
        contents
    }

    /// A name may have several versions, and one function several names.
    fn add_functions(
        &mut self,
        candidates: &[Candidate],
        defined: &FxHashSet<&str>,
        user_probes: &[&UserProbe],
    ) {
        let mut names_by_offset = FxHashMap::<u64, Arc<str>>::default();
        for symbol in candidates {
            let Some(function) = recognise(symbol, defined, user_probes) else { continue };
            let name = function.api.name.clone();
            match names_by_offset.entry(symbol.offset) {
                Entry::Vacant(entry) => {
                    entry.insert(name);
                    self.functions.push(function);
                }
                Entry::Occupied(first) if *first.get() != name => {
                    self.aliases.push(Alias { name, same_as: first.get().clone() });
                }
                Entry::Occupied(_) => {}
            }
        }
    }
}

/// On an error, `found` has those that could be read.
fn find_candidates(
    elf: &Elf,
    user_probes: &[&UserProbe],
    found: &mut Vec<Candidate>,
) -> Result<()> {
    let is_wanted = |name: &str| {
        CATALOG.get(name.strip_suffix(IMPLEMENTATION_SUFFIX).unwrap_or(name)).is_some()
            || CATALOG.operators().any(|family| name.starts_with(family.prefix))
            || [LOADER_NOTICE, LEAK_SANITIZER].contains(&name)
            || user_probes.iter().any(|probe| *probe.api.name == *name)
    };
    elf.functions(|Symbol { name, offset, address, size, is_exported }| {
        if name.len() <= MAX_NAME_BYTES
            && found.len() < 2 * MAX_FUNCTIONS
            && let Ok(name) = std::str::from_utf8(name)
            && is_wanted(name)
        {
            found.push(Candidate { name: name.to_owned(), offset, address, size, is_exported });
        }
    })?;
    anyhow::ensure!(found.len() < 2 * MAX_FUNCTIONS, "it has too many functions to probe");
    Ok(())
}

/// Whether a name is an API can depend on which others the file defines.
fn recognise(
    symbol: &Candidate,
    defined: &FxHashSet<&str>,
    user_probes: &[&UserProbe],
) -> Option<Function> {
    let &Candidate { ref name, offset, address, size, is_exported } = symbol;
    let function = |api, is_implementation| Function {
        api,
        offset,
        address,
        size,
        is_exported,
        is_implementation,
    };
    let forwarder = name.strip_suffix(IMPLEMENTATION_SUFFIX);
    if let Some(api) = CATALOG.get(forwarder.unwrap_or(name)) {
        let (interposer_symbol, interposer_domain) = INTERPOSER;
        let is_interposed =
            defined.contains(interposer_symbol) && *api.domain != *interposer_domain;
        let has_required_symbol =
            api.requires_symbol.as_deref().is_none_or(|other| defined.contains(other));
        if has_required_symbol && !is_interposed {
            return Some(function(api.clone(), forwarder.is_some()));
        }
    }
    if let Some(api) = operator(name, defined) {
        return Some(function(api, false));
    }
    let probe = user_probes.iter().find(|probe| *probe.api.name == **name)?;
    Some(function(probe.api.clone(), false))
}

/// An operator is a pair of functions, one for each of its two phases. `name` may be either.
fn operator(name: &str, defined: &FxHashSet<&str>) -> Option<Arc<Api>> {
    let family = CATALOG.operators().find(|family| name.starts_with(family.prefix))?;
    let suffix = family.first_phase_suffix;
    let second_phase = name.strip_suffix(suffix).unwrap_or(name);
    let is_operator = second_phase.starts_with(family.prefix)
        && second_phase.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && defined.contains(second_phase)
        && defined.contains(format!("{second_phase}{suffix}").as_str());
    if is_operator { CATALOG.operator(family, name) } else { None }
}
