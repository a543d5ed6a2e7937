//! What the unwind tables say of a function: where it ends, and where its `catch` blocks are.
//!
//! No jump leads to such a block, yet a runtime that turns exceptions into errors returns from it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, Reader, UnwindSection};

use crate::inspect::elf::{Elf, UnwindTables};

const MAX_CALL_SITE_BYTES: u64 = 1 << 20;
/// The longest that the head of a function's exception table can be.
const HEAD_BYTES: u64 = 24;

/// A function, or one part of a function that the compiler has split.
pub struct Region {
    pub range: Range<u64>,
    /// In order of address.
    landing_pads: Vec<LandingPad>,
}

/// The block that an exception from a stretch of calls lands in.
struct LandingPad {
    calls: Range<u64>,
    address: u64,
}

impl Region {
    pub fn landing_pad(&self, call: u64) -> Option<u64> {
        let index = self.landing_pads.partition_point(|pad| pad.calls.end <= call);
        self.landing_pads.get(index).filter(|pad| pad.calls.contains(&call)).map(|pad| pad.address)
    }
}

pub struct Regions {
    tables: Option<UnwindTables>,
    known: BTreeMap<u64, Rc<Region>>,
}

impl Regions {
    pub fn read(elf: &Elf) -> Self {
        Self { tables: elf.unwind_tables(), known: BTreeMap::new() }
    }

    /// The region around an address, and the work that it took to read it.
    pub fn at(&mut self, elf: &Elf, address: u64) -> Option<(Rc<Region>, u64)> {
        if let Some((_, region)) = self.known.range(..=address).next_back()
            && region.range.contains(&address)
        {
            return Some((region.clone(), 0));
        }
        let UnwindTables { index, frames } = self.tables.as_ref()?;
        let bases =
            BaseAddresses::default().set_eh_frame_hdr(index.address).set_eh_frame(frames.address);
        let index = EhFrameHdr::new(&index.bytes, LittleEndian).parse(&bases, 8).ok()?;
        let frames = EhFrame::new(&frames.bytes, LittleEndian);
        let entry = index
            .table()?
            .fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset)
            .ok()?;
        let range = entry.initial_address()..entry.end_address();
        let pads =
            entry.lsda().and_then(|table| landing_pads(elf, table.direct().ok()?, range.start));
        let region = Rc::new(Region { range, landing_pads: pads.unwrap_or_default() });
        self.known.insert(region.range.start, region.clone());
        Some((region.clone(), region.landing_pads.len() as u64))
    }
}

/// Reads the call-site table of the Itanium C++ ABI, in the forms that gcc and clang write.
fn landing_pads(elf: &Elf, table: u64, function: u64) -> Option<Vec<LandingPad>> {
    const OMITTED: u8 = 0xff;
    const ULEB128: u8 = 1;
    const UDATA4: u8 = 3;
    // The table may be the last thing in its segment.
    let head = (1..=HEAD_BYTES).rev().find_map(|bytes| elf.bytes_at(table, bytes))?;
    let mut reader = EndianSlice::new(&head, LittleEndian);
    if reader.read_u8().ok()? != OMITTED {
        return None;
    }
    if reader.read_u8().ok()? != OMITTED {
        reader.read_uleb128().ok()?;
    }
    let encoding = reader.read_u8().ok()?;
    let length = reader.read_uleb128().ok()?;
    let sites_at = table.checked_add((head.len() - reader.len()) as u64)?;
    let sites = elf.bytes_at(sites_at, length.min(MAX_CALL_SITE_BYTES))?;
    let mut reader = EndianSlice::new(&sites, LittleEndian);
    let mut pads = Vec::new();
    while !reader.is_empty() {
        let mut field = || match encoding {
            ULEB128 => reader.read_uleb128().ok(),
            UDATA4 => reader.read_u32().ok().map(u64::from),
            _ => None,
        };
        let start = function.checked_add(field()?)?;
        let length = field()?;
        let pad = field()?;
        let _action = reader.read_uleb128().ok()?;
        if pad != 0 {
            let calls = start..start.checked_add(length)?;
            pads.push(LandingPad { calls, address: function.checked_add(pad)? });
        }
    }
    Some(pads)
}
