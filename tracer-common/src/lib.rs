//! Types shared by the probe programs and the user side of npu-trace. Not a stable interface.
//!
//! Every struct is `repr(C)`, free of implicit padding, and valid for any bytes.
#![no_std]

pub mod exits;
pub mod slot_table;
pub mod stacks;

/// Argument registers and stack words that one call can carry.
pub const MAX_WORDS: usize = 24;
/// Nested calls that the kernel pairs on one thread.
pub const MAX_DEPTH: usize = 16;
/// Pieces of the target's memory that one event can carry.
pub const MAX_BLOBS: usize = 3;
pub const MAX_BLOB_BYTES: usize = 32768;
pub const MAX_TEXT_BYTES: usize = 4096;
/// Enough for every field that is decoded from a profiler's record.
pub const RECORD_BYTES: usize = 160;
pub const MAX_PLANS: u32 = 4096;
pub const MAX_NAMESPACES: u32 = 32;
/// Threads beyond this many hold their state only during a call, so churn cannot fill the table.
pub const RESIDENT_THREADS: u64 = 2048;
pub const BUCKETS_PER_OCTAVE: usize = 32;

/// Something in one process: an address, a handle or a thread id.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct InProcess {
    /// See [`process_key`].
    pub process: u64,
    pub value: u64,
}

/// `namespace` is an index into the table of PID namespaces, and 0 for a tracer on the host.
pub const fn process_key(namespace: u32, pid: u32) -> u64 {
    (namespace as u64) << 32 | pid as u64
}

#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Namespace {
    pub device: u64,
    pub inode: u64,
}

/// What to do at a probed address. It may be an entry, an exit, or both.
#[repr(C, align(8))]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ProbeSite {
    /// Names one API in one process, and indexes its totals.
    pub slot: u32,
    pub plan: u16,
    /// The index of the first [`exits::Exit`] to try here, or zero.
    pub exit: u16,
    /// The bits of [`role`].
    pub role: u16,
    /// One bit that tells apart the functions that stand for the same API.
    pub layer: u16,
    /// Unless both are zero, a caller within this many [`REACH_BYTES`] before and after the site is
    /// the runtime itself, whose own use of its functions is no call of the API.
    pub own_code: [u16; 2],
}

/// No page is smaller, so a file's code starts and ends on a multiple of this.
pub const REACH_BYTES: u64 = 4096;

pub mod role {
    pub const ENTRY: u16 = 1;
    /// Probes wait for this call's return.
    pub const TIMED: u16 = 1 << 1;
    /// The function has a way out that no probe sees.
    pub const MAY_RETURN_UNSEEN: u16 = 1 << 2;
    /// The function may end by jumping to another, whose return is then its own.
    pub const JUMPS_ON: u16 = 1 << 3;
    /// The function has a loop that comes back to its entry.
    pub const LOOPS_BACK: u16 = 1 << 4;
    pub const OPERATOR: u16 = 1 << 5;
    /// An operator stands for such a call that it makes.
    pub const NOT_IN_OPERATOR: u16 = 1 << 6;
    /// The kernel single-steps the instruction here, which costs far more than the trap.
    pub const STEPPED: u16 = 1 << 7;
    /// There is new code to probe, as at the loader's notice: stop the thread for the tracer.
    pub const HOLD: u16 = 1 << 8;
    /// Its outputs are read at its exit, which must therefore come after its last store.
    pub const HAS_OUTPUTS: u16 = 1 << 9;
    /// Only in an open call: its parent has the same name, so it is no call of its own.
    pub const INNER_LAYER: u16 = 1 << 10;
}

/// Where the kernel keeps what a thread does with signals. All zero if that is not known.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct SignalLayout {
    /// In its task.
    pub blocked: u32,
    pub handlers: u32,
    /// In the struct that `handlers` points to.
    pub actions: u32,
}

/// The signals that stop a thread for its tracer, and do nothing once nobody traces it.
pub mod hold_signal {
    /// SIGURG, SIGWINCH and SIGCHLD, each only while it has no handler.
    pub const IGNORED: [u32; 3] = [23, 28, 17];
    /// glibc lets no thread block this one. Its handler, which a program has from its second
    /// thread on, ignores what glibc did not send.
    pub const OF_GLIBC: u32 = 33;
    /// SIGCONT stops a traced thread even while it is blocked. It comes last, because it also
    /// interrupts the system calls of the other threads.
    pub const UNBLOCKABLE: u32 = 18;
}

/// What to capture from a call. The programs know no API, only plans.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Debug)]
pub struct Plan {
    pub reads: [Read; MAX_BLOBS],
    /// The strings that a profiler's records point to.
    pub record_texts: [RecordText; 4],
    pub queue: QueueLayout,
    /// A result that is not zero and yet no error.
    pub benign: i32,
    /// How many ABI words to send: the argument registers, then the stack.
    pub words: u8,
    pub failure: u8,
    pub special: u8,
    pub wants_caller: u8,
    /// The words kept until the exit, and how many bytes to read through each there.
    pub kept_words: [u8; 2],
    pub output_bytes: [u8; 2],
    /// Which [`stacks`] to capture at the entry.
    pub stacks: u32,
}

pub mod failure {
    pub const NEVER: u8 = 0;
    pub const NONZERO: u8 = 1;
    pub const NULL: u8 = 2;
}

pub mod special {
    pub const NONE: u8 = 0;
    /// The argument count is unknown, and the last two are outputs on the caller's stack.
    pub const TRAILING_OUTPUTS: u8 = 1;
    /// The output is a communicator, and the second kept word is its size.
    pub const NEW_COMMUNICATOR: u8 = 2;
    /// The output is the size of the communicator in the second kept word.
    pub const COMMUNICATOR_SIZE: u8 = 3;
    /// The output points to a record, in a buffer given by the two words before it.
    pub const RECORD: u8 = 4;
    /// Stop the thread for the tracer when the call returns.
    pub const HOLD_AFTER: u8 = 5;
}

/// A read of the target's memory at entry.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Debug)]
pub struct Read {
    /// The length, or that of one element.
    pub bytes: u32,
    pub kind: u8,
    pub pointer_word: u8,
    pub length_word: u16,
}

pub mod read {
    pub const NONE: u8 = 0;
    pub const FIXED: u8 = 1;
    pub const TEXT: u8 = 2;
    pub const ARRAY: u8 = 3;
    /// `length_word` holds a communicator, and there is an element for each of its ranks.
    pub const PER_RANK: u8 = 4;
    /// The first two words are a signal and an index. Only as a plan's first read.
    pub const DOORBELL: u8 = 5;
}

/// The offsets that lead from a doorbell, whose first word is negative, to its queue's entries.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Debug)]
pub struct QueueLayout {
    pub entry_bytes: u16,
    /// In the doorbell. The others are in the queue.
    pub queue: u16,
    pub base: u8,
    pub size: u8,
    pub id: u8,
    pub consumed: u8,
}

/// The words that a doorbell's entry has after its two arguments, as recordings store them.
/// Its first blob holds the entries from `FIRST` on, and its second those past the queue's wrap.
pub mod doorbell {
    pub const OUTCOME: usize = 2;
    pub const QUEUE: usize = 3;
    pub const QUEUE_ID: usize = 4;
    pub const FIRST: usize = 5;
    pub const WORDS: u8 = 6;

    pub const OTHER_SIGNAL: u64 = 0;
    pub const READ: u64 = 1;
    pub const UNREADABLE: u64 = 2;
}

#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Debug)]
pub struct RecordText {
    /// Zero ends the list.
    pub record_kind: u8,
    pub offset: u8,
    pub blob: u8,
    /// Records share this string, so the same pointer need not be followed again at once.
    pub shared: u8,
}

/// The start of every event in the ring.
///
/// An entry goes on with the caller's address and the ABI words; an exit with the time of its
/// entry, the result and the outputs; a blob with its bytes.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Header {
    pub time_ns: u64,
    pub slot: u32,
    pub tid: u32,
    /// The bytes of a blob, or the words of an entry or an exit. The rest of its room is unused.
    pub length: u32,
    pub tag: u8,
    pub depth: u8,
    pub flags: u8,
    /// For a blob, its index. Otherwise a bit for each blob that was sent just before.
    pub blobs: u8,
}

pub mod tag {
    pub const ENTRY: u8 = 0;
    pub const EXIT: u8 = 1;
    pub const BLOB: u8 = 2;
}

/// These values are stored in recordings.
pub mod flag {
    /// Entry: no probe waits for this call's return.
    pub const NO_RETURN: u8 = 1;
    /// Entry: the words from the stack could not be read.
    pub const NO_STACK: u8 = 2;
    /// Entry: the call may return without a probe seeing it, so a missing exit means nothing.
    pub const MAY_RETURN_UNSEEN: u8 = 4;
    /// Entry: the arguments that are secrets were replaced by their digests. The tracer sets this.
    pub const DIGESTED: u8 = 0x40;
    /// Entry: the caller is the runtime that this API lies under. The tracer sets this.
    pub const FROM_ABOVE: u8 = 0x80;
    /// Exit: the output was read.
    pub const OUTPUT: [u8; 2] = [1, 2];
}

/// The totals of one slot. The probes share them between threads, so there a `Word` is a cell.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts<Word = u64> {
    pub calls: Word,
    pub lost_events: Word,
    /// The calls that have [`flag::MAY_RETURN_UNSEEN`].
    pub unsure_calls: Word,
    /// The other calls that are not [`role::TIMED`].
    pub counted_calls: Word,
    /// The breakpoints that were hit, whatever came of it, and how many of them were stepped.
    pub traps: Word,
    pub steps: Word,
    /// The sum of [`cold_cache_weight`] over its entries and exits.
    pub cold_cache_weight: Word,
    /// The processor of the latest trap that found the caches cold.
    pub cpu: Word,
    /// Set by the tracer. An older frame may have missed its return while the probe was off.
    pub enabled_ns: Word,
}

/// The weight of a trap that finds nothing of the probes in the processor's caches.
pub const MAX_COLD_CACHE_WEIGHT: u64 = 16;

/// A trap costs more when the probes' code and data have left the processor's caches. This
/// estimates how far they have, once a thread has had no trap for this long. Busy neighbours empty
/// the caches within a millisecond, and the budget must hold on such a host too.
#[inline(always)]
pub const fn cold_cache_weight(pause_ns: u64) -> u64 {
    match pause_ns >> 15 {
        0 => 0,
        1..4 => 1,
        4..8 => 2,
        8..16 => 4,
        16..32 => 8,
        _ => MAX_COLD_CACHE_WEIGHT,
    }
}

/// The returns of one slot whose latency lies within one octave: from a power of two to the next.
/// As with [`Counts`], the probes see the fields as cells.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct HistogramPage<Word = u64, Bucket = u32> {
    pub total_ns: Word,
    pub errors: Word,
    /// Stored inverted, so that zero means none yet.
    pub inverted_min_ns: Word,
    pub max_ns: Word,
    /// These wrap; the reader adds up their differences.
    pub buckets: [Bucket; BUCKETS_PER_OCTAVE],
}

/// The histogram bucket of a latency. Each is at most 1/32 as wide as its lower bound.
/// Recordings hold these numbers, so they must keep their meaning.
#[inline(always)]
pub const fn bucket_of(ns: u64) -> u32 {
    let shift = (ns | 32).ilog2() - 5;
    (shift << 5) + (ns >> shift) as u32
}

/// The lowest and highest latency in a bucket.
pub const fn bucket_bounds(bucket: u32) -> (u64, u64) {
    let shift = (bucket >> 5).saturating_sub(1);
    let low = ((bucket - (shift << 5)) as u64) << shift;
    (low, low + ((1 << shift) - 1))
}

/// Indices into the array of counters.
pub mod counter {
    pub const RESIDENT_THREADS: u32 = 0;
    pub const THREADS_FULL: u32 = 1;
    pub const OCTAVES_FULL: u32 = 2;
    pub const COMMUNICATORS_FULL: u32 = 3;
    /// Set by the tracer: how many replaced links are still closing.
    pub const OVERLAPPING_LINKS: u32 = 4;
    pub const STACKS_SKIPPED: u32 = 5;
    /// Raised by the tracer after each change to the table of sites.
    pub const SITES_VERSION: u32 = 6;
    /// Calls whose thread was not among the first [`crate::stacks::MAX_PYTHON_THREADS`] of an
    /// interpreter that has more.
    pub const PYTHON_THREAD_NOT_FOUND: u32 = 7;
    pub const COUNT: u32 = 8;
}
