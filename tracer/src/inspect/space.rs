//! What lies at an address of a process. The files are held open, so it outlives the process.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use npu_trace_common::MAX_TEXT_BYTES;

use super::elf::Elf;
use super::{Files, Function, GpuCode, MappedFile};
use crate::linux::process::read_memory;
use crate::linux::procfs::{FileKey, Mapping, Task};

#[derive(Default, Clone)]
pub struct AddressSpace {
    pub thread: Option<Task>,
    /// Those of the files below, in order of address.
    pub mappings: Vec<Mapping>,
    /// The files with code in them.
    pub files: BTreeMap<FileKey, MappedFile>,
    pub unreadable: BTreeMap<PathBuf, io::ErrorKind>,
    /// Shared by all views of one process.
    pub gpu_code: GpuCode,
}

impl AddressSpace {
    /// Opens only the files that `earlier` did not have.
    pub fn read(thread: Task, files: &mut Files, earlier: &Self) -> io::Result<Self> {
        let mut space =
            Self { thread: Some(thread), mappings: thread.mappings()?, ..Self::default() };
        space.gpu_code = earlier.gpu_code.clone();
        for mapping in space.mappings.iter().filter(|mapping| mapping.executable) {
            if space.files.contains_key(&mapping.file) {
                continue;
            }
            match earlier
                .files
                .get(&mapping.file)
                .cloned()
                .map_or_else(|| files.open(thread, mapping), Ok)
            {
                Ok(file) => _ = space.files.insert(mapping.file, file),
                // It was unmapped meanwhile, or is a device.
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::Unsupported
                    ) => {}
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(error) => _ = space.unreadable.insert(mapping.path.clone(), error.kind()),
            }
        }
        space.mappings.retain(|mapping| space.files.contains_key(&mapping.file));
        Ok(space)
    }

    pub fn functions(&self) -> impl Iterator<Item = (&MappedFile, &Function)> + Clone {
        self.files
            .values()
            .flat_map(|file| file.contents.functions.iter().map(move |it| (file, it)))
    }

    pub fn vendors(&self) -> Vec<String> {
        crate::accelerators::of_apis(self.functions().map(|(_, function)| &*function.api))
    }

    pub fn code_of(&self, file: FileKey) -> impl Iterator<Item = &Mapping> {
        self.mappings.iter().filter(move |mapping| mapping.file == file && mapping.executable)
    }

    /// The file at an address, and the offset in it.
    pub fn locate(&self, address: u64) -> Option<(&MappedFile, u64)> {
        let mapping = self.mapping_at(address)?;
        Some((self.files.get(&mapping.file)?, address - mapping.start + mapping.offset))
    }

    pub(super) fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let mapping = self.mappings.get(self.mappings.partition_point(|it| it.end <= address));
        mapping.filter(|mapping| mapping.start <= address)
    }

    /// A constant that a probe could not read, because its page had never been touched.
    pub fn constant_at(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        self.mapping_at(address).filter(|it| !it.writable && length as u64 <= it.end - address)?;
        let ((file, offset), mut bytes) = (self.locate(address)?, vec![0; length]);
        file.handle.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }

    /// A string that a probe could not read, because its page had never been touched.
    pub fn text_at(&self, address: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; MAX_TEXT_BYTES];
        let length = match self.locate(address) {
            Some((file, offset)) => file.handle.read_at(&mut bytes, offset),
            None => read_memory(self.thread?.0, address, &mut bytes),
        };
        let length = length.ok().filter(|&length| length > 0)?;
        bytes.truncate(bytes[..length].iter().position(|&byte| byte == 0).unwrap_or(length));
        Some(bytes)
    }
}

/// A file's functions by offset. Kernels are named from it one by one, so it is read only once.
pub struct SymbolIndex {
    names: Vec<u8>,
    /// Where its name is in `names`, and its size.
    spans: BTreeMap<u64, (Range<usize>, u64)>,
}

impl SymbolIndex {
    pub fn of(file: &MappedFile) -> Self {
        let mut index = Self { names: Vec::new(), spans: BTreeMap::new() };
        if let Ok(Some(elf)) = Elf::open(&file.handle) {
            let _ = elf.functions(|symbol| {
                index.spans.entry(symbol.offset).or_insert_with(|| {
                    index.names.extend_from_slice(symbol.name);
                    (index.names.len() - symbol.name.len()..index.names.len(), symbol.size)
                });
            });
        }
        index
    }

    /// Never a near symbol: that would name the wrong kernel.
    pub fn starting_at(&self, offset: u64) -> Option<String> {
        self.containing(offset).filter(|_| self.spans.contains_key(&offset))
    }

    pub fn containing(&self, offset: u64) -> Option<String> {
        let (start, (name, size)) = self.spans.range(..=offset).next_back()?;
        (offset - start < (*size).max(1))
            .then(|| String::from_utf8_lossy(&self.names[name.clone()]).into_owned())
    }
}
