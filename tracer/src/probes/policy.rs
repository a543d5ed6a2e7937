//! Which functions are probed, and how their returns are caught.

use npu_trace_common::{Plan, role, stacks};
use wildmatch::WildMatch;

use crate::accelerators::CATALOG;
use crate::accelerators::ascend::OPERATOR_EXECUTOR;
use crate::catalog::{Api, Kind, Selection};
use crate::inspect::code::ExitStyle;
use crate::inspect::{AddressSpace, MappedFile, Probes};

#[derive(Clone)]
pub struct Policy {
    pub selection: Selection,
    pub exits: ExitStyle,
    pub stacks: StackPolicy,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            selection: Selection::none(&CATALOG),
            exits: ExitStyle::default(),
            stacks: StackPolicy::default(),
        }
    }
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
    /// The probes of the APIs that `wants` accepts. Some need no exits, and some no probe at all.
    pub fn probes<'a>(&self, space: &'a AddressSpace, wants: &dyn Fn(&Api) -> bool) -> Probes<'a> {
        let mut probes = Probes::of(space, self.exits, wants);
        let of_kind = |kind| {
            space
                .functions()
                .map(|(_, function)| &*function.api)
                .filter(move |api| api.kind == kind)
        };
        let has_operators = of_kind(Kind::Operator).any(wants);
        let has_all_operators = of_kind(Kind::Operator).all(wants);
        for probe in &mut probes.all {
            let api = &probe.function.api;
            match api.kind {
                Kind::Operator => probe.role |= role::OPERATOR,
                // The helper is preloaded into processes that never load its runtime.
                Kind::Report if of_kind(Kind::Doorbell).next().is_none() => probe.entry = None,
                Kind::Report => probe.count_only(),
                _ if self.selection.names(api) => {}
                // It returns at once and cannot fail, and the kernel would step its return.
                Kind::Doorbell => probe.count_only(),
                Kind::Launch if has_operators => {
                    probe.role |= role::NOT_IN_OPERATOR;
                    probe.entry.take_if(|_| has_all_operators && is_only_for_operators(space, api));
                }
                _ => {}
            }
        }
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
    let mut others =
        space.files.values().filter(|file| !is_executor(file) && !is_callee_or_operators(file));
    space.files.values().filter(is_executor).any(|file| file.mentions(&launch.name))
        && !others.any(|file| file.mentions(&launch.name))
}
