//! Reads a function's machine code, to learn where its calls begin and end.
//!
//! A uretprobe would catch every return, but it replaces the return address, and so kills a thread
//! that throws or switches stacks inside the call. So the returns are found here instead, by
//! following control flow from the entry. Nothing that it does not reach gets a breakpoint, since
//! that may be data. All addresses are the file's own, as its symbols give them.

mod arm64;
mod flow;
mod image;
mod regions;
mod x86;

use std::sync::Arc;

use flow::Graph;
pub use image::Image;
use npu_trace_common::exits::Exit;
pub use x86::InitialMemory;

use crate::base::arch::Arch;

/// Which instructions may stand for a return.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub enum ExitStyle {
    /// Any from which the way to the `ret` is certain.
    #[default]
    Cheapest,
    /// The same, but never the entry's. While a link is being replaced, each trap runs the program
    /// twice. If one trap stood for a whole call, that would look like two calls.
    ApartFromEntry,
    /// Only the return instructions themselves.
    OnReturns,
}

/// What the exits of a function must be good for.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Default)]
pub struct Needs {
    pub style: ExitStyle,
    /// Outputs are read there, so no store through a pointer may be left to do.
    pub outputs: bool,
}

/// An instruction to probe.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Default)]
pub struct Spot {
    pub address: u64,
    /// The kernel emulates a few instructions, and single-steps the rest at several times the cost.
    pub is_stepped: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct ExitSite {
    pub spot: Spot,
    pub exit: Exit,
    pub is_on_return: bool,
}

/// A function pointer in the file's data: at `address`, or at `field` in the table that is there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Pointer {
    pub address: u64,
    pub field: Option<i32>,
}

impl Pointer {
    /// Where the pointer itself is.
    pub fn location(self, bias: u64, mut read: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
        let first = self.address.wrapping_add(bias);
        let Some(field) = self.field else { return Some(first) };
        read(first).filter(|&table| table != 0)?.checked_add_signed(field.into())
    }
}

/// Where a function jumps to, and leaves its return to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Target {
    /// Another API in the same file. Jumps to other code there are simply followed.
    Function(u64),
    Import(Arc<str>),
    Pointer(Pointer),
}

/// How calls of one function begin and end.
#[derive(Default, Debug)]
pub struct Outline {
    pub entry: Spot,
    pub exits: Vec<ExitSite>,
    pub jumps: Vec<Target>,
    /// The instructions that make its jumps to a [`Target::Pointer`].
    pub pointer_jumps: Vec<u64>,
    /// Some path could not be followed to its end.
    pub has_lost_path: bool,
    pub loops_to_entry: bool,
    /// It does nothing but pass this many words of its arguments on to its one jump.
    pub forwarded_words: Option<usize>,
}

/// The code may be any bytes.
pub fn outline(image: &mut Image, start: u64, needs: Needs) -> Outline {
    let mut graph = Graph::walk(image, start);
    let mut outline = Outline::default();
    match image.arch {
        Arch::X86_64 => {
            outline.forwarded_words = x86::follow_pointers(image, &mut graph);
            outline.entry = x86::entry(image, &graph);
            outline.exits = x86::exits(image, &graph, outline.entry, needs);
        }
        Arch::Aarch64 => {
            outline.forwarded_words = arm64::forwarded_words(image, &graph);
            outline.entry = arm64::spot(image, start);
            outline.exits = arm64::exits(image, &mut graph);
        }
    }
    outline.has_lost_path = graph.has_lost_path();
    outline.loops_to_entry = graph.predecessors(start).next().is_some();
    if outline.has_lost_path || !graph.returns.is_empty() || graph.jumps.len() != 1 {
        outline.forwarded_words = None;
    }
    outline.pointer_jumps = graph.pointer_jumps;
    outline.jumps = graph.jumps.into_iter().collect();
    outline
}

/// Checks what must hold of any bytes, read as bare code and as a library.
#[cfg(any(test, feature = "fuzzing"))]
pub fn exercise(bytes: &[u8]) {
    let check = |image: &mut Image, start| {
        let graph = Graph::walk(image, start);
        for style in [ExitStyle::Cheapest, ExitStyle::ApartFromEntry, ExitStyle::OnReturns] {
            let found =
                outline(image, start, Needs { style, outputs: style != ExitStyle::Cheapest });
            assert!(found.entry.address == start || graph.flow(found.entry.address).is_some());
            for site in found.exits.iter().filter(|site| site.exit.caller == 0) {
                let flow = graph.flow(site.spot.address).expect("every site is reached");
                assert_eq!(site.is_on_return, flow == flow::Flow::Return);
                assert!(site.exit.when != 0);
            }
            if image.arch == Arch::X86_64 {
                x86::assert_nothing_visible_is_skipped(image, start, found.entry.address);
            }
        }
    };
    for arch in [Arch::X86_64, Arch::Aarch64] {
        check(&mut Image::of_code(bytes, arch), 0);
    }
    if bytes.starts_with(&object::elf::ELFMAG) {
        let path = std::env::temp_dir().join(format!("npu-trace-fuzz-{}", std::process::id()));
        std::fs::write(&path, bytes).expect("the temporary folder can be written");
        let file = std::fs::File::open(&path).expect("it was just written");
        let _ = std::fs::remove_file(path);
        let Ok(Some(elf)) = super::Elf::open(&file) else { return };
        let mut sizes = std::collections::BTreeMap::new();
        let _ = elf.functions(|symbol| _ = sizes.insert(symbol.address, symbol.size));
        let starts = Vec::from_iter(sizes.keys().copied().take(16));
        let mut image = Image::of_file(elf, &sizes);
        starts.iter().for_each(|&start| check(&mut image, start));
        InitialMemory::compute(&mut image, &starts);
    }
}

#[cfg(test)]
mod tests;
