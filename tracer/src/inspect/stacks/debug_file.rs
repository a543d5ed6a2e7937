//! Finds the separate file that has a stripped file's symbols and DWARF, where GDB would look.
//!
//! The target chose the names and may have put anything there. So the search stays inside the
//! target's root, and a file counts only if its build id or its checksum is the expected one.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::inspect::MappedFile;
use crate::inspect::elf::{DebugLink, Elf};
use crate::linux::files::Root;

const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// A checksum takes a read of the whole file.
const MAX_LINKED_FILE_BYTES: u64 = 1 << 30;

pub fn find(root: &Root, stripped: &MappedFile, elf: &Elf) -> Option<File> {
    let by_id = stripped.contents.build_id.as_ref().and_then(|id| by_build_id(root, id));
    by_id.or_else(|| by_link(root, root.path_inside(&stripped.path), &elf.debug_link()?))
}

fn by_build_id(root: &Root, id: &str) -> Option<File> {
    let (folder, name) = id.split_at_checked(2)?;
    let file =
        root.open(format!("{DEBUG_FOLDER}/.build-id/{folder}/{name}.debug").as_ref()).ok()?;
    (Elf::open_if_sound(&file)?.build_id()? == id).then_some(file)
}

fn by_link(root: &Root, stripped: &Path, link: &DebugLink) -> Option<File> {
    let own = stripped.parent()?;
    let mirrored = Path::new(DEBUG_FOLDER).join(own.strip_prefix("/").unwrap_or(own));
    let folders = [own, &own.join(".debug"), &mirrored];
    let mut files = folders.iter().filter_map(|folder| root.open(&folder.join(&link.name)).ok());
    files.find(|file| {
        Elf::open_if_sound(file).is_some() && checksum(file).is_ok_and(|sum| sum == link.checksum)
    })
}

fn checksum(file: &File) -> io::Result<u32> {
    let length = file.metadata()?.len();
    if length > MAX_LINKED_FILE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // The file may grow while it is read.
    let mut content = file.take(length);
    let mut buffer = vec![0; 256 << 10];
    let mut hasher = crc32fast::Hasher::new();
    loop {
        match content.read(&mut buffer)? {
            0 => return Ok(hasher.finalize()),
            count => hasher.update(&buffer[..count]),
        }
    }
}
