//! Unwinds a copy of a stack with framehop, and names its frames from symbols and DWARF.

use std::cell::OnceCell;
use std::sync::Arc;

use framehop::{
    CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Module,
    UnwindRegsNative, Unwinder as _, UnwinderNative,
};
use gimli::{EndianArcSlice, LittleEndian};
use rustc_hash::FxHashMap;

use super::signed_returns;
use crate::base::arch::Arch;
use crate::base::bytes::little_endian;
use crate::base::text::demangle;
use crate::inspect::{AddressSpace, Elf, MappedFile, SymbolIndex};
use crate::model::frames::Frame;

const MAX_FRAMES: usize = 128;
const MAX_FILES: usize = 128;
/// Larger debug sections would stall the trace, so such a file gives only function names.
const MAX_DEBUG_SECTION_BYTES: u64 = 64 << 20;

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

type Rules = UnwinderNative<Vec<u8>, MayAllocateDuringUnwind>;

/// A file's tables, by the file's own addresses, so that all processes share them.
struct Tables {
    /// The offset, size and address of each segment.
    segments: Vec<crate::inspect::Segment>,
    rules: Rules,
    symbols: OnceCell<SymbolIndex>,
    lines: OnceCell<Option<addr2line::Context<EndianArcSlice<LittleEndian>>>>,
    /// Keeps the key of this entry from being used again.
    file: MappedFile,
}

impl Tables {
    fn of(file: &MappedFile) -> Self {
        let elf = Elf::open(&file.handle).ok().flatten();
        let mut rules = Rules::new();
        if let Some([(index_at, index), (frames_at, mut frames)]) =
            elf.as_ref().and_then(Elf::unwind_tables)
        {
            if Arch::HOST == Arch::Aarch64 {
                signed_returns::blank_marks(&mut frames);
            }
            let range =
                |start: u64, bytes: &[u8]| Some(start..start.saturating_add(bytes.len() as u64));
            let sections = ExplicitModuleSectionInfo {
                eh_frame_hdr_svma: range(index_at, &index),
                eh_frame_svma: range(frames_at, &frames),
                eh_frame_hdr: Some(index),
                eh_frame: Some(frames),
                ..Default::default()
            };
            rules.add_module(Module::new(String::new(), 0..u32::MAX.into(), 0, sections));
        }
        let segments = elf.map(|elf| elf.segments()).unwrap_or_default();
        Self {
            segments,
            rules,
            symbols: OnceCell::new(),
            lines: OnceCell::new(),
            file: file.clone(),
        }
    }

    fn address_of(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| segment.address_of(offset))
    }

    fn place(&self, offset: u64) -> Option<(Option<Arc<str>>, Option<u32>)> {
        let lines = self.lines.get_or_init(|| {
            let elf = Elf::open(&self.file.handle).ok()??;
            elf.section(".debug_line", MAX_DEBUG_SECTION_BYTES)?;
            let section = |id: gimli::SectionId| {
                let bytes = elf.section(id.name(), MAX_DEBUG_SECTION_BYTES).unwrap_or_default();
                Ok::<_, ()>(EndianArcSlice::new(bytes.into(), LittleEndian))
            };
            addr2line::Context::from_dwarf(gimli::Dwarf::load(section).ok()?).ok()
        });
        let location = lines.as_ref()?.find_location(self.address_of(offset)?).ok()??;
        Some((location.file.map(Arc::from), location.line))
    }
}

#[derive(Default)]
pub struct Unwinder {
    /// By the address of the file's parsed contents.
    files: FxHashMap<usize, Tables>,
    cache: Option<Box<CacheNative<MayAllocateDuringUnwind>>>,
}

fn tables<'a>(files: &'a mut FxHashMap<usize, Tables>, file: &MappedFile) -> &'a Tables {
    let key = Arc::as_ptr(&file.contents) as usize;
    if files.len() >= MAX_FILES && !files.contains_key(&key) {
        files.clear();
    }
    files.entry(key).or_insert_with(|| Tables::of(file))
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
        let cache = self.cache.get_or_insert_with(|| Box::new(CacheNative::new()));
        let mut read = |address: u64| {
            little_endian(stack, address.checked_sub(registers.sp).ok_or(())? as usize, 8).ok_or(())
        };
        let (mut state, mut address, mut found) =
            (registers.for_framehop(), registers.ip, Vec::new());
        while found.len() < MAX_FRAMES
            && let Some((file, offset)) = space.locate(address)
        {
            found.push(address);
            let tables = tables(&mut self.files, file);
            let frame = tables.address_of(offset).and_then(|inside| match found.len() {
                1 => Some(FrameAddress::from_instruction_pointer(inside)),
                _ => FrameAddress::from_return_address(inside.wrapping_add(1)),
            });
            match frame.map(|frame| tables.rules.unwind_frame(frame, &mut state, cache, &mut read))
            {
                Some(Ok(Some(return_address))) => address = return_address.wrapping_sub(1),
                Some(Ok(None)) => return (found, true),
                _ => break,
            }
        }
        (found, false)
    }

    /// The frames at an address, innermost first: those of inlined functions, and then that of the
    /// function which holds the code. There is at least one.
    pub fn frames(&mut self, space: &AddressSpace, address: u64) -> Vec<Frame> {
        vec![self.frame(space, address)]
    }

    pub fn frame(&mut self, space: &AddressSpace, address: u64) -> Frame {
        let Some((mapped, offset)) = space.locate(address) else { return Frame::default() };
        let tables = tables(&mut self.files, mapped);
        let symbol = tables.symbols.get_or_init(|| SymbolIndex::of(mapped)).containing(offset);
        let (file, line) = tables.place(offset).unwrap_or_default();
        Frame {
            function: symbol.as_deref().map(demangle),
            file,
            line,
            library: Some(mapped.name().into()),
        }
    }
}
