//! The links into one file of one process.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::sync::Arc;

use super::link::{Link, Linker, Target};
use super::link_reaper::LinkReaper;

/// The kernel's own "not supported", which has no name in user space.
const ENOTSUPP: i32 = 524;

pub type Offsets = BTreeSet<u64>;

struct Group {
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
        reaper: &LinkReaper,
    ) -> io::Result<()> {
        let outdated = |group: &mut Group| !group.offsets.iter().all(|at| wanted.contains(at));
        let replaced: Vec<_> = self.groups.extract_if(.., outdated).collect();
        replaced.iter().for_each(|_| reaper.expect_overlap());
        let mut missing = wanted.clone();
        for offset in self.groups.iter().flat_map(|group| &group.offsets).chain(self.refused.keys())
        {
            missing.remove(offset);
        }
        let outcome = self.link(&Vec::from_iter(missing), target, linker);
        replaced.into_iter().for_each(|group| reaper.replace(group.link));
        outcome
    }

    /// One refused instruction fails a whole link, so halves are tried until it is alone.
    fn link(&mut self, offsets: &[u64], target: Target, linker: &mut Linker) -> io::Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        match linker.link(&self.handle, offsets, target) {
            Ok(link) => self.groups.push(Group { offsets: offsets.to_vec(), link }),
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
                self.link(first, target, linker)?;
                self.link(second, target, linker)?;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Some links end with their thread. Makes those anew on another, and says whether there were any.
    pub fn move_to(&mut self, target: Target, reaper: &LinkReaper) -> io::Result<bool> {
        let mut has_moved = false;
        for group in &mut self.groups {
            if let Some(link) = group.link.moved_to(target.thread) {
                reaper.close(std::mem::replace(&mut group.link, link?));
                has_moved = true;
            }
        }
        Ok(has_moved)
    }

    /// `may_return` says that the process lives on, and may get new links to the same sites.
    pub fn close(self, reaper: &LinkReaper, may_return: bool) {
        for group in self.groups {
            if may_return {
                reaper.expect_overlap();
                reaper.replace(group.link);
            } else {
                reaper.close(group.link);
            }
        }
    }
}
