//! The maps and settings, and the ways into them.
//!
//! Programs run on many threads at once, and the tracer writes to the maps meanwhile, so a `&mut`
//! to a value would not be exclusive. Each map is reached in one of four ways:
//!
//! | Who changes the value | How it is reached |
//! |---|---|
//! | Any program | Its fields are [`Shared`], behind the shared reference of `Array::get` |
//! | Nobody, once a site refers to it | The shared reference of `Array::get` |
//! | The tracer, at any time | Copied out through a [`Changing`] |
//! | Only the thread that owns it | The one `&mut` that [`crate::thread`] hands out |

use aya_ebpf::Global;
use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, LruHashMap, RingBuf};
use npu_trace_common::exits::{Exit, MAX_EXITS};
use npu_trace_common::{
    Counts, HistogramPage, InProcess, MAX_NAMESPACES, MAX_PLANS, Namespace, Plan, ProbeSite,
    counter,
};

use crate::exit::StrayReturn;
use crate::shared::Shared;
use crate::slot_table::Owners;
use crate::thread::ThreadState;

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
pub static SITES: HashMap<InProcess, ProbeSite> = HashMap::with_max_entries(1, 0);
#[map]
pub static COUNTS: Array<Counts<Shared>> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static OCTAVES: Array<HistogramPage<Shared, Shared<u32>>> = Array::with_max_entries(1, 0);
#[map]
static OCTAVE_OWNERS: Array<Shared> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static THREADS: Array<ThreadState> = Array::with_max_entries(1, 0);
#[map]
static THREAD_OWNERS: Array<Shared> = Array::with_max_entries(1, BPF_F_MMAPABLE);
/// The tracer writes each plan and each exit once, before any site refers to it.
#[map]
pub static PLANS: Array<Plan> = Array::with_max_entries(MAX_PLANS, 0);
#[map]
pub static EXITS: Array<Exit> = Array::with_max_entries(MAX_EXITS, 0);
#[map]
pub static COUNTERS: Array<Shared> = Array::with_max_entries(counter::COUNT, BPF_F_MMAPABLE);
#[map]
static NAMESPACES: Array<Namespace> = Array::with_max_entries(MAX_NAMESPACES, 0);
#[map]
pub static RANK_COUNTS: HashMap<InProcess, u32> = HashMap::with_max_entries(4096, 0);
/// When a shared string was last sent. Only a cache: what it forgets is sent again.
#[map]
pub static SENT_TEXTS: LruHashMap<InProcess, u64> = LruHashMap::with_max_entries(4096, 0);
/// The first entry of each queue that has not been sent. Only a cache, like the one above.
#[map]
pub static NEXT_ENTRIES: LruHashMap<InProcess, u64> = LruHashMap::with_max_entries(4096, 0);
#[map]
pub static STRAY_RETURNS: Array<StrayReturn> = Array::with_max_entries(1024, 0);

macro_rules! owners {
    ($($name:ident: $words:ident, $mask:ident;)*) => {$(
        pub struct $name;

        impl Owners for $name {
            #[inline(always)]
            fn words() -> &'static Array<Shared> {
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

/// A map's value that the tracer may replace while a program runs, so no reference to it is made.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Changing<V>(*const V);

impl<V: Copy> Changing<V> {
    /// The compiler loads only the fields that are used.
    #[inline(always)]
    pub fn read(self) -> V {
        // SAFETY: the maps are allocated up front, so the memory stays. Their values are integers,
        // valid for any bytes. A copy that races with the tracer may mix two values, so it is never
        // trusted as an index or an address: the verifier and the helpers check those.
        unsafe { *self.0 }
    }
}

#[inline(always)]
pub fn lookup<K, V>(map: &HashMap<K, V>, key: &K) -> Option<Changing<V>> {
    map.get_ptr(key).map(Changing)
}

#[inline(always)]
pub fn namespace(index: u32) -> Option<Namespace> {
    NAMESPACES.get_ptr(index).map(|namespace| Changing(namespace).read())
}

/// When something was last sent, by one of the caches that any thread updates.
#[inline(always)]
pub fn last_sent_ns(cache: &LruHashMap<InProcess, u64>, key: InProcess) -> Option<u64> {
    cache.get_ptr(key).map(|time_ns| Changing(time_ns).read())
}

#[inline(always)]
pub fn read_counter(index: u32) -> Option<u64> {
    COUNTERS.get(index).map(|counter| counter.load())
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
