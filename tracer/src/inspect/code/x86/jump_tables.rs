//! Where an indirect jump leads, as far as the instructions before it show.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::{decode, flow_of, slot_of};
use crate::inspect::code::flow::{Destination, Flow, Graph};
use crate::inspect::code::{Image, Pointer};

const MAX_CASES: u64 = 4096;
/// The check of the index comes within this many instructions before the jump.
const MAX_DISTANCE: usize = 24;
const MAX_COPIES: usize = 4;

pub fn destination(image: &mut Image, graph: &Graph, jump: u64) -> Option<Destination> {
    let jump = decode(image, jump)?;
    let mut tracker = Tracker { image, graph, effects: InstructionInfoFactory::new() };
    let source = match jump.op0_kind() {
        OpKind::Register => tracker.setter(&jump, jump.op0_register())?,
        _ => jump,
    };
    let is_load = source == jump || source.mnemonic() == Mnemonic::Mov;
    match slot_of(&source) {
        Some(address) if is_load => Some(Destination::Pointer(Pointer { address, field: None })),
        _ if is_load => tracker.absolute_cases(&source).map(Destination::Cases),
        _ => tracker.relative_cases(&source).map(Destination::Cases),
    }
}

struct Tracker<'a, 'b> {
    image: &'a mut Image<'b>,
    graph: &'a Graph,
    effects: InstructionInfoFactory,
}

impl Tracker<'_, '_> {
    /// The nearest instruction before `at` that writes the register.
    fn setter(&mut self, at: &Instruction, register: Register) -> Option<Instruction> {
        let sets = |address| {
            let Some(earlier) = decode(self.image, address) else { return true };
            self.effects.info(&earlier).used_registers().iter().any(|used| {
                used.register().full_register() == register.full_register()
                    && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
            })
        };
        let address = self.graph.find_before(at.ip(), sets)?;
        decode(self.image, address)
    }

    fn address_in(&mut self, at: &Instruction, register: Register) -> Option<u64> {
        slot_of(&self.setter(at, register).filter(|setter| setter.mnemonic() == Mnemonic::Lea)?)
    }

    /// Position-independent code adds an entry to the address of the table itself.
    fn relative_cases(&mut self, add: &Instruction) -> Option<Vec<u64>> {
        let addends = match add.mnemonic() {
            Mnemonic::Add => [add.op0_register(), add.op1_register()],
            Mnemonic::Lea => [add.memory_base(), add.memory_index()],
            _ => return None,
        };
        let [first, second] = addends.map(|register| register.is_gpr64().then_some(register));
        let (table, entry) = [(first?, second?), (second?, first?)]
            .into_iter()
            .find_map(|(table, entry)| Some((self.address_in(add, table)?, entry)))?;
        let load = self.setter(add, entry)?;
        self.cases(&load, |image, index| {
            let entry = image.integer(table.checked_add(4 * index)?, 4)?;
            Some(table.wrapping_add_signed((entry as i32).into()))
        })
    }

    /// A program at a fixed address has the cases' own addresses in its tables.
    fn absolute_cases(&mut self, load: &Instruction) -> Option<Vec<u64>> {
        if load.memory_index_scale() != 8 || load.memory_base() != Register::None {
            return None;
        }
        let table = load.memory_displacement64();
        let end = self.image.region(load.ip())?.range.end;
        let cases =
            self.cases(load, |image, index| image.integer(table.checked_add(8 * index)?, 8))?;
        // An array of function pointers looks the same, but the program may change that.
        cases.iter().any(|case| (self.graph.start..end).contains(case)).then_some(cases)
    }

    /// The entries of the table that this loads from, by the comparison or the mask that bounds its index.
    fn cases(
        &mut self,
        load: &Instruction,
        entry: impl Fn(&mut Image, u64) -> Option<u64>,
    ) -> Option<Vec<u64>> {
        // The index may be copied a few times on its way.
        let mut at = *load;
        let mut copies = vec![load.memory_index()];
        let mut mask = None;
        while let Some(setter) = self.setter(&at, *copies.last()?) {
            let is_copy = matches!(setter.mnemonic(), Mnemonic::Mov | Mnemonic::Movzx);
            if !is_copy || setter.op1_kind() != OpKind::Register || copies.len() > MAX_COPIES {
                mask = limit(&setter).filter(|_| setter.mnemonic() == Mnemonic::And);
                break;
            }
            copies.push(setter.op1_register().full_register());
            at = setter;
        }
        let compared = self
            .compared(load)
            .filter(|(register, _)| mask.is_none() || copies.contains(&register.full_register()));
        if let Some((_, count)) = compared {
            let count = mask.map_or(count, |mask| count.min(mask + 1));
            return (0..count).map(|index| entry(self.image, index)).collect();
        }
        // A compiler that can rule out some of a mask's values leaves holes, or ends the table early.
        // What is there instead must not put a breakpoint into the middle of an instruction.
        let case = |index| {
            entry(self.image, index).filter(|&address| starts_instruction(self.image, address))
        };
        Some(Vec::from_iter((0..=mask?).filter_map(case))).filter(|cases| !cases.is_empty())
    }

    /// The register that the last branch tests, and how many values of it get through.
    fn compared(&mut self, at: &Instruction) -> Option<(Register, u64)> {
        let graph = self.graph;
        let chain =
            std::iter::successors(Some(at.ip()), |&address| graph.only_predecessor(address));
        let mut before = chain.take(MAX_DISTANCE).filter_map(|address| decode(self.image, address));
        let includes_limit =
            match before.find(|earlier| matches!(flow_of(earlier), Flow::Branch(_)))?.mnemonic() {
                Mnemonic::Ja | Mnemonic::Jbe => true,
                Mnemonic::Jae | Mnemonic::Jb => false,
                _ => return None,
            };
        // Without optimisation, clang compares by subtracting.
        let compare = before.find(|earlier| earlier.rflags_modified() != 0)?;
        if !matches!(compare.mnemonic(), Mnemonic::Cmp | Mnemonic::Sub) {
            return None;
        }
        Some((compare.op0_register(), limit(&compare)? + u64::from(includes_limit)))
    }
}

/// Decodes forward from the start that the unwind tables give for the code around the address.
fn starts_instruction(image: &mut Image, address: u64) -> bool {
    let start = image.region(address).map(|region| region.range.start);
    let next = |&at: &u64| {
        decode(image, at).map(|instruction| instruction.next_ip()).filter(|&next| next > at)
    };
    std::iter::successors(start, next).find(|&at| at >= address) == Some(address)
}

fn limit(check: &Instruction) -> Option<u64> {
    check.try_immediate(1).ok().filter(|&limit| limit < MAX_CASES)
}
