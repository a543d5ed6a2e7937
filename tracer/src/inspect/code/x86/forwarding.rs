//! Functions that pass their call on, and the dispatch tables that they go through.

use iced_x86::{Instruction, Mnemonic};
use npu_trace_common::MAX_WORDS;

use super::machine::{ARGUMENTS, Effect, Globals, Machine, Memory, Origin, RAX, RSP, Value};
use super::{decode, flow_of};
use crate::base::arch::Arch;
use crate::inspect::code::flow::{Flow, Graph, imported_callee};
use crate::inspect::code::{Image, Pointer};

/// A longer function does work of its own.
const MAX_FORWARDER_INSTRUCTIONS: usize = 128;
const MAX_SEARCHED_INSTRUCTIONS: usize = 512;
/// HIP fills its table of some 500 functions in under 2,000.
const MAX_INITIALIZER_INSTRUCTIONS: usize = 20_000;

/// One path through a function and its callees.
#[derive(Clone)]
struct Path {
    machine: Machine,
    address: u64,
    /// The calls that it is inside.
    depth: u32,
}

enum Outcome {
    WentOn,
    /// It goes on after a branch that may also have led here.
    Forked(u64),
    /// It has come to this jump out of the function.
    Left(Instruction),
    Ended,
}

impl Path {
    /// `is_ours` says whether a jump stays within the function.
    fn step(&mut self, image: &mut Image, is_ours: impl Fn(u64) -> bool) -> Outcome {
        let Some(instruction) = decode(image, self.address) else { return Outcome::Ended };
        let machine = &mut self.machine;
        let next = instruction.next_ip();
        self.address = next;
        match flow_of(&instruction) {
            Flow::Next | Flow::Nop => machine.run(&instruction, image),
            Flow::Jump(target) if self.depth > 0 || is_ours(target) => self.address = target,
            Flow::Jump(_) | Flow::IndirectJump if self.depth == 0 => {
                return Outcome::Left(instruction);
            }
            Flow::Branch(target) => match (instruction.mnemonic(), machine.zero_flag) {
                (Mnemonic::Je, Some(true)) | (Mnemonic::Jne, Some(false)) => self.address = target,
                (Mnemonic::Je | Mnemonic::Jne, Some(_)) => {}
                _ => return Outcome::Forked(target),
            },
            Flow::Call(callee) => {
                let import = imported_callee(image, callee);
                let target = match instruction.near_branch_target() {
                    0 => machine.read(&instruction, 0, image).and_then(Value::as_constant),
                    direct => Some(direct),
                };
                match target.filter(|&target| target != 0 && import.is_none()) {
                    Some(target) => {
                        machine.push(Some(Value::constant(next)));
                        self.address = target;
                        self.depth += 1;
                    }
                    None => self.skip_call(import.as_deref()),
                }
            }
            Flow::Return | Flow::IndirectJump if self.depth > 0 => {
                let back = machine.pop(image).and_then(Value::as_constant);
                let Some(back) = back else { return Outcome::Ended };
                if flow_of(&instruction) == Flow::IndirectJump {
                    self.skip_call(None);
                }
                self.address = back;
                self.depth -= 1;
            }
            _ => return Outcome::Ended,
        }
        Outcome::WentOn
    }

    fn skip_call(&mut self, import: Option<&str>) {
        self.machine.skip_call();
        self.machine.effect = Effect::Anything;
        // The first thread to reach a function's static variable gets to fill it.
        if import == Some("__cxa_guard_acquire") {
            self.machine.registers[usize::from(RAX)] = Some(Value::constant(1));
        }
    }

    /// How many words of arguments are as they came, if nothing else has happened.
    fn forwarded_words(&self) -> Option<usize> {
        let machine = &self.machine;
        let is_changed = |&(&(_, at), &(value, _)): &(&(Origin, i64), &(Option<Value>, u8))| {
            let own = i32::try_from(at).map(|offset| Origin::Stack { register: RSP, offset });
            at >= 0 && !value.zip(own.ok()).is_some_and(|(value, own)| value.is_unchanged(own))
        };
        // The arguments on the stack start above the return address.
        let on_stack = machine
            .memory
            .iter()
            .find(is_changed)
            .map(|(&(_, at), _)| ARGUMENTS.len() + at as usize / 8 - 1);
        let is_intact = |&number: &u8| {
            machine
                .register(number)
                .is_some_and(|value| value.is_unchanged(Origin::Register(number)))
        };
        let intact = ARGUMENTS.iter().position(|register| !is_intact(register));
        (machine.effect == Effect::None).then_some(intact.or(on_stack).unwrap_or(MAX_WORDS))
    }
}

/// Finds the pointers that a short function's unknown jumps go through, which may take running a
/// getter for the table. Gives the words that it forwards, if some path does nothing else.
pub fn follow_pointers(image: &mut Image, graph: &mut Graph) -> Option<usize> {
    let leaves_by_jump = !graph.jumps.is_empty() || !graph.unknown_jumps.is_empty();
    if !leaves_by_jump || graph.len() > MAX_FORWARDER_INSTRUCTIONS {
        return None;
    }
    let first = Path { machine: Machine::new(Globals::Symbols), address: graph.start, depth: 0 };
    let mut paths = vec![first];
    let mut forwarded = None;
    for _ in 0..MAX_SEARCHED_INSTRUCTIONS {
        let Some(path) = paths.last_mut() else { break };
        match path.step(image, |target| graph.flow(target).is_some()) {
            Outcome::WentOn => {}
            Outcome::Forked(address) => {
                let other = Path { address, ..path.clone() };
                paths.insert(paths.len() - 1, other);
            }
            Outcome::Left(jump)
                if path.machine.register(RSP) == Some(Value::of(Origin::Register(RSP))) =>
            {
                if let Some(index) =
                    graph.unknown_jumps.iter().position(|&unknown| unknown == jump.ip())
                    && let Some(Value { origin: Origin::Global(pointer), add: 0, bytes: 8 }) =
                        path.machine.read(&jump, 0, image)
                {
                    graph.unknown_jumps.remove(index);
                    graph.jump_through(image, jump.ip(), pointer);
                }
                forwarded = forwarded.or(path.forwarded_words());
                if forwarded.is_some() && graph.unknown_jumps.is_empty() {
                    break;
                }
                paths.pop();
            }
            Outcome::Left(_) | Outcome::Ended => _ = paths.pop(),
        }
    }
    forwarded
}

/// What a file's own code puts into its variables before its first call goes through.
///
/// A job may be probed before that code has run, so it is run here, on nothing but the file.
#[derive(Default)]
pub struct InitialMemory(Memory);

impl InitialMemory {
    /// Runs the constructors, and then each of `forwarders` up to its jump.
    pub fn compute(image: &mut Image, forwarders: &[u64]) -> Self {
        let mut memory = Memory::new();
        if image.arch != Arch::X86_64 {
            return Self(memory);
        }
        for address in [image.constructors(), forwarders.to_vec()].concat() {
            let mut path = Path { machine: Machine::new(Globals::Initial), address, depth: 0 };
            path.machine.memory = memory;
            // A branch that cannot be decided is not taken: compilers put the usual case next.
            let mut outcomes =
                (0..MAX_INITIALIZER_INSTRUCTIONS).map(|_| path.step(image, |_| true));
            outcomes.find(|outcome| matches!(outcome, Outcome::Left(_) | Outcome::Ended));
            memory = path.machine.memory;
            // Only the file's variables outlive the function. They sort before all stack memory.
            memory.split_off(&(Origin::Register(0), i64::MIN));
        }
        Self(memory)
    }

    /// The function that a pointer will lead to.
    pub fn function(&self, image: &mut Image, pointer: Pointer) -> Option<u64> {
        let mut read = |address: u64| match self.0.get(&(Origin::Zero, address as i64)) {
            Some(&(value, bytes)) => value.filter(|_| bytes == 8)?.as_constant(),
            None => image.loaded_integer(address, 8),
        };
        let location = pointer.location(0, &mut read)?;
        read(location).filter(|&function| function != 0 && image.starts_function(function))
    }
}
