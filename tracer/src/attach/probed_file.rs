//! The links into one file of one process.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::sync::Arc;

use super::closer::Closer;
use super::link::{Link, Linker, Target};

/// The kernel's own "not supported", which has no name in user space.
const ENOTSUPP: i32 = 524;

/// File offsets: for the entry program, and for the return program.
pub type Offsets = [BTreeSet<u64>; 2];

struct Group {
    on_return: bool,
    offsets: Vec<u64>,
    link: Link,
}

/// Links belong to the file and not to an address, so they outlive a dlclose and an exec.
pub struct ProbedFile {
    pub handle: Arc<File>,
    groups: Vec<Group>,
    /// Sites without a link, each with its reason unless the whole file was reported.
    pub refused: BTreeMap<u64, Option<&'static str>>,
}

impl ProbedFile {
    pub fn new(handle: Arc<File>) -> Self {
        Self { handle, groups: Vec::new(), refused: BTreeMap::new() }
    }

    /// Makes the links cover exactly these sites. Those that stay are never without a link.
    pub fn cover(
        &mut self,
        wanted: &Offsets,
        target: Target,
        linker: &mut Linker,
        closer: &Closer,
    ) -> io::Result<()> {
        let is_wanted =
            |on_return: bool, offset: &u64| wanted[usize::from(on_return)].contains(offset);
        let outdated = |group: &mut Group| {
            !group.offsets.iter().all(|offset| is_wanted(group.on_return, offset))
        };
        let replaced: Vec<_> = self.groups.extract_if(.., outdated).collect();
        replaced.iter().for_each(|_| closer.expect_overlap());
        let outcome = [true, false].into_iter().try_for_each(|on_return| {
            let mut missing = wanted[usize::from(on_return)].clone();
            let groups = self.groups.iter().filter(|group| group.on_return == on_return);
            for offset in groups.flat_map(|group| &group.offsets).chain(self.refused.keys()) {
                missing.remove(offset);
            }
            self.link(&Vec::from_iter(missing), on_return, target, linker)
        });
        replaced.into_iter().for_each(|group| closer.replace(group.link));
        outcome
    }

    /// One refused instruction fails a whole link, so halves are tried until it is alone.
    fn link(
        &mut self,
        offsets: &[u64],
        on_return: bool,
        target: Target,
        linker: &mut Linker,
    ) -> io::Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        match linker.link(&self.handle, offsets, on_return, target) {
            Ok(link) => self.groups.push(Group { on_return, offsets: offsets.to_vec(), link }),
            Err(error)
                if matches!(
                    error.raw_os_error(),
                    Some(ENOTSUPP | libc::EINVAL | libc::ENOEXEC | libc::EOPNOTSUPP)
                ) =>
            {
                if !target.thread.is_live() {
                    return Err(io::Error::from_raw_os_error(libc::ESRCH));
                }
                if let [offset] = offsets {
                    self.refused
                        .insert(*offset, Some("the kernel refuses to probe its instruction"));
                    return Ok(());
                }
                let (first, second) = offsets.split_at(offsets.len() / 2);
                self.link(first, on_return, target, linker)?;
                self.link(second, on_return, target, linker)?;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Says whether any link hung on the thread that is gone.
    pub fn move_to(&mut self, target: Target, closer: &Closer) -> io::Result<bool> {
        let mut has_moved = false;
        for group in &mut self.groups {
            if let Some(link) = group.link.moved_to(target.thread) {
                closer.close(std::mem::replace(&mut group.link, link?));
                has_moved = true;
            }
        }
        Ok(has_moved)
    }

    /// `may_return` says that the process lives on, and may get new links to the same sites.
    pub fn close(self, closer: &Closer, may_return: bool) {
        for group in self.groups {
            if may_return {
                closer.expect_overlap();
                closer.replace(group.link);
            } else {
                closer.close(group.link);
            }
        }
    }
}
