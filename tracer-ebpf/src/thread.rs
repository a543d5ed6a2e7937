//! Who is calling, and the state that this thread keeps between traps.

use aya_ebpf::bindings::bpf_pidns_info;
use aya_ebpf::helpers::{bpf_get_current_pid_tgid, bpf_get_ns_current_pid_tgid};
use npu_trace_common::slot_table::thread_key;
use npu_trace_common::{
    Header, InProcess, MAX_NAMESPACES, MAX_WORDS, RESIDENT_THREADS, counter, process_key,
};

use crate::call_stack::CallStack;
use crate::exit::Returning;
use crate::maps::ThreadOwners;
use crate::sites::{KNOWN_SITES, KnownSite};
use crate::{maps, slot_table, totals};

/// An event being put together. Per-CPU space would not do, since uprobes can be preempted.
#[repr(C)]
pub struct Event<const WORDS: usize = MAX_WORDS> {
    pub header: Header,
    /// The caller's address in an entry, and the time of the entry in an exit.
    pub first: u64,
    pub words: [u64; WORDS],
}

/// Its parts are borrowed apart, so that an event can be filled while a frame is in hand.
#[repr(C)]
pub struct ThreadState {
    pub thread: Thread,
    pub calls: CallStack,
    pub sites: [KnownSite; KNOWN_SITES],
}

/// Who the thread is, and what it is working on in this trap.
#[repr(C)]
pub struct Thread {
    /// Comes first, because the tracer reads it when it sweeps the table.
    pub resident: u64,
    pub me: InProcess,
    table_index: u32,
    pub exits: u32,
    pub event: Event,
    pub returning: Returning,
}

impl Thread {
    #[inline(always)]
    pub fn word(&self, index: usize) -> u64 {
        self.event.words.get(maps::opaque(index)).copied().unwrap_or(0)
    }
}

/// All zeroes for a thread outside the namespaces that the tracer knows.
#[inline(always)]
pub fn identify() -> InProcess {
    if maps::IN_NAMESPACE.load() == 0 {
        let ids = bpf_get_current_pid_tgid();
        return InProcess { process: ids >> 32, value: ids & 0xffff_ffff };
    }
    let mut me = InProcess::default();
    identify_in_namespace(&mut me);
    me
}

#[inline(never)]
fn identify_in_namespace(me: &mut InProcess) {
    for index in 0..MAX_NAMESPACES {
        let Some(namespace) = maps::namespace(index) else { return };
        if namespace.inode == 0 {
            return;
        }
        let mut ids = bpf_pidns_info { pid: 0, tgid: 0 };
        // SAFETY: `ids` has the size that is passed.
        if unsafe { bpf_get_ns_current_pid_tgid(namespace.device, namespace.inode, &mut ids, 8) }
            == 0
        {
            *me = InProcess { process: process_key(index, ids.tgid), value: ids.pid.into() };
            return;
        }
    }
}

/// # Safety
/// `me` must be the calling thread, and this run of the program must not have its state yet.
#[inline(always)]
pub unsafe fn find<'run>(me: InProcess) -> Option<&'run mut ThreadState> {
    let state = maps::THREADS.get_ptr_mut(slot_table::find::<ThreadOwners>(thread_key(me)))?;
    // SAFETY: the entry is claimed under this thread's key, so no other thread's program uses it,
    // and one thread's probes never nest. The tracer frees it only once the thread is gone.
    Some(unsafe { &mut *state })
}

/// `None` if the table is full.
#[inline(always)]
pub fn create<'run>(me: InProcess) -> Option<&'run mut ThreadState> {
    let table_index = slot_table::claim::<ThreadOwners>(thread_key(me));
    // SAFETY: the entry was free, and only one claim of it wins.
    let state = unsafe { &mut *maps::THREADS.get_ptr_mut(table_index)? };
    state.calls.depth = 0;
    state.sites.iter_mut().for_each(|site| site.address = 0);
    let thread = &mut state.thread;
    thread.me = me;
    thread.table_index = table_index;
    thread.event.header.tid = me.value as u32;
    thread.resident = 0;
    if maps::read_counter(counter::RESIDENT_THREADS)? < RESIDENT_THREADS {
        thread.resident = 1;
        totals::count(counter::RESIDENT_THREADS);
    }
    Some(state)
}

/// # Safety
/// The state must not be used after this, since another thread may claim it at once.
#[inline(always)]
pub unsafe fn release_if_idle(state: *const ThreadState) {
    // SAFETY: the state is still this thread's.
    let ThreadState { thread, calls, .. } = unsafe { &*state };
    if thread.resident == 0 && calls.depth == 0 {
        slot_table::release::<ThreadOwners>(thread.table_index, thread_key(thread.me));
    }
}
