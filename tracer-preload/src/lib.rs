//! An HSA tool that gives dispatches and copies signals of its own, to learn their device times.
//!
//! It has no threads, and only [`measure`] uses the heap or files. It tells the tracer by calling
//! the empty functions in [`report`], and changes no packet while nobody probes those.
#![no_std]

mod copies;
mod guard;
mod measure;
mod packet;
mod queues;
mod report;
mod runtime;
mod state;
mod sys;

use core::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

use runtime::{Runtime, Tables};
use state::STATE;

/// From ROCm 5.3 on, this makes a preloaded library a tool even if `HSA_TOOLS_LIB` is overwritten.
#[unsafe(no_mangle)]
pub static HSA_AMD_TOOL_PRIORITY: u32 = 50;

const OFF: u64 = 0;
const ACTIVE: u64 = 1;
const UNKNOWN_RUNTIME: u64 = 2;

static MODE: AtomicU64 = AtomicU64::new(OFF);
static WRAPPED_QUEUES: AtomicU64 = AtomicU64::new(0);
/// The process that loaded us. A forked child has the state, but not the threads that may have
/// held its locks.
static OWNER: AtomicI32 = AtomicI32::new(0);

/// # Safety
/// `root` is the runtime's table of tables, and no other thread is using the runtime.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn OnLoad(root: *mut u8, _: u64, _: u64, _: *const *const u8) -> bool {
    // A library that is both preloaded and named in the variable may be loaded twice.
    if MODE.load(Relaxed) != OFF {
        return true;
    }
    if OWNER.swap(sys::getpid(), Relaxed) == 0 {
        sys::atexit(on_exit);
    }
    // SAFETY: passed on to the caller.
    let loaded = unsafe {
        Tables::check(root).and_then(|it| Runtime::install(&it).map(|()| measure::install(&it)))
    };
    if let Err(reason) = loaded {
        sys::say(reason);
    }
    MODE.store(if loaded.is_ok() { ACTIVE } else { UNKNOWN_RUNTIME }, Relaxed);
    report_state();
    true
}

#[unsafe(no_mangle)]
pub extern "C" fn OnUnload() {
    hand_over();
    if let Some(runtime) = Runtime::get() {
        measure::reset(runtime);
        STATE.with(|state| state.reset(runtime));
    }
    MODE.store(OFF, Relaxed);
}

fn is_owner() -> bool {
    OWNER.load(Relaxed) == sys::getpid()
}

extern "C" fn on_exit() {
    if is_owner() {
        hand_over();
    }
}

/// Reports what has finished without waiting for its completion handler, which runs late.
fn hand_over() {
    if let Some(runtime) = Runtime::get() {
        measure::hand_over(runtime);
        STATE.with(|state| state.report_finished(runtime));
    }
    report_state();
}

fn report_state() {
    let mode = MODE.load(Relaxed);
    if mode != OFF {
        report::npu_trace_hsa_state(mode, WRAPPED_QUEUES.load(Relaxed));
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::abort()
}
