//! What lies at an address of a process. The files are held open, so it outlives the process.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use npu_trace_common::MAX_TEXT_BYTES;

use super::{Files, Function, GpuCode, MappedFile};
use crate::linux::files::Root;
use crate::linux::process::read_memory;
use crate::linux::procfs::{FileKey, Mapping, Task};

#[derive(Default, Clone)]
pub struct AddressSpace {
    pub thread: Option<Task>,
    /// For the files that the process names but does not map, such as debug files.
    pub root: Option<Arc<Root>>,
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
        let mut space = Self {
            thread: Some(thread),
            mappings: thread.mappings()?,
            root: Root::of(thread).ok().map(Arc::new).or_else(|| earlier.root.clone()),
            gpu_code: earlier.gpu_code.clone(),
            ..Self::default()
        };
        for mapping in space.mappings.iter().filter(|mapping| mapping.executable) {
            if space.files.contains_key(&mapping.file) {
                continue;
            }
            let opened = match earlier.files.get(&mapping.file) {
                Some(file) => Ok(file.clone()),
                None => files.open(thread, mapping),
            };
            match opened {
                Ok(file) => _ = space.files.insert(mapping.file, file),
                Err(error) if is_gone_or_no_file(&error) => {}
                Err(error) => _ = space.unreadable.insert(mapping.path.clone(), error.kind()),
            }
        }
        space.mappings.retain(|mapping| space.files.contains_key(&mapping.file));
        Ok(space)
    }

    pub fn functions(&self) -> impl Iterator<Item = (&MappedFile, &Function)> + Clone {
        self.files
            .values()
            .flat_map(|file| file.contents.functions.iter().map(move |function| (file, function)))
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
        let index = self.mappings.partition_point(|mapping| mapping.end <= address);
        self.mappings.get(index).filter(|mapping| mapping.start <= address)
    }

    /// A constant that a probe could not read, because its page had never been touched.
    pub fn constant_at(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mapping = self.mapping_at(address)?;
        if mapping.writable || length as u64 > mapping.end - address {
            return None;
        }
        let (file, offset) = self.locate(address)?;
        let mut bytes = vec![0; length];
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

/// The mapping or its process ended meanwhile, or it is of a device. No coverage is lost by that.
fn is_gone_or_no_file(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::Unsupported)
        || error.raw_os_error() == Some(libc::ESRCH)
}
