//! Which functions are probed, and how their returns are caught.

use npu_trace_common::{Plan, role, stacks};
use wildmatch::WildMatch;

use super::host;
use crate::catalog::{Api, Kind, Selection};
use crate::discover::{Function, Task};

#[derive(Clone, Default)]
pub struct Policy {
    pub selection: Selection,
    /// Never replace a return address.
    pub safe_returns: bool,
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
    pub fn needs_safe_returns(&self, thread: Task) -> bool {
        self.safe_returns || (host::uretprobes_trip_seccomp() && thread.is_seccomp_filtered())
    }
}

/// The role of a function's entry site, or `None` if another function stands for it.
pub fn entry_role(function: &Function, safe_returns: bool) -> Option<u8> {
    if function.api.kind == Kind::Report {
        return Some(role::ENTRY_ONLY);
    }
    if !safe_returns && !function.api.unwinds {
        return (!function.is_implementation).then_some(role::ENTRY_WITH_TRAMPOLINE);
    }
    Some(if function.sites.returns.is_empty() { role::ENTRY_ONLY } else { role::ENTRY_WITH_RET })
}
