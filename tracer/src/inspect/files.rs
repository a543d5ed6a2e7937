//! Recognises runtimes by the symbols that a mapped file defines, whatever it is called.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::elf::Elf;
use super::resolver::Code;
use super::stacks::python;
use crate::accelerators::CATALOG;
use crate::accelerators::ascend::INTERPOSER;
use crate::catalog::{Api, IMPLEMENTATION_SUFFIX, UserProbe};
use crate::linux::procfs::{Mapping, Task};
use crate::model::event::Library;

/// The loader calls this empty function around each change to its list of libraries.
const LOADER_NOTICE: &str = "_dl_debug_state";
const LEAK_SANITIZER: &str = "__lsan_do_leak_check";
const MAX_FUNCTIONS: usize = 32768;
const MAX_CACHED_FILES: usize = 8192;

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

#[derive(Default)]
pub struct Contents {
    pub functions: Vec<Function>,
    pub code: Code,
    pub loader_notice: Option<u64>,
    /// The list of loaded GPU code: the offset of some function, and the list's distance from it.
    pub gpu_code_list: Option<(u64, u64)>,
    pub build_id: Option<String>,
    pub python: Option<Result<python::Build, String>>,
    /// Its leak check attaches to the process with ptrace.
    pub has_leak_sanitizer: bool,
    /// Why the file could not be read in full.
    pub problem: Option<String>,
}

#[derive(Clone)]
pub struct MappedFile {
    pub path: PathBuf,
    pub handle: Arc<File>,
    pub contents: Arc<Contents>,
}

impl MappedFile {
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn library(&self) -> Library {
        Library {
            path: self.path.to_string_lossy().into_owned(),
            version: self.name().split_once(".so.").map(|(_, version)| version.to_owned()),
            build_id: self.contents.build_id.clone(),
        }
    }
}

/// Device, inode, size and time of the last change.
type Version = (u64, u64, u64, i64, i64);

/// Reads each file once, however many processes map it.
pub struct Files {
    user_probes: Vec<UserProbe>,
    cache: FxHashMap<Version, (Arc<Contents>, Weak<File>)>,
}

impl Files {
    pub fn new(user_probes: &[UserProbe]) -> Self {
        Self { user_probes: user_probes.to_vec(), cache: FxHashMap::default() }
    }

    /// Opens the very file that is mapped, even if it was deleted or lies in a container.
    pub fn open(&mut self, task: Task, mapping: &Mapping) -> io::Result<MappedFile> {
        let link = task.path(format!("map_files/{:x}-{:x}", mapping.start, mapping.end));
        let place = locate(&link).or_else(|error| {
            // `map_files` needs more privilege than the process's root does.
            let place = locate(&under_root(task, &mapping.path)).ok();
            let is_same =
                |place: &File| place.metadata().is_ok_and(|it| it.ino() == mapping.file.inode);
            place.filter(is_same).ok_or(error)
        })?;
        self.read(&place, &mapping.path)
    }

    /// For a file that is not mapped any more.
    pub fn open_by_name(&mut self, task: Task, path: &Path) -> io::Result<MappedFile> {
        self.read(&locate(&under_root(task, path)).or_else(|_| locate(path))?, path)
    }

    fn read(&mut self, place: &File, path: &Path) -> io::Result<MappedFile> {
        let metadata = place.metadata()?;
        let version = (
            metadata.dev(),
            metadata.ino(),
            metadata.len(),
            metadata.mtime(),
            metadata.mtime_nsec(),
        );
        let cached = self.cache.get(&version);
        let handle = match cached.and_then(|(_, handle)| handle.upgrade()) {
            Some(handle) => handle,
            None => Arc::new(reopen(place)?),
        };
        let contents = cached.map(|(contents, _)| contents.clone()).unwrap_or_else(|| {
            let wanted: Vec<_> =
                self.user_probes.iter().filter(|probe| probe.is_for(path)).collect();
            let unreadable =
                |error| Contents { problem: Some(format!("{error:#}")), ..Default::default() };
            Arc::new(inspect(&handle, &wanted).unwrap_or_else(unreadable))
        });
        if self.cache.len() >= MAX_CACHED_FILES {
            self.cache.clear();
        }
        self.cache.insert(version, (contents.clone(), Arc::downgrade(&handle)));
        Ok(MappedFile { path: path.to_owned(), handle, contents })
    }
}

/// Opens a regular file by the name that a process has for it.
pub(super) fn open_as_seen_by(task: Task, path: &Path) -> io::Result<File> {
    reopen(&locate(&under_root(task, path))?)
}

fn under_root(task: Task, path: &Path) -> PathBuf {
    task.path("root").join(path.strip_prefix("/").unwrap_or(path))
}

/// Finds a file without opening it, which for a device or a pipe could do something or block.
fn locate(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(path)
}

fn reopen(place: &File) -> io::Result<File> {
    if !place.metadata()?.is_file() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    File::open(format!("/proc/self/fd/{}", place.as_raw_fd()))
}

/// The files that an overlay hides under this one, as far as they look the same. A process that
/// mapped the file before it was copied up still runs one of them.
pub fn lower_layers(task: Task, file: &MappedFile) -> Vec<File> {
    let mounts = task.text("mountinfo");
    let is_same = |lower: &File| {
        let build_id = Elf::open(lower).ok().flatten().and_then(|elf| elf.build_id());
        let length = |file: &File| file.metadata().map(|it| it.len()).ok();
        build_id == file.contents.build_id && length(lower) == length(&file.handle)
    };
    let candidates = |line: &str| {
        let mut fields = line.split(' ').skip(3);
        let (root, mount_point) = (fields.next()?.trim_start_matches('/'), fields.next()?);
        let inside = Path::new(root).join(file.path.strip_prefix(mount_point).ok()?);
        let options = line.split_once(" - overlay ")?.1.split([' ', ',']);
        let lists =
            options.filter_map(|it| it.strip_prefix("lowerdir=").or(it.strip_prefix("lowerdir+=")));
        let paths =
            lists.flat_map(|list| list.split(':')).map(|layer| Path::new(layer).join(&inside));
        // The layers are named as whoever mounted them saw them.
        let views =
            paths.flat_map(|path| [under_root(Task(1), &path), under_root(task, &path), path]);
        Some(views.collect::<Vec<_>>())
    };
    let paths = mounts.lines().filter_map(candidates).flatten();
    paths.filter_map(|path| reopen(&locate(&path).ok()?).ok()).filter(is_same).take(8).collect()
}

fn inspect(file: &File, user_probes: &[&UserProbe]) -> Result<Contents> {
    let Some(elf) = Elf::open(file)? else { return Ok(Contents::default()) };
    let is_wanted = |name: &str| {
        CATALOG.get(name.strip_suffix(IMPLEMENTATION_SUFFIX).unwrap_or(name)).is_some()
            || CATALOG.operators().any(|family| name.starts_with(family.prefix))
            || [LOADER_NOTICE, LEAK_SANITIZER].contains(&name)
            || user_probes.iter().any(|probe| *probe.api.name == *name)
    };
    // A name may have several versions, and one function several names.
    let mut symbols = Vec::new();
    let outcome = elf.functions(|symbol| {
        if symbol.name.len() < 256
            && symbols.len() < 2 * MAX_FUNCTIONS
            && let Ok(name) = std::str::from_utf8(symbol.name)
            && is_wanted(name)
        {
            symbols.push((
                name.to_owned(),
                symbol.offset,
                symbol.address,
                symbol.size,
                symbol.is_exported,
            ));
        }
    });
    let too_many = (symbols.len() == 2 * MAX_FUNCTIONS)
        .then(|| "it has too many functions to probe".to_owned());
    symbols.sort_unstable();
    symbols.dedup();
    let defined: FxHashSet<&str> = symbols.iter().map(|(name, ..)| name.as_str()).collect();

    let (mut contents, mut taken) = (Contents::default(), FxHashSet::default());
    for &(ref name, offset, address, size, is_exported) in &symbols {
        if name == LOADER_NOTICE {
            contents.loader_notice = Some(offset);
        }
        if let Some((api, is_implementation)) = api_for(name, &defined, user_probes)
            && taken.insert(offset)
        {
            contents.functions.push(Function {
                api,
                offset,
                address,
                size,
                is_exported,
                is_implementation,
            });
        }
    }
    contents.code = Code::new(&elf, &contents.functions);
    contents.has_leak_sanitizer = defined.contains(LEAK_SANITIZER);
    contents.gpu_code_list = super::gpu_code::find_list(&elf, &contents.functions);
    contents.python = python::Build::of(&elf);
    contents.build_id = elf.build_id();
    contents.problem = outcome.err().map(|error| format!("{error:#}")).or(too_many);
    Ok(contents)
}

/// Also says whether the symbol is a forwarder's target.
fn api_for(
    name: &str,
    defined: &FxHashSet<&str>,
    user_probes: &[&UserProbe],
) -> Option<(Arc<Api>, bool)> {
    let forwarder = name.strip_suffix(IMPLEMENTATION_SUFFIX);
    if let Some(api) = CATALOG.get(forwarder.unwrap_or(name)) {
        let is_interposed = defined.contains(INTERPOSER.0) && *api.domain != *INTERPOSER.1;
        let is_in_company =
            api.requires_symbol.as_deref().is_none_or(|other| defined.contains(other));
        if is_in_company && !is_interposed {
            return Some((api.clone(), forwarder.is_some()));
        }
    }
    let family = CATALOG.operators().find(|family| name.starts_with(family.prefix))?;
    let suffix = family.first_phase_suffix;
    let operator = name.strip_suffix(suffix).unwrap_or(name);
    if operator.starts_with(family.prefix)
        && operator.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && defined.contains(operator)
        && defined.contains(format!("{operator}{suffix}").as_str())
    {
        return CATALOG.operator(family, name).map(|api| (api, false));
    }
    user_probes
        .iter()
        .find(|probe| *probe.api.name == *name)
        .map(|probe| (probe.api.clone(), false))
}
