//! For each API in a process: the instruction that stands for its entry, and those for its returns.
//!
//! An exported symbol is often only a forwarder. The probes go to the code that does the work.

use npu_trace_common::exits::Exit;
use npu_trace_common::role;
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{ExitStyle, Pointer, Spot, Target};
use super::resolver::{Location, Pointee, Readings, Resolver};
use super::{AddressSpace, Function};
use crate::catalog::{Api, Kind, USER_DOMAIN};
use crate::linux::procfs::FileKey;

/// Of the functions that one API's jumps lead through.
const MAX_FOLLOWED: usize = 16;

/// An instruction to probe.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: FileKey,
    pub offset: u64,
    pub is_stepped: bool,
}

pub struct Probe<'a> {
    /// The symbol, and the file that defines it.
    pub function: &'a Function,
    pub file: FileKey,
    /// `None` if other probes stand for its calls, as those of a forwarder's target do.
    pub entry: Option<Place>,
    pub exits: Vec<(Place, Exit)>,
    /// How many of those are on a return instruction.
    pub exits_on_returns: usize,
    /// The jumps through a pointer that is not set yet.
    pub blind_jumps: Vec<Place>,
    /// The runtime also calls the entry itself, past the exported symbol.
    pub is_behind_table: bool,
    /// Those bits of [`role`] that follow from the code.
    pub role: u16,
}

impl Probe<'_> {
    pub fn count_only(&mut self) {
        self.role &= role::ENTRY | role::LOOPS_BACK;
        (self.exits, self.blind_jumps) = Default::default();
    }

    /// As `list` says it.
    pub fn returns(&self) -> &'static str {
        match (self.exits.len(), self.exits_on_returns) {
            _ if self.entry.is_none() => "elsewhere",
            (0, _) => "none",
            _ if self.role & role::MAY_RETURN_UNSEEN != 0 => "partial",
            (_, 0) => "exit_site",
            (all, on_returns) if all == on_returns => "ret",
            _ => "mixed",
        }
    }
}

pub struct Probes<'a> {
    pub all: Vec<Probe<'a>>,
    /// The probes are right for as long as these hold.
    pub readings: Readings,
}

impl<'a> Probes<'a> {
    pub fn of(space: &'a AddressSpace, style: ExitStyle, wants: &dyn Fn(&Api) -> bool) -> Self {
        let mut finder = Finder {
            resolver: Resolver::new(space, style),
            wants,
            table_entries: FxHashMap::default(),
        };
        let functions = space
            .files
            .iter()
            .flat_map(|(&key, file)| file.contents.functions.iter().map(move |it| (key, it)));
        let wanted = functions.filter(|(_, it)| !it.is_implementation && wants(&it.api));
        let mut all: Vec<_> = wanted.map(|(file, function)| finder.probe(file, function)).collect();

        // A layer whose jump cannot be followed most likely jumps to the next, which has exits.
        let timed = FxHashSet::from_iter(
            all.iter().filter(|it| !it.exits.is_empty()).map(|it| &it.function.api.name),
        );
        for probe in all.iter_mut().filter(|it| timed.contains(&it.function.api.name)) {
            probe.role |= role::TIMED;
        }
        // Code behind a table has no symbol, so a jump to it looks like one within a function.
        let file_of = |probe: &Probe| probe.entry.map(|entry| entry.file);
        let tables = FxHashSet::from_iter(all.iter().filter(|it| it.is_behind_table).map(file_of));
        for probe in all.iter_mut().filter(|it| tables.contains(&file_of(it))) {
            probe.role |= role::JUMPS_ON;
        }
        Self { all, readings: finder.resolver.readings }
    }
}

struct Finder<'a, 'b> {
    resolver: Resolver<'a>,
    wants: &'b dyn Fn(&Api) -> bool,
    /// For each file: the functions in its tables that can take over their forwarder's entry.
    table_entries: FxHashMap<FileKey, FxHashMap<Pointer, u64>>,
}

/// What becomes of a function's entry.
enum Entry {
    Own,
    Nowhere,
    AtImplementation(Location),
    BehindTable(Location),
}

impl<'a> Finder<'a, '_> {
    fn probe(&mut self, file: FileKey, function: &'a Function) -> Probe<'a> {
        let (exits, blind_jumps) = Default::default();
        let mut probe = Probe {
            function,
            file,
            entry: None,
            exits,
            exits_on_returns: 0,
            blind_jumps,
            is_behind_table: false,
            role: role::ENTRY | if function.api.has_outputs() { role::HAS_OUTPUTS } else { 0 },
        };
        let entry = self.entry(file, function);
        probe.is_behind_table = matches!(entry, Entry::BehindTable(_));
        let start = match entry {
            Entry::Nowhere => return probe,
            Entry::Own => (file, function.address),
            Entry::AtImplementation(start) | Entry::BehindTable(start) => start,
        };
        let outline = self.resolver.outline(start, &function.api);
        probe.entry = self.place(start.0, outline.entry);
        probe.role |= if outline.loops_to_entry { role::LOOPS_BACK } else { 0 };
        self.add_exits(&mut probe, start);
        probe
    }

    fn place(&self, file: FileKey, spot: Spot) -> Option<Place> {
        let offset = self.resolver.code(file).offset_of(spot.address)?;
        Some(Place { file, offset, is_stepped: spot.is_stepped })
    }

    fn entry(&mut self, file: FileKey, function: &Function) -> Entry {
        let (outline, api) =
            (self.resolver.outline((file, function.address), &function.api), &function.api);
        let is_pure = outline.forwarded_words.is_some_and(|words| words >= api.plan.words.into());
        let Some(target) = outline.jumps.first().filter(|_| is_pure && *api.domain != *USER_DOMAIN)
        else {
            return Entry::Own;
        };
        let pointer = if let Target::Pointer(pointer) = *target { Some(pointer) } else { None };
        // A client's stub for a runtime that it opens itself, as XLA has, is filled at its first call.
        if pointer.is_some_and(|pointer| self.resolver.pointee(file, pointer) == Pointee::Unset)
            && (!function.is_exported || self.is_implemented_elsewhere(file, api))
        {
            return Entry::Nowhere;
        }
        let destination = self.resolver.destinations(file, target).first().copied();
        if let Some((start, other)) =
            destination.and_then(|it| Some((it, self.resolver.function_at(it)?)))
        {
            let is_stub = pointer.is_some() && !function.is_exported;
            return match other.is_implementation {
                true if other.api.name == api.name => Entry::AtImplementation(start),
                false if (is_stub || other.api.is_alias_of(api)) && (self.wants)(&other.api) => {
                    Entry::Nowhere
                }
                _ => Entry::Own,
            };
        }
        let behind = pointer.and_then(|pointer| self.table_entries(file).get(&pointer).copied());
        behind
            .filter(|_| function.is_exported)
            .map_or(Entry::Own, |it| Entry::BehindTable((file, it)))
    }

    fn is_implemented_elsewhere(&mut self, file: FileKey, api: &Api) -> bool {
        let others = self.resolver.space.files.iter().filter(|&(&key, _)| key != file);
        let mut all =
            others.flat_map(|(&key, it)| it.contents.functions.iter().map(move |it| (key, it)));
        all.any(|(key, it)| {
            it.api.name == api.name
                && self.resolver.outline((key, it.address), api).forwarded_words.is_none()
        })
    }

    /// A function that several APIs share could not tell them apart. And a tool that has taken over
    /// a table calls the originals for itself too, so then the exported symbols keep their probes.
    fn table_entries(&mut self, file: FileKey) -> &FxHashMap<Pointer, u64> {
        self.table_entries.entry(file).or_insert_with(|| {
            let resolver = &mut self.resolver;
            let mut apis = resolver.space.functions().map(|(_, function)| function.api.kind);
            let mut has_tool = apis.any(|kind| kind == Kind::Report);
            let mut users = FxHashMap::<u64, Vec<(&Api, Pointer)>>::default();
            for (function, pointer) in resolver.table_users(file) {
                match resolver.destinations(file, &Target::Pointer(pointer)).first() {
                    Some(&(key, address)) if key == file => {
                        users.entry(address).or_default().push((&function.api, pointer))
                    }
                    other => has_tool |= other.is_some(),
                }
            }
            let only_user = |(address, mut users): (u64, Vec<(&Api, Pointer)>)| {
                // ROCr's silent stores are the same code as its doorbells, and ring them just as well.
                if users.iter().any(|(api, _)| api.kind == Kind::Doorbell) {
                    users.retain(|(api, _)| (self.wants)(api));
                }
                (users.len() == 1 && !has_tool).then(|| (users[0].1, address))
            };
            users.into_iter().filter_map(only_user).collect()
        })
    }

    /// Those of the function, and of all that it may jump on to.
    fn add_exits(&mut self, probe: &mut Probe, start: Location) {
        const UNSEEN: u16 = role::MAY_RETURN_UNSEEN | role::JUMPS_ON;
        let (mut functions, mut next) = (vec![start], 0);
        while let Some(&(file, address)) = functions.get(next) {
            next += 1;
            let outline = self.resolver.outline((file, address), &probe.function.api);
            for site in &outline.exits {
                probe.exits.extend(self.place(file, site.spot).map(|place| (place, site.exit)));
                probe.exits_on_returns += usize::from(site.is_on_return);
            }
            probe.role |= if outline.has_lost_path { UNSEEN } else { 0 };
            for target in &outline.jumps {
                // What does nothing but call one of those has no other way to a result.
                let is_affordable =
                    !is_called_everywhere(target) || outline.forwarded_words.is_some();
                let is_followed = functions.len() < MAX_FOLLOWED && is_affordable;
                let found =
                    if is_followed { self.resolver.destinations(file, target) } else { Vec::new() };
                probe.role |= if found.is_empty() { UNSEEN } else { 0 };
                if let (Target::Pointer(pointer), []) = (target, &found[..])
                    && self.resolver.pointee(file, *pointer) == Pointee::Unset
                    && outline.jumps.len() == 1
                {
                    let jumps = outline
                        .pointer_jumps
                        .iter()
                        .map(|&address| Spot { address, is_stepped: true });
                    probe.blind_jumps.extend(jumps.filter_map(|spot| self.place(file, spot)));
                }
                for destination in found {
                    let is_api = self.resolver.function_at(destination).is_some();
                    probe.role |= if is_api || matches!(target, Target::Pointer(_)) {
                        role::JUMPS_ON
                    } else {
                        0
                    };
                    if !functions.contains(&destination) {
                        functions.push(destination);
                    }
                }
            }
        }
        probe.role |= if probe.exits.is_empty() { UNSEEN } else { 0 };
    }
}

/// A probe in one of these would trap for all that the process does.
fn is_called_everywhere(target: &Target) -> bool {
    const NAMES: [&str; 4] = ["malloc", "calloc", "realloc", "free"];
    const PREFIXES: [&str; 7] =
        ["_Znw", "_Zna", "_Zdl", "_Zda", "pthread_mutex_", "pthread_rwlock_", "pthread_spin_"];
    let Target::Import(name) = target else { return false };
    NAMES.contains(&&**name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
