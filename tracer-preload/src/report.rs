//! The empty functions that the tracer probes. Their rows are in the catalog's hsa.apis.

use core::ffi::c_char;

use crate::packet::Packet;

macro_rules! empty {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        // The kernel emulates a `nop`, which makes a probe on it the cheapest there is.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        pub extern "C" fn $name($($argument: $type),*) {
            core::arch::naked_asm!("nop", "ret")
        }
    )*};
}

empty! {
    npu_trace_hsa_state(mode: u64, queues: u64);
    npu_trace_hsa_dispatch(token: u64, doorbell: u64, index: u64, queue: u64, device: i32, packet: &Packet);
    npu_trace_hsa_copy(token: u64, src_device: i32, dst_device: i32);
    npu_trace_hsa_done(token: u64, start_ns: u64, end_ns: u64);
    npu_trace_hsa_counter(token: u64, definition: *const c_char, values: *const u64, count: usize);
    npu_trace_hsa_thread_trace(token: u64, files: u64, bytes: u64, is_full: u64);
    npu_trace_hsa_notice(text: *const c_char);
}

/// The first byte of a `nop`.
const UNPROBED: u8 = if cfg!(target_arch = "aarch64") { 0x1f } else { 0x90 };

/// A probe is a breakpoint in our own code, and the kernel takes it out when the tracer dies.
pub fn is_traced() -> bool {
    // SAFETY: code can be read.
    let is_probed = |function: *const u8| unsafe { function.read_volatile() } != UNPROBED;
    is_probed(npu_trace_hsa_dispatch as _) && is_probed(npu_trace_hsa_done as _)
}
