//! Opens the files that a process maps, and reads each only once.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use super::contents::Contents;
use super::elf::Elf;
use crate::base::cache::Cache;
use crate::catalog::UserProbe;
use crate::linux::files::{locate, open_located};
use crate::linux::procfs::{Mapping, Task};
use crate::model::event::Library;

const MAX_CACHED_FILES: usize = 8192;
const MAX_LOWER_FILES: usize = 8;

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

/// Differs when a file is replaced or written to.
#[derive(PartialEq, Eq, Hash)]
struct Version {
    device: u64,
    inode: u64,
    length: u64,
    modified_seconds: i64,
    modified_ns: i64,
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            length: metadata.len(),
            modified_seconds: metadata.mtime(),
            modified_ns: metadata.mtime_nsec(),
        }
    }
}

struct CachedFile {
    contents: Arc<Contents>,
    /// The cache must not keep a file open, since that would keep its file system mounted.
    handle: Weak<File>,
}

/// Reads each file once, however many processes map it.
pub struct Files {
    user_probes: Vec<UserProbe>,
    cache: Cache<Version, CachedFile, MAX_CACHED_FILES>,
}

impl Files {
    pub fn new(user_probes: &[UserProbe]) -> Self {
        Self { user_probes: user_probes.to_vec(), cache: Cache::default() }
    }

    /// Opens the very file that is mapped, even if it was deleted or lies in a container.
    pub fn open(&mut self, task: Task, mapping: &Mapping) -> io::Result<MappedFile> {
        let link = task.path(format!("map_files/{:x}-{:x}", mapping.start, mapping.end));
        let is_mapped_file = |located: &File| {
            located.metadata().is_ok_and(|metadata| metadata.ino() == mapping.file.inode)
        };
        // `map_files` needs more privilege than the process's root does.
        let located = locate(&link).or_else(|error| {
            locate(&under_root(task, &mapping.path)).ok().filter(is_mapped_file).ok_or(error)
        })?;
        self.read(&located, &mapping.path)
    }

    /// For a file that is not mapped any more.
    pub fn open_by_name(&mut self, task: Task, path: &Path) -> io::Result<MappedFile> {
        self.read(&locate(&under_root(task, path)).or_else(|_| locate(path))?, path)
    }

    fn read(&mut self, located: &File, path: &Path) -> io::Result<MappedFile> {
        let version = Version::of(&located.metadata()?);
        let cached = self.cache.peek(&version);
        let handle = match cached.and_then(|cached| cached.handle.upgrade()) {
            Some(handle) => handle,
            None => Arc::new(open_located(located)?),
        };
        let contents = match cached {
            Some(cached) => cached.contents.clone(),
            None => {
                let user_probes = self.user_probes.iter().filter(|probe| probe.is_for(path));
                Arc::new(Contents::read(&handle, &user_probes.collect::<Vec<_>>()))
            }
        };
        let entry = CachedFile { contents: contents.clone(), handle: Arc::downgrade(&handle) };
        self.cache.put(version, entry);
        Ok(MappedFile { path: path.to_owned(), handle, contents })
    }
}

fn under_root(task: Task, path: &Path) -> PathBuf {
    task.path("root").join(path.strip_prefix("/").unwrap_or(path))
}

/// The files that an overlay hides under this one, as far as they look the same. A process that
/// mapped the file before it was copied up still runs one of them.
pub fn lower_layers(task: Task, file: &MappedFile) -> Vec<File> {
    let length = |file: &File| file.metadata().map(|metadata| metadata.len()).ok();
    let looks_the_same = |lower: &File| {
        let build_id = Elf::open_if_sound(lower).and_then(|elf| elf.build_id());
        build_id == file.contents.build_id && length(lower) == length(&file.handle)
    };
    let mounts = task.text("mountinfo");
    mounts
        .lines()
        .filter_map(|mount| paths_in_lower_layers(mount, &file.path))
        .flatten()
        // The layers are named as whoever mounted them saw them, and we do not know who that was.
        .flat_map(|path| [under_root(Task(1), &path), under_root(task, &path), path])
        .filter_map(|path| open_located(&locate(&path).ok()?).ok())
        .filter(looks_the_same)
        .take(MAX_LOWER_FILES)
        .collect()
}

/// `mount` is a line of `mountinfo`. `None` unless it is an overlay that holds the path.
fn paths_in_lower_layers(mount: &str, path: &Path) -> Option<Vec<PathBuf>> {
    let mut fields = mount.split(' ').skip(3);
    let mounted_folder = fields.next()?.trim_start_matches('/');
    let mount_point = fields.next()?;
    let inside = Path::new(mounted_folder).join(path.strip_prefix(mount_point).ok()?);
    let options = mount.split_once(" - overlay ")?.1.split([' ', ',']);
    let lists = options.filter_map(|option| {
        option.strip_prefix("lowerdir=").or(option.strip_prefix("lowerdir+="))
    });
    let layers = lists.flat_map(|list| list.split(':'));
    Some(layers.map(|layer| Path::new(layer).join(&inside)).collect())
}
