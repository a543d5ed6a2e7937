//! Stops a thread for the tracer that follows it with ptrace.
//!
//! Any signal would do that. But if the tracer dies just then, the job gets the signal for real,
//! so it must be one that this very thread will neither block nor notice.

use aya_ebpf::Global;
use aya_ebpf::helpers::bpf_send_signal_thread;
use aya_ebpf::helpers::generated::{bpf_get_current_task, bpf_probe_read_kernel};
use npu_trace_common::{SignalLayout, hold_signal};

#[unsafe(no_mangle)]
static SIGNAL_LAYOUT: Global<SignalLayout> =
    Global::new(SignalLayout { blocked: 0, handlers: 0, actions: 0 });

/// The size of the kernel's `k_sigaction`, which starts with the handler.
const ACTION_BYTES: u64 = 32;
/// Below this a handler is `SIG_DFL` or `SIG_IGN`.
const FIRST_HANDLER: u64 = 2;

#[inline(never)]
pub fn stop_for_tracer() {
    // SAFETY: the helper takes no pointers.
    unsafe { bpf_send_signal_thread(harmless_signal().unwrap_or(hold_signal::UNBLOCKABLE)) };
}

#[inline(always)]
fn harmless_signal() -> Option<u32> {
    let layout = Some(SIGNAL_LAYOUT.load()).filter(|layout| layout.blocked != 0)?;
    // SAFETY: the helper takes no arguments.
    let task = unsafe { bpf_get_current_task() };
    let blocked = read_kernel(task + u64::from(layout.blocked))?;
    let actions = read_kernel(task + u64::from(layout.handlers))? + u64::from(layout.actions);
    let suits = |signal: u32, needs_handler: bool| {
        let index = u64::from(signal - 1);
        blocked >> index & 1 == 0
            && read_kernel(actions + index * ACTION_BYTES)
                .is_some_and(|handler| (handler >= FIRST_HANDLER) == needs_handler)
    };
    for signal in hold_signal::IGNORED {
        if suits(signal, false) {
            return Some(signal);
        }
    }
    suits(hold_signal::OF_GLIBC, true).then_some(hold_signal::OF_GLIBC)
}

#[inline(always)]
fn read_kernel(address: u64) -> Option<u64> {
    let mut value = 0u64;
    // SAFETY: `value` has room for eight bytes, and the helper checks the source.
    let failed = unsafe { bpf_probe_read_kernel((&raw mut value).cast(), 8, address as _) };
    (failed == 0).then_some(value)
}
