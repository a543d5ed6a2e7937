//! Unwinds a copy of a stack with framehop, and names its frames.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use framehop::{
    CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Module,
    UnwindRegsNative, Unwinder as _, UnwinderNative,
};

use super::signed_returns;
use super::symbolizer::Symbolizer;
use crate::base::arch::Arch;
use crate::base::bytes::little_endian;
use crate::base::cache::Cache;
use crate::inspect::contents::Contents;
use crate::inspect::elf::UnwindTables;
use crate::inspect::{AddressSpace, Elf, MappedFile, Segment};
use crate::linux::files::RootId;
use crate::model::frames::Frame;

const MAX_FRAMES: usize = 128;
const MAX_FILES: usize = 128;

#[derive(Clone, Copy, Default, Debug)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
    /// arm64 only.
    #[cfg_attr(target_arch = "x86_64", allow(dead_code, reason = "there is no such register"))]
    pub lr: u64,
}

impl Registers {
    #[cfg(target_arch = "x86_64")]
    fn for_framehop(self) -> UnwindRegsNative {
        UnwindRegsNative::new(self.ip, self.sp, self.fp)
    }

    #[cfg(target_arch = "aarch64")]
    fn for_framehop(self) -> UnwindRegsNative {
        let without_signature = framehop::aarch64::PtrAuthMask(u64::MAX >> 16);
        UnwindRegsNative::new_with_ptr_auth_mask(without_signature, self.lr, self.sp, self.fp)
    }
}

/// A file's rules for unwinding, by the file's own addresses, so that all processes share them.
#[derive(Default)]
struct Rules {
    segments: Vec<Segment>,
    unwinder: UnwinderNative<Vec<u8>, MayAllocateDuringUnwind>,
}

impl Rules {
    fn of(file: &MappedFile) -> Self {
        let mut rules = Self::default();
        let Some(elf) = Elf::open_if_sound(&file.handle) else { return rules };
        rules.segments = elf.segments().collect();
        let Some(UnwindTables { index, mut frames }) = elf.unwind_tables() else { return rules };
        if Arch::HOST == Arch::Aarch64 {
            signed_returns::blank_marks(&mut frames.bytes);
        }
        let sections = ExplicitModuleSectionInfo {
            eh_frame_hdr_svma: Some(index.addresses()),
            eh_frame_svma: Some(frames.addresses()),
            eh_frame_hdr: Some(index.bytes),
            eh_frame: Some(frames.bytes),
            ..Default::default()
        };
        rules.unwinder.add_module(Module::new(String::new(), 0..u32::MAX.into(), 0, sections));
        rules
    }

    fn address_of(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| segment.address_of(offset))
    }
}

/// Stands for one version of one file, whose parsed contents all processes share. Holding them
/// keeps their address from being used for another file.
struct FileId(Arc<Contents>);

impl PartialEq for FileId {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for FileId {}

impl Hash for FileId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

#[derive(Default)]
pub struct Unwinder {
    rules: Cache<FileId, Rules, MAX_FILES>,
    /// A debug file that one container holds must not name the frames of another.
    symbolizers: Cache<(FileId, Option<RootId>), Symbolizer, MAX_FILES>,
    /// It is large, and most traces never unwind.
    recent_rules: Option<Box<CacheNative<MayAllocateDuringUnwind>>>,
}

impl Unwinder {
    /// Gives an address inside each frame's current instruction, and whether the root was reached.
    /// `stack` starts at the stack pointer.
    pub fn unwind(
        &mut self,
        space: &AddressSpace,
        registers: Registers,
        stack: &[u8],
    ) -> (Vec<u64>, bool) {
        let recent_rules = self.recent_rules.get_or_insert_with(|| Box::new(CacheNative::new()));
        let mut read = |address: u64| {
            little_endian(stack, address.checked_sub(registers.sp).ok_or(())? as usize, 8).ok_or(())
        };
        let mut state = registers.for_framehop();
        let mut address = registers.ip;
        let mut found = Vec::new();
        while found.len() < MAX_FRAMES
            && let Some((file, offset)) = space.locate(address)
        {
            found.push(address);
            let rules = self.rules.get_or_insert(FileId(file.contents.clone()), || Rules::of(file));
            let frame = rules.address_of(offset).and_then(|inside| match found.len() {
                1 => Some(FrameAddress::from_instruction_pointer(inside)),
                _ => FrameAddress::from_return_address(inside.wrapping_add(1)),
            });
            let Some(frame) = frame else { break };
            match rules.unwinder.unwind_frame(frame, &mut state, recent_rules, &mut read) {
                // A return address may belong to the next line or function. The call lies before it.
                Ok(Some(return_address)) => address = return_address.wrapping_sub(1),
                Ok(None) => return (found, true),
                Err(_) => break,
            }
        }
        (found, false)
    }

    /// The frames at an address, innermost first: those of inlined functions, and then that of the
    /// function which holds the code. There is at least one.
    pub fn frames(&mut self, space: &AddressSpace, address: u64) -> Vec<Frame> {
        let Some((file, offset)) = space.locate(address) else { return vec![Frame::default()] };
        let root = space.root.as_deref();
        let key = (FileId(file.contents.clone()), root.map(|root| root.id));
        let symbolizer = self.symbolizers.get_or_insert_mut(key, || Symbolizer::of(file, root));
        symbolizer.frames(offset, &file.name().into())
    }
}
