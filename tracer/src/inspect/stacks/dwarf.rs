//! Source lines and inlined functions, from a file's DWARF.

use std::convert::Infallible;
use std::sync::Arc;

use addr2line::{Context, Location};
use gimli::{AbbreviationsCacheStrategy, SectionId};

use super::metered_reader::{Budget, MeteredReader};
use crate::base::text::demangle;
use crate::inspect::Elf;
use crate::model::frames::Frame;

/// Larger debug sections would stall the trace, so such a file gives only function names.
const MAX_SECTION_BYTES: u64 = 64 << 20;
/// Of one address. The innermost ones are kept, and the function that holds them all.
const MAX_INLINED_FRAMES: usize = 32;
const MAX_TEXT_BYTES: usize = 4096;

/// Those that say where code came from. The others describe variables and macros, and are large.
const NEEDED_SECTIONS: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

pub struct Dwarf {
    /// It parses each compilation unit when an address in that is first asked for.
    context: Context<MeteredReader>,
    budget: Budget,
}

impl Dwarf {
    pub fn is_in(elf: &Elf) -> bool {
        elf.has_section(SectionId::DebugLine.name())
    }

    pub fn read(elf: &Elf) -> Option<Self> {
        // Without the entries nothing else is of use, and they are the likeliest to be too large.
        let mut entries = Some(elf.section(SectionId::DebugInfo.name(), MAX_SECTION_BYTES)?);
        Self::of_sections(|id| match id {
            SectionId::DebugInfo => entries.take(),
            _ => elf.section(id.name(), MAX_SECTION_BYTES),
        })
    }

    fn of_sections(mut read: impl FnMut(SectionId) -> Option<Vec<u8>>) -> Option<Self> {
        let mut total_bytes = 0;
        let Ok(mut sections) = gimli::Dwarf::load(|id| {
            let section = if NEEDED_SECTIONS.contains(&id) { read(id) } else { None };
            let section = section.unwrap_or_default();
            total_bytes += section.len();
            Ok::<_, Infallible>(MeteredReader::new(section))
        });
        let mut budget = Budget::for_sections_of(total_bytes);
        let context = budget.spend_on(|| {
            // After `dwz`, thousands of units share one table of abbreviations.
            sections.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
            Context::from_dwarf(sections)
        });
        Some(Self { context: context.ok()?, budget })
    }

    /// Innermost first, each with the line within its own function. All but the last are inlined.
    /// Empty if the DWARF says nothing of the address, or is broken there.
    pub fn frames(&mut self, address: u64) -> Vec<Frame> {
        self.budget.spend_on(|| look_up(&self.context, address)).unwrap_or_default()
    }
}

fn look_up(context: &Context<MeteredReader>, address: u64) -> gimli::Result<Vec<Frame>> {
    let mut found = context.find_frames(address).skip_all_loads()?;
    let mut frames = Vec::new();
    while let Some(frame) = found.next()? {
        let location = frame.location.unwrap_or(Location { file: None, line: None, column: None });
        frames.truncate(MAX_INLINED_FRAMES);
        frames.push(Frame {
            function: frame.function.map(|function| demangle(&limited(function.name.bytes()))),
            file: location.file.map(|file| limited(file.as_bytes())),
            line: location.line,
            library: None,
            inlined: true,
        });
    }
    if let Some(outermost) = frames.last_mut() {
        outermost.inlined = false;
    }
    Ok(frames)
}

fn limited(text: &[u8]) -> Arc<str> {
    crate::base::bytes::text(&text[..text.len().min(MAX_TEXT_BYTES)])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The codes of the entries that [`unit`] knows. Each has children.
    const NAMED_FUNCTION: u8 = 2;
    const NAMED_INLINED: u8 = 3;
    const INLINED_WITH_RANGES: u8 = 4;
    const ADDRESS: u64 = 0x1010;

    /// An entry with a name, for the code from 0x1000 to 0x1080.
    fn entry(code: u8, name: &str) -> Vec<u8> {
        [&[code], name.as_bytes(), &[0], &0x1000u64.to_le_bytes(), &[0x80]].concat()
    }

    /// A unit of DWARF 4, with the function `outer` and these entries in it.
    fn unit(entries: &[u8], ranges: &[u8]) -> Option<Dwarf> {
        let name_start_and_size = [0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0];
        let abbreviations = [
            &[1, 0x11, 1][..],
            &name_start_and_size,
            &[NAMED_FUNCTION, 0x2e, 1],
            &name_start_and_size,
            &[NAMED_INLINED, 0x1d, 1],
            &name_start_and_size,
            &[INLINED_WITH_RANGES, 0x1d, 1, 0x55, 0x17, 0, 0, 0],
        ];
        let header = [4, 0, 0, 0, 0, 0, 8];
        let body =
            [&header[..], &entry(1, "a.c"), &entry(NAMED_FUNCTION, "outer"), entries].concat();
        Dwarf::of_sections(|id| match id {
            SectionId::DebugAbbrev => Some(abbreviations.concat()),
            SectionId::DebugInfo => Some([&(body.len() as u32).to_le_bytes()[..], &body].concat()),
            SectionId::DebugRanges => Some(ranges.to_vec()),
            _ => None,
        })
    }

    fn nested(depth: usize) -> Vec<u8> {
        let entries = (0..depth).flat_map(|level| entry(NAMED_INLINED, &level.to_string()));
        entries.chain(vec![0; depth + 2]).collect()
    }

    fn names(entries: &[u8], ranges: &[u8]) -> Vec<String> {
        let mut dwarf = unit(entries, ranges).unwrap();
        // Less than a real file gets, so that it runs out quickly.
        dwarf.budget = Budget { reads: 200_000 };
        let frames = dwarf.frames(ADDRESS);
        assert!(frames.iter().rev().enumerate().all(|(depth, frame)| frame.inlined == (depth > 0)));
        frames.iter().map(Frame::to_string).collect()
    }

    #[test]
    fn deep_inlining_keeps_the_innermost_frames_and_the_real_function() {
        assert_eq!(names(&nested(2), &[]), ["1", "0", "outer"]);
        let expected = (68..100).rev().map(|level| level.to_string()).chain(["outer".to_owned()]);
        assert_eq!(names(&nested(100), &[]), expected.collect::<Vec<_>>());
    }

    #[test]
    fn endless_inlining_does_not_overflow_the_stack() {
        assert_eq!(names(&nested(10_000), &[]), [""; 0]);
    }

    #[test]
    fn entries_that_share_a_long_table_run_out_of_budget() {
        // Empty ranges are read like any others, but take no memory.
        let mut ranges = [1u64, 1].map(u64::to_le_bytes).as_flattened().repeat(2000);
        ranges.extend([0; 16]);
        let siblings =
            |count| [[INLINED_WITH_RANGES, 0, 0, 0, 0, 0].repeat(count), vec![0; 2]].concat();
        assert_eq!(names(&siblings(2), &ranges), ["outer"]);
        assert_eq!(names(&siblings(2000), &ranges), [""; 0]);
    }

    #[test]
    fn mangled_entries_give_frames_that_end_in_a_real_function_or_none() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let mut entries = nested(4);
            for _ in 0..3 {
                let position = random.usize(..entries.len());
                let byte = if random.bool() { random.u8(..6) } else { random.u8(..) };
                // That code could start a second function, which would then be the right answer.
                entries[position] = if byte == NAMED_FUNCTION { 0 } else { byte };
            }
            assert!(names(&entries, &[]).last().is_none_or(|name| name == "outer"));
        }
    }
}
