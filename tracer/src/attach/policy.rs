//! Which functions are probed, and how their returns are caught.

use npu_trace_common::role;

use super::host;
use crate::catalog::{Kind, Selection};
use crate::discover::{Function, Task};

#[derive(Clone, Default)]
pub struct Policy {
    pub selection: Selection,
    /// Never replace a return address.
    pub safe_returns: bool,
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
