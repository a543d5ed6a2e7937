//! Exit sites: for each path to a `ret`, the last instruction on it that the kernel emulates.
//!
//! A probe on the `ret` itself is single-stepped, which costs up to ten traced calls. But between the
//! last branch and the `ret` there is mostly just an epilogue, whose outcome can be worked out here
//! once: a recipe for the result and the stack pointer. Where it cannot, a later instruction of that
//! path is stepped, so the other paths stay cheap.

use iced_x86::{ConditionCode, Instruction, Mnemonic, Register};
use npu_trace_common::exits::{Exit, Operand};
use npu_trace_common::role;

use super::machine::{ARGUMENTS, Effect, Globals, Machine, Origin, RAX, RSP};
use super::{decode, entry, flow_of, is_emulated, spot};
use crate::inspect::code::flow::{Callee, Flow, Graph};
use crate::inspect::code::{ExitSite, ExitStyle, Image, Needs, Spot};

const MAX_EPILOGUE: usize = 48;
/// A branch traps whichever way it goes. More of them than this may well cost more than one step.
const MAX_BRANCHES: usize = 16;
/// A callee's exits trap for each of its callers, so it must be nearly ours alone.
const MAX_CALLERS: usize = 4;
/// Callers are looked for in this many stretches of this size on each side of their callee.
const STRETCH_BYTES: u64 = 1 << 20;
const STRETCHES: u64 = 2;

pub fn exits(image: &mut Image, graph: &Graph, entry: Spot, needs: Needs) -> Vec<ExitSite> {
    let mut sites = Finder { image, graph, entry, needs, caller: None }.all();
    sites.sort_by_key(|site| (site.spot, Exit { when: 0, ..site.exit }));
    // Both edges of a branch often have one recipe.
    sites.dedup_by(|next, kept| {
        let is_same =
            next.spot == kept.spot && Exit { when: kept.exit.when, ..next.exit } == kept.exit;
        kept.exit.when |= if is_same { next.exit.when } else { 0 };
        is_same
    });
    sites
}

/// A function whose last act is to call the one that is being looked at, and to return its result.
#[derive(Clone, Copy)]
struct Caller {
    return_address: u64,
    /// Its stack pointer at its `ret`, from the registers after the call.
    sp: Operand,
}

struct Finder<'a, 'b> {
    image: &'a mut Image<'b>,
    graph: &'a Graph,
    entry: Spot,
    needs: Needs,
    caller: Option<Caller>,
}

impl Finder<'_, '_> {
    fn all(&mut self) -> Vec<ExitSite> {
        let mut sites = Vec::new();
        for &address in &self.graph.returns {
            let Some(ret) = decode(self.image, address) else { continue };
            let Some(on_return) = self.site(&ret, &[]) else { continue };
            // What an unknown jump leads to could go past an earlier site.
            let may_go_back =
                self.needs.style != ExitStyle::OnReturns && self.graph.unknown_jumps.is_empty();
            let found =
                if may_go_back { self.cover(on_return, &mut Vec::new()) } else { vec![on_return] };
            let branches = found.iter().filter(|site| site.exit.when != Exit::ALWAYS).count();
            sites.extend(if branches > MAX_BRANCHES { vec![on_return] } else { found });
        }
        sites
    }

    /// Sites for all paths through `here`. `epilogue` runs from there to the `ret`, last first.
    fn cover(&mut self, here: ExitSite, epilogue: &mut Vec<Instruction>) -> Vec<ExitSite> {
        let address = here.spot.address;
        let is_free = !here.spot.is_stepped || address == self.entry.address;
        if is_free || address == self.graph.start || epilogue.len() >= MAX_EPILOGUE {
            return vec![here];
        }
        let mut sites = Vec::new();
        for before in self.graph.predecessors(address) {
            match self.cover_edge(before, here, epilogue) {
                Some(found) => sites.extend(found),
                None => return vec![here],
            }
        }
        // Going back was of use only if it spares some path its step.
        let is_costly = |site: &ExitSite| site.spot.is_stepped && site.spot != self.entry;
        let is_no_gain = sites.iter().all(is_costly) && !self.is_refused(&here);
        if is_no_gain || sites.is_empty() { vec![here] } else { sites }
    }

    /// The kernel takes no probe on the prefixes that long padding has. And some kernels emulate
    /// a `call` without its shadow stack, which would kill the job.
    fn is_refused(&mut self, site: &ExitSite) -> bool {
        decode(self.image, site.spot.address).is_none_or(|instruction| {
            matches!(flow_of(&instruction), Flow::Call(_))
                || !matches!(
                    instruction.segment_prefix(),
                    Register::None | Register::FS | Register::GS
                )
        })
    }

    /// Sites for the paths that come to `here` from `before`. `None` if those need `here` itself.
    fn cover_edge(
        &mut self,
        before: u64,
        here: ExitSite,
        epilogue: &mut Vec<Instruction>,
    ) -> Option<Vec<ExitSite>> {
        let instruction = decode(self.image, before)?;
        let address = here.spot.address;
        if before == self.entry.address && self.needs.style != ExitStyle::Cheapest {
            return None;
        }
        match flow_of(&instruction) {
            Flow::Branch(target) => {
                let taken = self.when_taken(&instruction)?;
                let when = match (target == address, instruction.next_ip() == address) {
                    (true, true) => Exit::ALWAYS,
                    (true, false) => taken,
                    (false, _) => !taken,
                };
                let site = self.site(&instruction, epilogue)?;
                Some(vec![ExitSite { exit: Exit { when, ..site.exit }, ..site }])
            }
            Flow::Jump(_) if is_emulated(&instruction) => {
                Some(vec![self.site(&instruction, epilogue)?])
            }
            Flow::Next | Flow::Nop => self.cover_from(instruction, epilogue),
            Flow::Call(Callee::Direct(callee)) if instruction.next_ip() == address => {
                let inlined =
                    self.straight_body(callee).and_then(|_| self.cover_from(instruction, epilogue));
                inlined
                    .or_else(|| Some(vec![self.before_error_report(&instruction, epilogue)?]))
                    .or_else(|| self.descend(callee, here))
            }
            _ => None,
        }
    }

    fn cover_from(
        &mut self,
        earlier: Instruction,
        epilogue: &mut Vec<Instruction>,
    ) -> Option<Vec<ExitSite>> {
        epilogue.push(earlier);
        let sites = self.site(&earlier, epilogue).map(|site| self.cover(site, epilogue));
        epilogue.pop();
        sites.filter(|sites| !sites.iter().any(|site| self.is_refused(site)))
    }

    /// The flags for which a branch jumps. `None` if it makes no good site: in a loop, it would
    /// trap on every turn.
    fn when_taken(&mut self, branch: &Instruction) -> Option<u32> {
        let is_usable = is_emulated(branch) && !self.graph.is_in_loop(self.image, branch.ip());
        let states = (0..32).filter(|&state| holds(branch.condition_code(), state));
        is_usable.then(|| states.map(|state| 1 << state).sum())
    }

    /// A site on this instruction, from which exactly the epilogue runs.
    fn site(&mut self, at: &Instruction, epilogue: &[Instruction]) -> Option<ExitSite> {
        let mut machine = Machine::new(Globals::Hidden);
        self.image.spend(epilogue.len() as u64)?;
        self.run(&mut machine, epilogue);
        self.site_after(at, &machine)
    }

    fn run(&mut self, machine: &mut Machine, epilogue: &[Instruction]) {
        for instruction in epilogue.iter().rev() {
            match flow_of(instruction) {
                Flow::Call(Callee::Direct(callee)) => {
                    machine.move_sp(-8);
                    self.straight_body(callee)
                        .iter()
                        .flatten()
                        .for_each(|inner| machine.run(inner, self.image));
                    machine.move_sp(8);
                }
                _ => machine.run(instruction, self.image),
            }
        }
    }

    /// A callee with no branch and no call, such as a setter, is as good as part of the epilogue.
    fn straight_body(&mut self, callee: u64) -> Option<Vec<Instruction>> {
        let mut body = Vec::new();
        let mut address = callee;
        while body.len() < MAX_EPILOGUE && !self.image.functions.contains_key(&callee) {
            let instruction = decode(self.image, address)?;
            match flow_of(&instruction) {
                Flow::Return => return Some(body),
                Flow::Next | Flow::Nop => address = body.push_mut(instruction).next_ip(),
                _ => break,
            }
        }
        None
    }

    /// A site on this instruction, given what the rest of the function does after it.
    fn site_after(&self, at: &Instruction, machine: &Machine) -> Option<ExitSite> {
        let sp = machine
            .register(RSP)
            .filter(|sp| sp.bytes == 8 && machine.effect < Effect::Anything)?;
        let stays_in_frame =
            machine.memory.iter().all(|(&(base, offset), &(_, bytes))| match base {
                _ if base == sp.origin => offset.saturating_add(bytes.into()) <= sp.add,
                _ => matches!(base, Origin::Zero | Origin::Register(RSP)),
            });
        // An output that is still to be written would be read too early.
        let may_write_output = !stays_in_frame || machine.effect == Effect::StoreThroughPointer;
        let result = machine
            .register(RAX)
            .filter(|_| !(may_write_output && self.needs.outputs))?
            .operand()?;
        let not_for = if may_write_output { role::HAS_OUTPUTS } else { 0 };
        let mut exit = Exit { sp: sp.operand()?, result, not_for, ..Exit::AT_RETURN };
        if let Some(caller) = self.caller {
            let popped = if caller.sp.register == RSP { 8 } else { 0 };
            let base = machine.register(caller.sp.register)?;
            exit.caller_sp = base.plus(caller.sp.add.checked_add(popped)?, 8)?.operand()?;
            exit.caller = Some(caller.return_address.wrapping_sub(at.ip()) as i64)
                .filter(|&distance| distance != 0)?;
        }
        Some(ExitSite { spot: spot(at), exit, is_on_return: flow_of(at) == Flow::Return })
    }

    /// libcuda ends every API with `result = table[n](…); if (result) report("name", result);`.
    /// Its polls fail all the time, so that branch stands for the return, and the report is not
    /// timed. No other last call is left out, since it might be the very wait that matters.
    fn before_error_report(
        &mut self,
        report: &Instruction,
        epilogue: &[Instruction],
    ) -> Option<ExitSite> {
        let graph = self.graph;
        let chain = std::iter::successors(graph.only_predecessor(report.ip()), |&address| {
            graph.only_predecessor(address)
        });
        let before: Vec<_> =
            chain.take(12).filter_map(|address| decode(self.image, address)).collect();
        let (arguments, earlier) =
            before.split_at(before.iter().position(|earlier| flow_of(earlier) != Flow::Next)?);
        let [branch, test, work @ ..] = earlier else { return None };
        let tests_result = test.mnemonic() == Mnemonic::Test
            && [test.op0_register(), test.op1_register()] == [Register::EAX; 2];
        let is_on_failure = branch.mnemonic() == Mnemonic::Jne
            && branch.near_branch_target() == arguments.last()?.ip();
        let work = work.iter().map(flow_of).find(|flow| *flow != Flow::Next)?;
        if !(tests_result && is_on_failure && matches!(work, Flow::Call(Callee::Through(_)))) {
            return None;
        }

        let mut machine = Machine::new(Globals::Hidden);
        arguments.iter().rev().for_each(|instruction| machine.run(instruction, self.image));
        let [name, result] = [0, 1].map(|index| machine.register(ARGUMENTS[index]));
        name?
            .as_constant()
            .filter(|_| result.is_some_and(|value| value.is_unchanged(Origin::Register(RAX))))?;
        machine.skip_call();
        self.run(&mut machine, epilogue);
        machine.register(RAX).filter(|value| value.is_unchanged(Origin::Register(RAX)))?;
        let site = self.site_after(branch, &machine)?;
        let when = self.when_taken(branch)?;
        // The same recipe as for a success makes the two edges one exit.
        Some(ExitSite { exit: Exit { when, result: Exit::AT_RETURN.result, ..site.exit }, ..site })
    }

    /// For `return implementation(…)`, the callee's exits are ours where it was called from here.
    fn descend(&mut self, callee: u64, after_call: ExitSite) -> Option<Vec<ExitSite>> {
        let Exit { sp, result, not_for, .. } = after_call.exit;
        let passes_result_on =
            Operand { bytes: 8, ..result } == Exit::AT_RETURN.result && result.bytes >= 4;
        if self.caller.is_some() || !passes_result_on || sp.is_in_memory != 0 || not_for != 0 {
            return None;
        }
        if callee == self.graph.start || count_callers(self.image, callee) > MAX_CALLERS {
            return None;
        }
        let mut calls = self
            .graph
            .instructions()
            .filter(|&(_, flow)| flow == Flow::Call(Callee::Direct(callee)));
        if calls.any(|(call, _)| self.graph.is_in_loop(self.image, call)) {
            return None;
        }

        let graph = Graph::walk(self.image, callee);
        if graph.has_lost_path() || !graph.jumps.is_empty() {
            return None;
        }
        let entry = entry(self.image, &graph);
        let caller = Caller { return_address: after_call.spot.address, sp };
        let mut finder =
            Finder { image: self.image, graph: &graph, entry, caller: Some(caller), ..*self };
        // At its `ret` a callee has put back every register that the caller's recipe can name.
        Some(finder.all())
    }
}

/// `state` is a [`npu_trace_common::exits::flag_state`].
fn holds(condition: ConditionCode, state: u32) -> bool {
    use ConditionCode::*;
    let [carry, parity, zero, sign, overflow] = [0, 1, 2, 3, 4].map(|bit| state >> bit & 1 == 1);
    let positive = match condition {
        o | no => overflow,
        b | ae => carry,
        e | ne => zero,
        be | a => carry || zero,
        s | ns => sign,
        p | np => parity,
        l | ge => sign != overflow,
        le | g => zero || sign != overflow,
        None => true,
    };
    positive != matches!(condition, no | ae | ne | a | ns | np | ge | g)
}

/// Decoding all of the code would be slow. So any five bytes that look like a `call` or a `jmp` to
/// the callee count as one, which seldom adds a false caller.
fn count_callers(image: &mut Image, callee: u64) -> usize {
    let own = callee / STRETCH_BYTES;
    let count_in = |stretch: u64| {
        if !image.call_targets.contains_key(&stretch) {
            let start = stretch.saturating_mul(STRETCH_BYTES);
            let (start, code) =
                image.code_between(start, start.saturating_add(STRETCH_BYTES)).unwrap_or_default();
            let calls = code
                .array_windows::<5>()
                .zip(5u64..)
                .filter(|([first, ..], _)| first & 0xfe == 0xe8);
            let mut targets = Vec::from_iter(calls.map(|(&[_, distance @ ..], next)| {
                start.wrapping_add(next).wrapping_add_signed(i32::from_le_bytes(distance).into())
            }));
            targets.sort_unstable();
            image.call_targets.insert(stretch, targets);
        }
        let targets = &image.call_targets[&stretch];
        targets.partition_point(|&target| target <= callee)
            - targets.partition_point(|&target| target < callee)
    };
    (own.saturating_sub(STRETCHES)..=own + STRETCHES).map(count_in).sum()
}
