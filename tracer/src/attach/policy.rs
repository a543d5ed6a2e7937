//! Which functions are probed, and how their returns are caught.

use npu_trace_common::{Plan, role, stacks};
use wildmatch::WildMatch;

use crate::catalog::{Api, Kind, Selection};
use crate::discover::code::ExitStyle;
use crate::discover::{AddressSpace, MappedFile, ProbeChoice, Probes};
use crate::vendor::OPERATOR_EXECUTOR;

#[derive(Clone, Default)]
pub struct Policy {
    pub selection: Selection,
    pub exits: ExitStyle,
    pub stacks: StackPolicy,
}

#[derive(Clone, Default)]
pub struct StackPolicy {
    pub python: bool,
    /// For allocations, and for the calls that match.
    pub native: Option<Vec<WildMatch>>,
    /// Only calls this slow are passed on, each with its stacks.
    pub slower_than_ns: Option<u64>,
}

impl StackPolicy {
    pub fn plan_for(&self, api: &Api) -> Plan {
        let is_named = self.native.iter().flatten().any(|glob| glob.matches(&api.name));
        let is_allocation = api.kind == Kind::Allocate;
        let python = self.python && (is_named || is_allocation || api.waits());
        let native = is_named || (is_allocation && self.native.is_some());
        let wanted = u8::from(python) * stacks::PYTHON + u8::from(native) * stacks::NATIVE;
        Plan { stacks: if self.slower_than_ns.is_some() { 0 } else { wanted.into() }, ..api.plan }
    }
}

impl Policy {
    /// The probes of the wanted APIs, less those that would only repeat what another says.
    pub fn probes<'a>(&self, space: &'a AddressSpace) -> Probes<'a> {
        let wants = |api: &Api| self.selection.wants(api);
        let mut probes = Probes::of(space, &ProbeChoice { wants: &wants, style: self.exits });
        let apis = || space.functions().map(|(_, function)| &*function.api);
        let operators = || apis().filter(|api| api.kind == Kind::Operator);
        let (has_operators, has_all_operators) = (operators().any(wants), operators().all(wants));
        let has_helper = apis().any(|api| api.kind == Kind::Report && wants(api));
        let has_doorbell = apis().any(|api| api.kind == Kind::Doorbell);
        // The launch around a doorbell has the times. The helper's reports need the doorbell's end.
        let are_doorbells_in_launches = !has_helper && apis().any(|api| api.rings && wants(api));
        probes.all.retain_mut(|probe| {
            let api = &probe.function.api;
            let only_counted = role::ENTRY | probe.role & role::LOOPS_BACK;
            match api.kind {
                Kind::Operator => probe.role |= role::OPERATOR,
                Kind::Report => {
                    (probe.role, probe.exits) = (only_counted, Vec::new());
                    return has_doorbell;
                }
                _ if self.selection.names(api) => {}
                Kind::Doorbell if are_doorbells_in_launches => {
                    (probe.role, probe.exits) = (only_counted, Vec::new());
                }
                Kind::Launch if has_operators => {
                    probe.role |= role::NOT_IN_OPERATOR;
                    return !(has_all_operators && is_only_for_operators(space, api));
                }
                _ => {}
            }
            true
        });
        probes
    }
}

/// A breakpoint traps for every caller. So the launch that operators make goes without one, as
/// long as no other code in the process could be calling it.
fn is_only_for_operators(space: &AddressSpace, launch: &Api) -> bool {
    let is_executor = |file: &&MappedFile| file.name().starts_with(OPERATOR_EXECUTOR);
    let is_callee_or_operators = |file: &MappedFile| {
        let mut apis = file.contents.functions.iter().map(|function| &function.api);
        apis.any(|api| api.name == launch.name || api.kind == Kind::Operator)
    };
    let mut others = space.files.values().filter(|it| !is_executor(it) && !is_callee_or_operators(it));
    space.files.values().filter(is_executor).any(|file| file.mentions(&launch.name))
        && !others.any(|file| file.mentions(&launch.name))
}
