//! Follows jumps from file to file within one process: by name, and through pointers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{self, ExitStyle, Image, InitialMemory, Needs, Outline, Pointer, Target};
use super::{AddressSpace, Elf, Function, MappedFile, Segment};
use crate::base::bytes::little_endian;
use crate::base::sync::lock;
use crate::catalog::Api;
use crate::linux::process::read_memory;
use crate::linux::procfs::{FileKey, Task};

/// No larger function is taken to fill or use a dispatch table.
const MAX_FORWARDER_BYTES: u64 = 512;
const MAX_TEXT_SECTION_BYTES: u64 = 512 << 20;
/// Of one exported name.
const MAX_VERSIONS: usize = 4;
const PAGE_BYTES: u64 = 4096;

/// What has been worked out of one file's code. All processes that map the file share it, and
/// each part is made when it is first asked for.
#[derive(Default)]
pub struct Code {
    segments: Vec<Segment>,
    /// The size of each API's function, by its address.
    sizes: BTreeMap<u64, u64>,
    /// Its index among the file's functions.
    indices: FxHashMap<u64, usize>,
    outlines: Mutex<FxHashMap<(u64, Needs), Arc<Outline>>>,
    /// The address of each version of an exported function. Empty for a name that the file lacks.
    exports: Mutex<FxHashMap<Arc<str>, Vec<u64>>>,
    function_starts: Mutex<FxHashMap<u64, bool>>,
    /// What the file's own code puts into the pointers of its dispatch tables.
    initial_targets: OnceLock<BTreeMap<Pointer, u64>>,
    mentions: Mutex<FxHashMap<Arc<str>, bool>>,
}

impl Code {
    pub fn new(elf: &Elf, functions: &[Function]) -> Self {
        Self {
            segments: elf.segments().filter(|segment| segment.is_code).collect(),
            sizes: functions.iter().map(|function| (function.address, function.size)).collect(),
            indices: functions
                .iter()
                .zip(0..)
                .map(|(function, index)| (function.address, index))
                .collect(),
            ..Self::default()
        }
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| segment.offset_of(address))
    }
}

impl MappedFile {
    /// Whether the file imports this symbol, or holds its name as a caller of `dlsym` would.
    pub fn mentions(&self, symbol: &Arc<str>) -> bool {
        let search = || {
            let Some(elf) = Elf::open_if_sound(&self.handle) else { return false };
            let name = format!("{symbol}\0");
            // A file without sections cannot be searched, and may hold any name.
            let texts =
                [".dynstr", ".rodata"].map(|section| elf.section(section, MAX_TEXT_SECTION_BYTES));
            texts.iter().all(Option::is_none)
                || texts
                    .iter()
                    .flatten()
                    .any(|text| memchr::memmem::find(text, name.as_bytes()).is_some())
        };
        *lock(&self.contents.code.mentions).entry(symbol.clone()).or_insert_with(search)
    }
}

/// Code in a process.
#[derive(Clone, Copy, PartialEq)]
pub struct Location {
    pub file: FileKey,
    /// The address that the file has for it.
    pub address: u64,
}

/// The pointers that were read from a process, by their address.
#[derive(Default)]
pub struct Readings(BTreeMap<u64, Option<u64>>);

impl Readings {
    pub fn are_outdated(&self, thread: Task) -> bool {
        let mut pages = Pages::default();
        self.0.iter().any(|(&address, &value)| pages.read(thread, address) != value)
    }
}

/// A table has hundreds of pointers, and one read brings them all.
#[derive(Default)]
struct Pages(FxHashMap<u64, Vec<u8>>);

impl Pages {
    fn read(&mut self, thread: Task, address: u64) -> Option<u64> {
        let within = address % PAGE_BYTES;
        let page = self.0.entry(address - within).or_insert_with(|| {
            let mut page = vec![0; PAGE_BYTES as usize];
            let length = read_memory(thread.0, address - within, &mut page).unwrap_or(0);
            page[..length].to_vec()
        });
        little_endian(page, within as usize, 8)
    }
}

/// What a pointer to a function holds now.
#[derive(Clone, Copy, PartialEq)]
pub enum Pointee {
    Unset,
    Function(Location),
    /// Such as code that was generated at run time.
    Unknown,
}

pub struct Resolver<'a> {
    pub space: &'a AddressSpace,
    pub readings: Readings,
    style: ExitStyle,
    images: FxHashMap<FileKey, Option<Image<'a>>>,
    pages: Pages,
}

impl<'a> Resolver<'a> {
    pub fn new(space: &'a AddressSpace, style: ExitStyle) -> Self {
        Self {
            space,
            readings: Readings::default(),
            style,
            images: FxHashMap::default(),
            pages: Pages::default(),
        }
    }

    pub fn code(&self, file: FileKey) -> &'a Code {
        &self.space.files[&file].contents.code
    }

    fn image(&mut self, key: FileKey) -> Option<&mut Image<'a>> {
        let file = &self.space.files[&key];
        let open =
            || Some(Image::of_file(Elf::open_if_sound(&file.handle)?, &file.contents.code.sizes));
        self.images.entry(key).or_insert_with(open).as_mut()
    }

    pub fn function_at(&self, Location { file, address }: Location) -> Option<&'a Function> {
        self.space.files[&file].contents.functions.get(*self.code(file).indices.get(&address)?)
    }

    pub fn outline(&mut self, Location { file, address }: Location, api: &Api) -> Arc<Outline> {
        let needs = Needs { style: self.style, outputs: api.has_outputs() };
        let mut known = lock(&self.code(file).outlines);
        let unreadable = || {
            let entry = code::Spot { address, is_stepped: true };
            Outline { entry, has_lost_path: true, ..Outline::default() }
        };
        let outline = known.entry((address, needs)).or_insert_with(|| {
            self.image(file)
                .map_or_else(unreadable, |image| code::outline(image, address, needs))
                .into()
        });
        outline.clone()
    }

    /// All the functions that a jump may end in. A profiler may have put a function of its own into
    /// a table. That mostly calls the original, and may put it back, so the original counts too.
    pub fn destinations(&mut self, file: FileKey, target: &Target) -> Vec<Location> {
        match *target {
            Target::Function(address) => vec![Location { file, address }],
            Target::Import(ref name) => self.definitions(file, name),
            Target::Pointer(pointer) => match self.pointee(file, pointer) {
                Pointee::Function(live)
                    if live.file == file || self.function_at(live).is_some() =>
                {
                    vec![live]
                }
                Pointee::Function(live) => {
                    [live].into_iter().chain(self.original(file, pointer)).collect()
                }
                Pointee::Unset | Pointee::Unknown => {
                    self.original(file, pointer).into_iter().collect()
                }
            },
        }
    }

    /// The loader's order of search is not known here. So this gives the definitions in all of the
    /// likeliest files, since a profiler may stand in for a runtime, or else the first in any other.
    fn definitions(&mut self, from: FileKey, name: &Arc<str>) -> Vec<Location> {
        let (mut likeliest, others): (Vec<_>, Vec<_>) = (self.space.files.iter())
            .partition(|&(&key, file)| key == from || !file.contents.functions.is_empty());
        likeliest.sort_by_key(|&(&key, _)| key != from);
        let mut in_file = |(&key, file): (&FileKey, &MappedFile)| {
            let known = lock(&file.contents.code.exports).get(name).cloned();
            let addresses = known.unwrap_or_else(|| self.look_up(from, file, name));
            Vec::from_iter(addresses.into_iter().map(|address| Location { file: key, address }))
        };
        let found = Vec::from_iter(likeliest.into_iter().flat_map(&mut in_file));
        let mut all = [found].into_iter().chain(others.into_iter().map(in_file));
        all.find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// One pass over a file's symbols also answers for all else that `from` imports.
    fn look_up(&mut self, from: FileKey, file: &MappedFile, name: &Arc<str>) -> Vec<u64> {
        let names = self.image(from).map(Image::imports).unwrap_or_default();
        let mut found = FxHashMap::from_iter(
            names.into_iter().chain([name.clone()]).map(|name| (name, Vec::new())),
        );
        if let Some(elf) = Elf::open_if_sound(&file.handle) {
            elf.exported_functions(|symbol| {
                let name = std::str::from_utf8(symbol.name).unwrap_or_default();
                if let Some(versions) =
                    found.get_mut(name).filter(|versions| versions.len() < MAX_VERSIONS)
                {
                    versions.push(symbol.address);
                }
            });
        }
        let mut known = lock(&file.contents.code.exports);
        known.extend(found);
        known[name].clone()
    }

    pub fn pointee(&mut self, file: FileKey, pointer: Pointer) -> Pointee {
        let Some(thread) = self.space.thread else { return Pointee::Unknown };
        let Some(bias) = self.bias(file) else { return Pointee::Unknown };
        let mut read = |address| {
            let value = self.pages.read(thread, address);
            self.readings.0.insert(address, value);
            value
        };
        match pointer.location(bias, &mut read).and_then(read) {
            None | Some(0) => Pointee::Unset,
            Some(address) => {
                self.function_starting_at(address).map_or(Pointee::Unknown, Pointee::Function)
            }
        }
    }

    /// What the loader added to the file's addresses.
    fn bias(&self, file: FileKey) -> Option<u64> {
        let segment = self.code(file).segments.first()?;
        let mapped =
            self.space.code_of(file).find_map(|mapping| mapping.address_of(segment.offset))?;
        Some(mapped.wrapping_sub(segment.address))
    }

    /// The job wrote this address, so it gets a breakpoint only if the file agrees with it.
    fn function_starting_at(&mut self, mapped: u64) -> Option<Location> {
        let file = self.space.mapping_at(mapped)?.file;
        let (_, offset) = self.space.locate(mapped)?;
        let code = self.code(file);
        let address = code.segments.iter().find_map(|segment| segment.address_of(offset))?;
        let mut known = lock(&code.function_starts);
        let check = || self.image(file).is_some_and(|image| image.starts_function(address));
        known.entry(address).or_insert_with(check).then_some(Location { file, address })
    }

    /// The file's exported functions that jump through a pointer, each with that pointer.
    pub fn table_users(&mut self, file: FileKey) -> Vec<(&'a Function, Pointer)> {
        let functions = self.space.files[&file].contents.functions.iter();
        let short = functions
            .filter(|function| function.is_exported && function.size <= MAX_FORWARDER_BYTES);
        let with_pointer = |function: &'a Function| {
            let outline = self.outline(Location { file, address: function.address }, &function.api);
            match outline.jumps[..] {
                [Target::Pointer(pointer)] => Some((function, pointer)),
                _ => None,
            }
        };
        short.filter_map(with_pointer).collect()
    }

    /// The function that the file's own code puts there.
    fn original(&mut self, file: FileKey, pointer: Pointer) -> Option<Location> {
        let targets = self.code(file).initial_targets.get_or_init(|| {
            let (forwarders, pointers): (Vec<_>, FxHashSet<_>) = self
                .table_users(file)
                .into_iter()
                .map(|(function, pointer)| (function.address, pointer))
                .unzip();
            let Some(image) = self.image(file).filter(|_| !pointers.is_empty()) else {
                return BTreeMap::new();
            };
            let memory = InitialMemory::compute(image, &forwarders);
            pointers
                .into_iter()
                .filter_map(|pointer| Some((pointer, memory.function(image, pointer)?)))
                .collect()
        });
        Some(Location { file, address: *targets.get(&pointer)? })
    }
}
