//! Who is calling, and the calls that this thread has open.

use aya_ebpf::bindings::bpf_pidns_info;
use aya_ebpf::helpers::{bpf_get_current_pid_tgid, bpf_get_ns_current_pid_tgid};
use npu_trace_common::places::thread_key;
use npu_trace_common::{
    Header, InProcess, MAX_DEPTH, MAX_NAMESPACES, MAX_WORDS, RESIDENT_THREADS, counter, process_key,
};

use crate::exit::Returning;
use crate::maps::ThreadOwners;
use crate::sites::{KNOWN_SITES, KnownSite};
use crate::{maps, places, totals};

#[repr(C)]
pub struct Frame {
    /// The stack pointer at the entry, which pairs it with its return.
    pub sp: u64,
    pub frame_pointer: u64,
    /// On x86-64 it takes a read, so there only a call that may jump on has it.
    pub return_address: u64,
    pub start_ns: u64,
    pub kept: [u64; 2],
    pub slot: u32,
    pub plan: u16,
    pub role: u16,
    /// The layers that this call has passed through so far.
    pub layers: u16,
}

/// An event being put together. Per-CPU space would not do, since uprobes can be preempted.
#[repr(C)]
pub struct Event<const WORDS: usize = MAX_WORDS> {
    pub header: Header,
    /// The caller's address in an entry, and the time of the entry in an exit.
    pub first: u64,
    pub words: [u64; WORDS],
}

#[repr(C)]
pub struct Thread {
    /// Comes first, because the tracer reads it when it sweeps the table.
    pub resident: u64,
    pub depth: u64,
    pub me: InProcess,
    place: u32,
    pub exits: u32,
    pub event: Event,
    pub returning: Returning,
    pub frames: [Frame; MAX_DEPTH],
    pub sites: [KnownSite; KNOWN_SITES],
}

impl Thread {
    #[inline(always)]
    pub fn frame(&mut self, index: u64) -> Option<&'static mut Frame> {
        let frame: *mut Frame = self.frames.get_mut(maps::opaque(index as usize))?;
        // SAFETY: the state lives in a map, and only its own thread touches it.
        Some(unsafe { &mut *frame })
    }

    #[inline(always)]
    pub fn top(&mut self) -> Option<&'static mut Frame> {
        self.frame(self.depth.wrapping_sub(1))
    }

    #[inline(always)]
    pub fn word(&self, index: usize) -> u64 {
        self.event.words.get(maps::opaque(index)).copied().unwrap_or(0)
    }
}

/// Drops the frames below `sp`. Their calls were left by longjmp, an exception or a stack switch.
#[inline(always)]
pub fn drop_frames_below(thread: &mut Thread, sp: u64) {
    if thread.top().is_some_and(|top| top.sp < sp) {
        keep_frames_from(thread, sp);
    }
}

#[inline(never)]
fn keep_frames_from(thread: &mut Thread, sp: u64) {
    let depth = thread.depth;
    let mut kept = 0;
    while kept < MAX_DEPTH && (kept as u64) < depth && thread.frames[kept].sp >= sp {
        kept += 1;
    }
    thread.depth = kept as u64;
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
        let Some(namespace) = maps::element(&maps::NAMESPACES, index) else { return };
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

#[inline(always)]
pub fn find(me: InProcess) -> Option<&'static mut Thread> {
    maps::element(&maps::THREADS, places::find::<ThreadOwners>(thread_key(me)))
}

#[inline(always)]
pub fn create(me: InProcess) -> Option<&'static mut Thread> {
    let place = places::claim::<ThreadOwners>(thread_key(me));
    let thread = maps::element(&maps::THREADS, place)?;
    (thread.me, thread.place, thread.depth) = (me, place, 0);
    thread.event.header.tid = me.value as u32;
    thread.sites.iter_mut().for_each(|site| site.address = 0);
    thread.resident = 0;
    if *maps::element(&maps::COUNTERS, counter::RESIDENT_THREADS)? < RESIDENT_THREADS {
        thread.resident = 1;
        totals::count(counter::RESIDENT_THREADS);
    }
    Some(thread)
}

#[inline(always)]
pub fn release_if_idle(thread: &Thread) {
    if thread.resident == 0 && thread.depth == 0 {
        places::release::<ThreadOwners>(thread.place, thread_key(thread.me));
    }
}
