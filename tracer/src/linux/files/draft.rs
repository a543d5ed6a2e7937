//! An output that takes the place of the earlier one only when it is whole.

use std::fs::File;
use std::io::{self, Seek};

use rustix::fs::{AtFlags, CWD, OFlags, linkat, renameat, unlinkat};

use super::output::{Entry, Output, hand_to_user, open_at};
use super::path_of;

pub struct Draft {
    pub file: File,
    /// What it is to replace. Without that, it is written in place.
    replaces: Option<Output>,
}

impl Draft {
    /// The draft has no name, so nothing of it is left however we end. Pipes and devices, and files
    /// in a folder that cannot hold such a draft, are written in place.
    pub fn of(mut output: Output) -> io::Result<Self> {
        let nameless = output.entry.as_ref().and_then(|entry| {
            open_at(&entry.folder, ".".as_ref(), OFlags::TMPFILE | OFlags::RDWR).ok()
        });
        let Some(file) = nameless else {
            return Ok(Self { file: output.begin()?, replaces: None });
        };
        hand_to_user(&file);
        output.remove_if_new();
        Ok(Self { file, replaces: Some(output) })
    }

    pub fn publish(mut self) -> io::Result<()> {
        let Some(earlier) = self.replaces.take() else { return Ok(()) };
        let Some(entry) = &earlier.entry else { return Ok(()) };
        let moved = self.move_to(entry);
        // A file that is mounted into a container can be written, but not replaced.
        if moved.is_err() && entry.path().exists() {
            self.file.rewind()?;
            return io::copy(&mut self.file, &mut earlier.begin()?).map(drop);
        }
        moved
    }

    /// A new link cannot replace a file, but a rename can. So the draft gets another name first.
    fn move_to(&self, Entry { folder, name }: &Entry) -> io::Result<()> {
        let temporary = format!(".npu-trace-{}", std::process::id());
        linkat(CWD, path_of(&self.file), folder, &temporary, AtFlags::SYMLINK_FOLLOW)?;
        if let Err(error) = renameat(folder, &temporary, folder, name) {
            let _ = unlinkat(folder, &temporary, AtFlags::empty());
            return Err(error.into());
        }
        Ok(())
    }
}
