//! The maps and settings, and safe ways into them.

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, LruHashMap, RingBuf};
use npu_trace_common::exits::{Exit, MAX_EXITS};
use npu_trace_common::{
    Counts, InProcess, MAX_NAMESPACES, MAX_PLANS, Namespace, Octave, Plan, Site, counter,
};

use crate::places::Owners;
use crate::thread::Thread;

/// Whether the tracer has a PID namespace of its own, where the kernel's ids mean nothing.
#[unsafe(no_mangle)]
pub static IN_NAMESPACE: Global<u8> = Global::new(0);
/// The fill level of the ring at which the reader is woken.
#[unsafe(no_mangle)]
pub static WAKE_BYTES: Global<u64> = Global::new(0);
#[unsafe(no_mangle)]
static OCTAVE_MASK: Global<u32> = Global::new(0);
#[unsafe(no_mangle)]
static THREAD_MASK: Global<u32> = Global::new(0);

// The loader sets the sizes that are 1 here.
#[map]
pub static EVENTS: RingBuf = RingBuf::with_byte_size(1, 0);
#[map]
pub static SITES: HashMap<InProcess, Site> = HashMap::with_max_entries(1, 0);
#[map]
pub static COUNTS: Array<Counts> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static OCTAVES: Array<Octave> = Array::with_max_entries(1, 0);
#[map]
static OCTAVE_OWNERS: Array<u64> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static THREADS: Array<Thread> = Array::with_max_entries(1, 0);
#[map]
static THREAD_OWNERS: Array<u64> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static PLANS: Array<Plan> = Array::with_max_entries(MAX_PLANS, 0);
#[map]
pub static EXITS: Array<Exit> = Array::with_max_entries(MAX_EXITS, 0);
#[map]
pub static COUNTERS: Array<u64> = Array::with_max_entries(counter::COUNT, BPF_F_MMAPABLE);
#[map]
pub static NAMESPACES: Array<Namespace> = Array::with_max_entries(MAX_NAMESPACES, 0);
#[map]
pub static RANK_COUNTS: HashMap<InProcess, u32> = HashMap::with_max_entries(4096, 0);
/// When a shared string was last sent. Only a cache: what it forgets is sent again.
#[map]
pub static SENT_TEXTS: LruHashMap<InProcess, u64> = LruHashMap::with_max_entries(4096, 0);
/// The first entry of each queue that has not been sent. Only a cache, like the one above.
#[map]
pub static NEXT_ENTRIES: LruHashMap<InProcess, u64> = LruHashMap::with_max_entries(4096, 0);
/// The stack pointer and time of returns that found no entry on their thread.
#[map]
pub static STRAY_RETURNS: Array<[u64; 2]> = Array::with_max_entries(1024, 0);

macro_rules! owners {
    ($($name:ident: $words:ident, $mask:ident;)*) => {$(
        pub struct $name;

        impl Owners for $name {
            #[inline(always)]
            fn words() -> &'static Array<u64> {
                &$words
            }

            #[inline(always)]
            fn mask() -> u32 {
                $mask.load()
            }
        }
    )*};
}

owners! {
    OctaveOwners: OCTAVE_OWNERS, OCTAVE_MASK;
    ThreadOwners: THREAD_OWNERS, THREAD_MASK;
}

#[inline(always)]
pub fn lookup<K, V>(map: &HashMap<K, V>, key: &K) -> Option<&'static mut V> {
    // SAFETY: the verifier bounds each access, and a value stays allocated while a program runs.
    // Values that threads share are changed by atomic adds, or where a lost update is harmless.
    map.get_ptr_mut(key).map(|value| unsafe { &mut *value })
}

#[inline(always)]
pub fn element<V>(map: &Array<V>, index: u32) -> Option<&'static mut V> {
    // SAFETY: as in `lookup`.
    map.get_ptr_mut(index).map(|value| unsafe { &mut *value })
}

/// Hides a value's origin from the compiler, so that a bounds check on it stays where the
/// verifier needs it. The addition hides it from old verifiers too, which go wrong on a second
/// check that the first has decided.
#[inline(always)]
pub fn opaque(mut value: usize) -> usize {
    // SAFETY: the instruction leaves the register as it is.
    unsafe { core::arch::asm!("{0} += 0", inout(reg) value, options(nostack)) };
    value
}
