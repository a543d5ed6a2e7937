//! The instructions that control flow reaches from a function's entry, on either architecture.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Image, Pointer, Target, arm64, x86};
use crate::base::arch::Arch;

const MAX_INSTRUCTIONS: usize = 200_000;
/// A callee with more than this before its first return is taken to have one.
const MAX_CALLEE_INSTRUCTIONS: usize = 400;
/// How far back the instruction that set a register is looked for.
const MAX_LOOK_BACK: usize = 4000;

/// Where control goes after an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Flow {
    Next,
    /// Goes on to the next, and is what compilers pad with.
    Nop,
    Jump(u64),
    Branch(u64),
    Call(Callee),
    Return,
    /// To an address that it computes or loads.
    IndirectJump,
    Trap,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Callee {
    Direct(u64),
    /// Through the pointer at this address.
    Through(u64),
    Unknown,
}

/// Where an indirect jump leads.
pub enum Destination {
    /// The cases of a `switch`.
    Cases(Vec<u64>),
    Pointer(Pointer),
}

#[derive(Default)]
pub struct Graph {
    pub start: u64,
    pub returns: Vec<u64>,
    /// The other functions that it jumps to.
    pub jumps: BTreeSet<Target>,
    /// The jumps through a pointer that the program may set.
    pub pointer_jumps: Vec<u64>,
    /// The indirect jumps whose destination is not known.
    pub unknown_jumps: Vec<u64>,
    /// Some code could not be read, or was too much or too strange to follow.
    pub is_cut_short: bool,
    /// Each instruction's flow and length.
    instructions: FxHashMap<u64, (Flow, u8)>,
    /// The edges as pairs of from and to. [`Self::index_edges`] sorts them for lookups.
    forward: Vec<(u64, u64)>,
    /// The same edges as sorted pairs of to and from.
    backward: Vec<(u64, u64)>,
}

impl Graph {
    pub fn walk(image: &mut Image, start: u64) -> Self {
        let mut graph = Self { start, ..Self::default() };
        let mut pending = vec![start];
        let mut indirect = Vec::new();
        while !pending.is_empty() {
            while let Some(address) = pending.pop() {
                if graph.follow(image, address, &mut pending, &mut indirect).is_none() {
                    return Self { start, is_cut_short: true, ..Self::default() };
                }
            }
            graph.index_edges(image);
            for jump in std::mem::take(&mut indirect) {
                graph.resolve(image, jump, &mut pending);
            }
        }
        graph.index_edges(image);
        // Two readings of the same bytes mean that one of them is not code.
        let mut all = Vec::from_iter(
            graph.instructions.iter().map(|(&address, &(_, length))| (address, length)),
        );
        all.sort_unstable();
        if all.windows(2).any(|pair| pair[1].0 - pair[0].0 < pair[0].1.into()) {
            return Self { start, is_cut_short: true, ..Self::default() };
        }
        graph
    }

    /// Adds the instructions that run one after another from here. `None` if any is not code.
    fn follow(
        &mut self,
        image: &mut Image,
        mut address: u64,
        pending: &mut Vec<u64>,
        indirect: &mut Vec<u64>,
    ) -> Option<()> {
        let end = end_of_code(image, self.start, address);
        let mut is_after_call = false;
        while !self.instructions.contains_key(&address) {
            if self.instructions.len() >= MAX_INSTRUCTIONS {
                return None;
            }
            let (flow, length) = decode(image, address)?;
            self.instructions.insert(address, (flow, length));
            match flow {
                Flow::Jump(target) | Flow::Branch(target) => {
                    self.jump(image, address, target, pending)
                }
                Flow::Call(_) => {
                    let pad = image.region(address).and_then(|region| region.landing_pad(address));
                    pad.into_iter().for_each(|pad| self.add_edge(address, pad, pending));
                }
                Flow::Return => self.returns.push(address),
                Flow::IndirectJump => indirect.push(address),
                Flow::Next | Flow::Nop | Flow::Trap => {}
            }
            is_after_call = matches!(flow, Flow::Call(_)) || (is_after_call && flow == Flow::Nop);
            let next = address.checked_add(length.into())?;
            let goes_on = match flow {
                Flow::Next | Flow::Nop | Flow::Branch(_) => true,
                Flow::Call(Callee::Direct(target))
                    if (next..end.unwrap_or(0)).contains(&target) =>
                {
                    // Such a call only fetches the address after it, which is often that of data.
                    self.is_cut_short = true;
                    false
                }
                Flow::Call(callee) => may_return(image, callee),
                _ => false,
            };
            if !goes_on || end.is_some_and(|end| next >= end) {
                // A function that ends with a call does not expect it to return.
                self.is_cut_short |= goes_on && !is_after_call;
                break;
            }
            self.forward.push((address, next));
            address = next;
        }
        Some(())
    }

    fn jump(&mut self, image: &mut Image, from: u64, target: u64, pending: &mut Vec<u64>) {
        if target != self.start && image.functions.contains_key(&target) {
            self.jumps.insert(Target::Function(target));
        } else if let Some(slot) = linkage_slot(image, target).filter(|_| target != self.start) {
            self.jump_through(image, from, Pointer { address: slot, field: None });
        } else {
            self.add_edge(from, target, pending);
        }
    }

    pub fn jump_through(&mut self, image: &mut Image, jump: u64, pointer: Pointer) {
        match image.import_in(pointer.address).filter(|_| pointer.field.is_none()) {
            Some(name) if never_returns(&name) => {}
            Some(name) => _ = self.jumps.insert(Target::Import(name)),
            None => {
                self.jumps.insert(Target::Pointer(pointer));
                self.pointer_jumps.push(jump);
            }
        }
    }

    fn add_edge(&mut self, from: u64, to: u64, pending: &mut Vec<u64>) {
        self.forward.push((from, to));
        pending.push(to);
    }

    fn resolve(&mut self, image: &mut Image, jump: u64, pending: &mut Vec<u64>) {
        let destination = match image.arch {
            Arch::X86_64 => x86::destination(image, self, jump),
            Arch::Aarch64 => arm64::destination(image, self, jump),
        };
        // A table that was misread would lead into code that no function owns.
        let has_regions = image.region(jump).is_some();
        let mut is_code = |&case: &u64| !has_regions || image.region(case).is_some();
        match destination {
            Some(Destination::Cases(cases)) if cases.iter().all(&mut is_code) => {
                cases.into_iter().for_each(|case| self.add_edge(jump, case, pending));
            }
            Some(Destination::Pointer(pointer)) => self.jump_through(image, jump, pointer),
            _ => self.unknown_jumps.push(jump),
        }
    }

    fn index_edges(&mut self, image: &mut Image) {
        if self.backward.len() != self.forward.len() {
            image.spend(self.forward.len() as u64);
            self.forward.sort_unstable();
            self.forward.dedup();
            self.backward = self.forward.iter().map(|&(from, to)| (to, from)).collect();
            self.backward.sort_unstable();
        }
    }

    pub fn has_lost_path(&self) -> bool {
        self.is_cut_short || !self.unknown_jumps.is_empty()
    }

    pub fn len(&self) -> usize {
        self.instructions.len()
    }

    pub fn flow(&self, address: u64) -> Option<Flow> {
        self.instructions.get(&address).map(|&(flow, _)| flow)
    }

    pub fn instructions(&self) -> impl Iterator<Item = (u64, Flow)> {
        self.instructions.iter().map(|(&address, &(flow, _))| (address, flow))
    }

    pub fn predecessors(&self, address: u64) -> impl Iterator<Item = u64> {
        neighbours(&self.backward, address)
    }

    pub fn only_predecessor(&self, address: u64) -> Option<u64> {
        let mut all = self.predecessors(address);
        all.next().filter(|_| all.next().is_none() && address != self.start)
    }

    /// The nearest instruction before this one, on any path, that `wanted` accepts.
    pub fn find_before(&self, address: u64, mut wanted: impl FnMut(u64) -> bool) -> Option<u64> {
        search(&self.backward, address).take(MAX_LOOK_BACK).find(|&earlier| wanted(earlier))
    }

    pub fn is_in_loop(&self, image: &mut Image, address: u64) -> bool {
        search(&self.forward, address).any(|later| later == address || image.spend(1).is_none())
    }
}

fn neighbours(edges: &[(u64, u64)], address: u64) -> impl Iterator<Item = u64> {
    let first = edges.partition_point(|&(key, _)| key < address);
    edges[first..].iter().take_while(move |&&(key, _)| key == address).map(|&(_, other)| other)
}

/// All that one or more edges lead to, nearest first.
fn search(edges: &[(u64, u64)], start: u64) -> impl Iterator<Item = u64> {
    let mut queue = VecDeque::from_iter(neighbours(edges, start));
    let mut seen = FxHashSet::default();
    std::iter::from_fn(move || {
        let next =
            std::iter::from_fn(|| queue.pop_front()).find(|&address| seen.insert(address))?;
        queue.extend(neighbours(edges, next));
        Some(next)
    })
}

fn decode(image: &mut Image, address: u64) -> Option<(Flow, u8)> {
    match image.arch {
        Arch::X86_64 => x86::flow(image, address),
        Arch::Aarch64 => arm64::flow(image, address).map(|flow| (flow, 4)),
    }
}

/// Where the function or the part of it around `address` ends, if anything says so.
fn end_of_code(image: &mut Image, start: u64, address: u64) -> Option<u64> {
    let by_symbol = image.functions.get(&start).and_then(|&size| start.checked_add(size));
    let by_symbol = by_symbol.filter(|&end| (start..end).contains(&address));
    by_symbol.or_else(|| Some(image.region(address)?.range.end))
}

/// The slot that the code here jumps through, if it is a stub of the procedure linkage table.
fn linkage_slot(image: &mut Image, address: u64) -> Option<u64> {
    let slot = match image.arch {
        Arch::X86_64 => x86::stub_slot(image, address),
        Arch::Aarch64 => arm64::stub_slot(image, address),
    };
    slot.filter(|&slot| image.import_in(slot).is_some())
}

pub fn imported_callee(image: &mut Image, callee: Callee) -> Option<std::sync::Arc<str>> {
    let slot = match callee {
        Callee::Direct(address) => linkage_slot(image, address)?,
        Callee::Through(slot) => slot,
        Callee::Unknown => return None,
    };
    image.import_in(slot)
}

/// The bytes after a call that never returns may be padding or data, and must not be followed.
fn may_return(image: &mut Image, callee: Callee) -> bool {
    let Callee::Direct(address) = callee else { return !calls_no_return(image, callee) };
    if let Some(&known) = image.may_return.get(&address) {
        return known;
    }
    let verdict = !calls_no_return(image, callee) && reaches_return(image, address);
    image.may_return.insert(address, verdict);
    verdict
}

fn calls_no_return(image: &mut Image, callee: Callee) -> bool {
    imported_callee(image, callee).is_some_and(|name| never_returns(&name))
}

/// Whether some path through a callee returns. True wherever there is doubt.
fn reaches_return(image: &mut Image, start: u64) -> bool {
    let mut pending = vec![start];
    let mut seen = FxHashSet::default();
    while let Some(mut address) = pending.pop() {
        let end = image.region(address).map_or(u64::MAX, |region| region.range.end);
        while address < end && seen.insert(address) {
            let step = decode(image, address).filter(|_| seen.len() < MAX_CALLEE_INSTRUCTIONS);
            let Some((flow, length)) = step else { return true };
            match flow {
                Flow::Return | Flow::IndirectJump => return true,
                Flow::Jump(target) | Flow::Branch(target) => pending.push(target),
                Flow::Call(_) => {
                    pending.extend(
                        image.region(address).and_then(|region| region.landing_pad(address)),
                    );
                }
                _ => {}
            }
            match flow {
                Flow::Jump(_) | Flow::Trap => break,
                Flow::Call(callee) if calls_no_return(image, callee) => break,
                _ => address = address.saturating_add(length.into()),
            }
        }
    }
    false
}

fn never_returns(name: &str) -> bool {
    const NAMES: &str = "abort exit _exit _Exit quick_exit err errx verr verrx pthread_exit \
        longjmp _longjmp siglongjmp __longjmp_chk __assert_fail __stack_chk_fail __chk_fail \
        __cxa_throw __cxa_rethrow __cxa_bad_cast __cxa_bad_typeid __cxa_call_unexpected \
        __cxa_call_terminate __cxa_throw_bad_array_new_length _Unwind_Resume _ZSt9terminatev";
    let is_library_throw =
        name.starts_with("_ZSt") && (name.contains("__throw_") || name.contains("_assert_fail"));
    is_library_throw || NAMES.split(' ').any(|known| known == name)
}
