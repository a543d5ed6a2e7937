//! The runtime's tables of functions: which ones we know, and what was in them before us.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::Relaxed;

use crate::queues::{self, Interceptor, Queue};
use crate::{ACTIVE, MODE, copies, sys};

pub type Status = u32;
pub const SUCCESS: Status = 0;
pub const ERROR: Status = 0x1000;

pub type Handler = extern "C" fn(i64, usize) -> bool;
pub type CreateQueue =
    extern "C" fn(u64, u32, u32, usize, usize, u32, u32, *mut *const Queue) -> Status;
type Times = extern "C" fn(u64, *mut [u64; 2]) -> Status;

/// The AMD table's size in ROCm 5.2, 5.5, 5.6 and 7.0. Version 5.6 put two slots in the middle.
const OLDEST_SIZE: u32 = 400;
const LAST_SIZE_BEFORE_INSERTION: u32 = 424;
const FIRST_SIZE_AFTER_INSERTION: u32 = 456;
const NEWEST_SIZE: u32 = 608;

const UNKNOWN: &str = "npu-trace: the HSA helper is off: it does not know this runtime's API tables; \
    use ROCm 5.2 to 7.0, or trace without the helper\n";
const TOO_NEW: &str = "npu-trace: the HSA helper is off: this runtime is newer than ROCm 7.0, and the \
    intercept queues of 7.1 and 7.2 can crash; set NPU_TRACE_HSA_FORCE=1 if yours is fixed\n";

pub struct Tables {
    core: *mut u8,
    amd: *mut u8,
    amd_major: u32,
    pub is_after_insertion: bool,
}

impl Tables {
    /// # Safety
    /// `root` is null or a table that starts with its version and size, as do those it points to.
    pub unsafe fn check(root: *mut u8) -> Result<Self, &'static str> {
        // SAFETY: as promised, and the two pointers are read only if the table is large enough.
        unsafe {
            let version = |table: *mut u8| table.cast::<[u32; 2]>().as_ref().copied();
            let Some([1..=3, (32..)]) = version(root) else { return Err(UNKNOWN) };
            let [core, amd] = root.add(16).cast::<[*mut u8; 2]>().read();
            let (Some([1..=2, (1016..)]), Some([amd_major @ 1..=2, size])) =
                (version(core), version(amd))
            else {
                return Err(UNKNOWN);
            };
            let is_after_insertion = match size {
                OLDEST_SIZE..=LAST_SIZE_BEFORE_INSERTION => false,
                FIRST_SIZE_AFTER_INSERTION..=NEWEST_SIZE => true,
                ..FIRST_SIZE_AFTER_INSERTION => return Err(UNKNOWN),
                _ if sys::is_switched_on(c"NPU_TRACE_HSA_FORCE") => true,
                _ => return Err(TOO_NEW),
            };
            Ok(Self { core, amd, amd_major, is_after_insertion })
        }
    }

    /// # Safety
    /// As for [`read`].
    pub unsafe fn core<F>(&self, offset: usize) -> Option<F> {
        // SAFETY: passed on to the caller.
        unsafe { read(self.core, offset).ok() }
    }

    /// # Safety
    /// As for [`read`].
    pub unsafe fn amd<F>(&self, offset: usize) -> Option<F> {
        // SAFETY: passed on to the caller.
        unsafe { read(self.amd, offset).ok() }
    }

    /// # Safety
    /// The table has a slot for such a function at this offset, and no other thread is using it.
    pub unsafe fn replace_in_core(&self, offset: usize, hook: *const ()) {
        // SAFETY: passed on to the caller.
        unsafe { self.core.add(offset).cast::<*const ()>().write(hook) }
    }
}

/// The functions are declared safe: they get only the runtime's own handles, and pointers that
/// are to our locals or that the application gave for the same purpose.
pub struct Runtime {
    /// Before ROCm 6.0, an intercept queue breaks when the hardware's ring fills.
    pub needs_guard: bool,
    ticks_per_second: u64,
    iterate_agents: extern "C" fn(extern "C" fn(u64, &mut Search) -> Status, &mut Search) -> Status,
    agent_info: extern "C" fn(u64, u32, &mut u32) -> Status,
    pub create_queue: CreateQueue,
    pub destroy_queue: extern "C" fn(*const Queue) -> Status,
    create_signal: extern "C" fn(i64, u32, usize, &mut u64) -> Status,
    pub destroy_signal: extern "C" fn(u64) -> Status,
    pub load: extern "C" fn(u64) -> i64,
    pub store: extern "C" fn(u64, i64),
    pub store_silently: extern "C" fn(u64, i64),
    pub subtract: extern "C" fn(u64, i64),
    pub profile_queue: extern "C" fn(*const Queue, i32) -> Status,
    pub profile_copies: extern "C" fn(bool) -> Status,
    pub dispatch_times: extern "C" fn(u64, u64, &mut [u64; 2]) -> Status,
    pub copy_times: Times,
    add_handler: extern "C" fn(u64, u32, i64, Handler, usize) -> Status,
    pub copy: copies::Plain,
    pub copy_on_engine: Option<copies::OnEngine>,
    pub copy_rectangle: copies::Rectangle,
    pub create_intercept: CreateQueue,
    pub add_interceptor: extern "C" fn(*const Queue, Interceptor, usize) -> Status,
}

pub struct Saved<T>(UnsafeCell<Option<T>>);

// SAFETY: it is written only while the runtime starts, when nothing else can call us.
unsafe impl<T: Sync> Sync for Saved<T> {}

impl<T> Saved<T> {
    pub const fn new() -> Self {
        Self(UnsafeCell::new(None))
    }

    /// # Safety
    /// No other thread is using the runtime.
    pub unsafe fn set(&self, value: T) {
        // SAFETY: then nobody holds a reference.
        unsafe { self.0.get().write(Some(value)) }
    }

    pub fn get(&self) -> Option<&T> {
        // SAFETY: see `set`.
        unsafe { (*self.0.get()).as_ref() }
    }
}

static SAVED: Saved<Runtime> = Saved::new();

/// # Safety
/// The table has a slot at this offset, for a function pointer of type `F`.
unsafe fn read<F>(table: *mut u8, offset: usize) -> Result<F, &'static str> {
    // SAFETY: passed on to the caller. An empty slot reads as `None`.
    unsafe { table.add(offset).cast::<Option<F>>().read().ok_or(UNKNOWN) }
}

#[repr(C)]
struct Search {
    wanted: u64,
    gpus_before: i32,
    is_found: bool,
}

impl Runtime {
    /// Changes either nothing or all the slots that we need.
    ///
    /// # Safety
    /// No other thread is using the runtime.
    pub unsafe fn install(tables: &Tables) -> Result<(), &'static str> {
        const TIMESTAMP_FREQUENCY: u32 = 3;
        let Tables { core, amd, amd_major, is_after_insertion } = *tables;
        let [intercept, register, rectangle] =
            if is_after_insertion { [312, 320, 336] } else { [296, 304, 320] };
        // SAFETY: tables of the versions and sizes that were checked have these slots.
        unsafe {
            let mut ticks_per_second = 0;
            let system_info: extern "C" fn(u32, &mut u64) -> Status = read(core, 32)?;
            let runtime = Self {
                needs_guard: amd_major == 1,
                iterate_agents: read(core, 56)?,
                agent_info: read(core, 64)?,
                create_queue: read(core, 72)?,
                destroy_queue: read(core, 88)?,
                create_signal: read(core, 312)?,
                destroy_signal: read(core, 320)?,
                load: read(core, 336)?,
                store: read(core, 352)?,
                subtract: read(core, 552)?,
                store_silently: read(core, 832)?,
                profile_queue: read(amd, 32)?,
                profile_copies: read(amd, 40)?,
                dispatch_times: read(amd, 48)?,
                copy_times: read(amd, 56)?,
                add_handler: read(amd, 72)?,
                copy: read(amd, 136)?,
                copy_on_engine: if is_after_insertion { Some(read(amd, 144)?) } else { None },
                copy_rectangle: read(amd, rectangle)?,
                create_intercept: read(amd, intercept)?,
                add_interceptor: read(amd, register)?,
                ticks_per_second: {
                    system_info(TIMESTAMP_FREQUENCY, &mut ticks_per_second);
                    ticks_per_second
                },
            };
            SAVED.set(runtime);
            let replace = |table: *mut u8, offset, hook: *const ()| {
                table.add(offset).cast::<*const ()>().write(hook)
            };
            replace(core, 72, queues::create as _);
            replace(core, 88, queues::destroy as _);
            replace(amd, 56, copies::times as _);
            replace(amd, 136, copies::plain as _);
            replace(amd, rectangle, copies::rectangle as _);
            if is_after_insertion {
                replace(amd, 144, copies::on_engine as _);
            }
        }
        Ok(())
    }

    /// `None` unless the runtime is running.
    pub fn get() -> Option<&'static Self> {
        Self::saved().filter(|_| MODE.load(Relaxed) == ACTIVE)
    }

    /// For passing a call on, which another tool may make after we were unloaded.
    pub fn saved() -> Option<&'static Self> {
        SAVED.get()
    }

    pub fn new_signal(&self, value: i64) -> Option<u64> {
        let mut signal = 0;
        ((self.create_signal)(value, 0, 0, &mut signal) == SUCCESS).then_some(signal)
    }

    /// Has the runtime's own thread call `handler` once the signal is below one.
    pub fn watch(&self, signal: u64, handler: Handler, data: usize) -> bool {
        self.watch_below(signal, 1, handler, data)
    }

    pub fn watch_below(&self, signal: u64, bound: i64, handler: Handler, data: usize) -> bool {
        const LESS_THAN: u32 = 2;
        (self.add_handler)(signal, LESS_THAN, bound, handler, data) == SUCCESS
    }

    /// An agent's number among the GPUs, or -1.
    pub fn device_of(&self, agent: u64) -> i32 {
        extern "C" fn visit(agent: u64, search: &mut Search) -> Status {
            const DEVICE_TYPE: u32 = 17;
            const GPU: u32 = 1;
            let mut kind = 0;
            Runtime::saved().map(|runtime| (runtime.agent_info)(agent, DEVICE_TYPE, &mut kind));
            if kind == GPU && !search.is_found {
                search.is_found = agent == search.wanted;
                search.gpus_before = search.gpus_before.wrapping_add((!search.is_found).into());
            }
            SUCCESS
        }
        let mut search = Search { wanted: agent, gpus_before: 0, is_found: false };
        (self.iterate_agents)(visit, &mut search);
        if search.is_found { search.gpus_before } else { -1 }
    }

    /// From the runtime's ticks, which follow `CLOCK_BOOTTIME`, to the tracer's clock.
    pub fn to_monotonic(&self, ticks: [u64; 2]) -> [u64; 2] {
        const SECOND: u64 = 1_000_000_000;
        let (rate, suspended_ns) = (self.ticks_per_second, sys::suspended_ns());
        let convert = |ticks: u64| {
            let fraction = ticks.checked_rem(rate)?.checked_mul(SECOND)?.checked_div(rate)?;
            let whole = ticks.checked_div(rate)?.checked_mul(SECOND)?;
            whole.checked_add(fraction)?.checked_sub(suspended_ns)
        };
        ticks.map(|ticks| convert(ticks).unwrap_or(0))
    }
}
