//! Names the code of one file, from its symbols and DWARF or from those of its debug file.

use std::sync::Arc;

use super::debug_file;
use super::dwarf::Dwarf;
use crate::base::text::demangle;
use crate::inspect::{Elf, MappedFile, Segment, SymbolIndex};
use crate::linux::files::Root;
use crate::model::frames::Frame;

#[derive(Default)]
pub struct Symbolizer {
    segments: Vec<Segment>,
    symbols: SymbolIndex,
    dwarf: Option<Dwarf>,
}

impl Symbolizer {
    /// A debug file is looked for under `root`.
    pub fn of(file: &MappedFile, root: Option<&Root>) -> Self {
        let Some(elf) = Elf::open_if_sound(&file.handle) else { return Self::default() };
        let mut symbols = SymbolIndex::of(file);
        let debug_file = root
            .filter(|_| !Dwarf::is_in(&elf))
            .and_then(|root| debug_file::find(root, file, &elf));
        let debug_elf = debug_file.as_ref().and_then(Elf::open_if_sound);
        if let Some(debug_elf) = &debug_elf {
            // What a broken table gave before its error is still right.
            let _ = elf.stripped_functions(debug_elf, |symbol| symbols.add(symbol));
        }
        let dwarf = Dwarf::read(debug_elf.as_ref().unwrap_or(&elf));
        Self { segments: elf.segments().collect(), symbols, dwarf }
    }

    /// The frames at an offset in the file, innermost first. There is at least one.
    pub fn frames(&mut self, offset: u64, library: &Arc<str>) -> Vec<Frame> {
        let address = self.segments.iter().find_map(|segment| segment.address_of(offset));
        let mut frames = match (&mut self.dwarf, address) {
            (Some(dwarf), Some(address)) => dwarf.frames(address),
            _ => Vec::new(),
        };
        let mut outermost = frames.pop().unwrap_or_default();
        // DWARF may lack the namespace of a C++ function, and may not use an API's exported name.
        if let Some(symbol) = self.symbols.containing(offset) {
            outermost.function = Some(demangle(&symbol));
        }
        frames.push(outermost);
        for frame in &mut frames {
            frame.library = Some(library.clone());
        }
        frames
    }
}
