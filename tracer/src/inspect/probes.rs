//! For each API in a process: the instruction that stands for its entry, and those for its returns.
//!
//! An exported symbol is often only a forwarder. The probes go to the code that does the work.

use std::sync::Arc;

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
    /// As in [`Spot`].
    pub is_stepped: bool,
}

/// Why a function that is wanted gets no probe of its own.
#[derive(Clone, PartialEq, Debug)]
pub enum StandsAside {
    /// It jumps through a pointer that is not set yet, to a runtime that gets probes itself.
    UnfilledStub,
    /// It does nothing but jump to this API, which is probed.
    ForwardsTo(Arc<str>),
}

/// The instructions to probe for one function.
pub struct Probe<'a> {
    /// The symbol, and the file that defines it.
    pub function: &'a Function,
    pub file: FileKey,
    /// `None` if other probes stand for its calls, as those of a forwarder's target do.
    pub entry: Option<Place>,
    /// Why it has no entry.
    pub stands_aside: Option<StandsAside>,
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
    /// Gives up its exits, so that its calls are counted but not timed.
    pub fn count_only(&mut self) {
        self.role &= role::ENTRY | role::LOOPS_BACK;
        self.exits.clear();
        self.blind_jumps.clear();
    }

    fn add_role_if(&mut self, condition: bool, bits: u16) {
        if condition {
            self.role |= bits;
        }
    }

    /// How its returns are caught, in the words of `npu-trace list`.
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
        let mut all = Vec::new();
        for (&file, mapped) in &space.files {
            for function in &mapped.contents.functions {
                if !function.is_implementation && wants(&function.api) {
                    all.push(finder.probe(file, function));
                }
            }
        }

        // A layer whose jump cannot be followed most likely jumps to the next, which has exits.
        let with_exits = all.iter().filter(|probe| !probe.exits.is_empty());
        let timed: FxHashSet<_> = with_exits.map(|probe| &probe.function.api.name).collect();
        for probe in all.iter_mut().filter(|probe| timed.contains(&probe.function.api.name)) {
            probe.role |= role::TIMED;
        }
        // Code behind a table has no symbol, so a jump to it looks like one within a function.
        let file_of = |probe: &Probe| probe.entry.map(|entry| entry.file);
        let files_with_tables: FxHashSet<_> =
            all.iter().filter(|probe| probe.is_behind_table).map(file_of).collect();
        for probe in all.iter_mut().filter(|probe| files_with_tables.contains(&file_of(probe))) {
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
    Nowhere(StandsAside),
    AtImplementation(Location),
    BehindTable(Location),
}

impl<'a> Finder<'a, '_> {
    fn probe(&mut self, file: FileKey, function: &'a Function) -> Probe<'a> {
        let mut probe = Probe {
            function,
            file,
            entry: None,
            stands_aside: None,
            exits: Vec::new(),
            exits_on_returns: 0,
            blind_jumps: Vec::new(),
            is_behind_table: false,
            role: role::ENTRY,
        };
        probe.add_role_if(function.api.has_outputs(), role::HAS_OUTPUTS);
        let entry = self.entry(file, function);
        probe.is_behind_table = matches!(entry, Entry::BehindTable(_));
        let start = match entry {
            Entry::Nowhere(reason) => return Probe { stands_aside: Some(reason), ..probe },
            Entry::Own => Location { file, address: function.address },
            Entry::AtImplementation(start) | Entry::BehindTable(start) => start,
        };
        let outline = self.resolver.outline(start, &function.api);
        probe.entry = self.place(start.file, outline.entry);
        probe.add_role_if(outline.loops_to_entry, role::LOOPS_BACK);
        self.add_exits(&mut probe, start);
        probe
    }

    fn place(&self, file: FileKey, spot: Spot) -> Option<Place> {
        let offset = self.resolver.code(file).offset_of(spot.address)?;
        Some(Place { file, offset, is_stepped: spot.is_stepped })
    }

    fn entry(&mut self, file: FileKey, function: &Function) -> Entry {
        let api = &function.api;
        let outline = self.resolver.outline(Location { file, address: function.address }, api);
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
            return Entry::Nowhere(StandsAside::UnfilledStub);
        }
        if let Some(&start) = self.resolver.destinations(file, target).first()
            && let Some(other) = self.resolver.function_at(start)
        {
            if other.is_implementation {
                let is_ours = other.api.name == api.name;
                return if is_ours { Entry::AtImplementation(start) } else { Entry::Own };
            }
            let is_stub = pointer.is_some() && !function.is_exported;
            if (is_stub || other.api.is_alias_of(api)) && (self.wants)(&other.api) {
                return Entry::Nowhere(StandsAside::ForwardsTo(other.api.name.clone()));
            }
            return Entry::Own;
        }
        match pointer.and_then(|pointer| self.table_entries(file).get(&pointer)) {
            Some(&address) if function.is_exported => {
                Entry::BehindTable(Location { file, address })
            }
            _ => Entry::Own,
        }
    }

    fn is_implemented_elsewhere(&mut self, file: FileKey, api: &Api) -> bool {
        let mut others = self.resolver.space.files.iter().filter(|&(&other, _)| other != file);
        others.any(|(&other, mapped)| {
            mapped.contents.functions.iter().any(|function| {
                let start = Location { file: other, address: function.address };
                function.api.name == api.name
                    && self.resolver.outline(start, api).forwarded_words.is_none()
            })
        })
    }

    /// The functions in a file's dispatch tables whose probes can replace those of their forwarders.
    ///
    /// One that several APIs share cannot, since its probe could not tell them apart. None can once
    /// a profiler has taken over a table, since that calls the originals for itself too.
    fn table_entries(&mut self, file: FileKey) -> &FxHashMap<Pointer, u64> {
        self.table_entries.entry(file).or_insert_with(|| {
            let resolver = &mut self.resolver;
            let mut apis = resolver.space.functions().map(|(_, function)| function.api.kind);
            let mut has_profiler = apis.any(|kind| kind == Kind::Report);
            let mut users = FxHashMap::<u64, Vec<(&Api, Pointer)>>::default();
            for (function, pointer) in resolver.table_users(file) {
                match resolver.destinations(file, &Target::Pointer(pointer)).first() {
                    Some(&Location { file: holder, address }) if holder == file => {
                        users.entry(address).or_default().push((&function.api, pointer))
                    }
                    other => has_profiler |= other.is_some(),
                }
            }
            let only_user = |(address, mut users): (u64, Vec<(&Api, Pointer)>)| {
                // ROCr's silent stores are the same code as its doorbells, and ring them just as well.
                if users.iter().any(|(api, _)| api.kind == Kind::Doorbell) {
                    users.retain(|(api, _)| (self.wants)(api));
                }
                (users.len() == 1 && !has_profiler).then(|| (users[0].1, address))
            };
            users.into_iter().filter_map(only_user).collect()
        })
    }

    /// Adds the exits of the function, and of all that it may jump on to.
    fn add_exits(&mut self, probe: &mut Probe, start: Location) {
        const UNSEEN: u16 = role::MAY_RETURN_UNSEEN | role::JUMPS_ON;
        let mut functions = vec![start];
        let mut next = 0;
        while let Some(&function) = functions.get(next) {
            next += 1;
            let file = function.file;
            let outline = self.resolver.outline(function, &probe.function.api);
            for site in &outline.exits {
                probe.exits.extend(self.place(file, site.spot).map(|place| (place, site.exit)));
                probe.exits_on_returns += usize::from(site.is_on_return);
            }
            probe.add_role_if(outline.has_lost_path, UNSEEN);
            for target in &outline.jumps {
                // A probe in `malloc` is too costly, unless the function does nothing but jump there:
                // then there is no other way to its result.
                let is_affordable =
                    !is_called_everywhere(target) || outline.forwarded_words.is_some();
                let is_followed = functions.len() < MAX_FOLLOWED && is_affordable;
                let found =
                    if is_followed { self.resolver.destinations(file, target) } else { Vec::new() };
                probe.add_role_if(found.is_empty(), UNSEEN);
                if found.is_empty()
                    && let Target::Pointer(pointer) = *target
                    && self.resolver.pointee(file, pointer) == Pointee::Unset
                    && outline.jumps.len() == 1
                {
                    for &address in &outline.pointer_jumps {
                        probe
                            .blind_jumps
                            .extend(self.place(file, Spot { address, is_stepped: true }));
                    }
                }
                for destination in found {
                    let is_api = self.resolver.function_at(destination).is_some();
                    probe.add_role_if(
                        is_api || matches!(target, Target::Pointer(_)),
                        role::JUMPS_ON,
                    );
                    if !functions.contains(&destination) {
                        functions.push(destination);
                    }
                }
            }
        }
        probe.add_role_if(probe.exits.is_empty(), UNSEEN);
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
