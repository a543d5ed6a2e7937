//! The runtime's functions that only measuring uses.

use super::libc::{Demangler, Owned};
use super::text::Text;
use crate::runtime::{SUCCESS, Status, Tables};

pub const DESTROY_EXECUTABLE: usize = 688;
pub const LOAD_CODE_OBJECT: usize = 976;

type Each<'a> = &'a mut dyn FnMut(u64);
type Visit = extern "C" fn(u64, &mut Each) -> Status;
type VisitSymbol = extern "C" fn(u64, u64, &mut Each) -> Status;
/// Of an agent, a pool, a symbol or a code object.
type Info = extern "C" fn(u64, u32, *mut u8) -> Status;

/// Declared safe for the same reason as those of [`crate::runtime::Runtime`].
pub struct Api {
    iterate_agents: extern "C" fn(Visit, &mut Each) -> Status,
    agent_info: Info,
    iterate_pools: extern "C" fn(u64, Visit, &mut Each) -> Status,
    pool_info: Info,
    allocate: extern "C" fn(u64, usize, u32, &mut usize) -> Status,
    allow_access: extern "C" fn(u32, &u64, usize, usize) -> Status,
    pub free: extern "C" fn(usize) -> Status,
    pub copy: extern "C" fn(usize, usize, usize) -> Status,
    pub extension: extern "C" fn(u16, u16, usize, *mut u8) -> Status,
    pub load_code_object: extern "C" fn(u64, u64, u64, usize, &mut u64) -> Status,
    pub destroy_executable: extern "C" fn(u64) -> Status,
    executable_at: extern "C" fn(u64, &mut u64) -> Status,
    iterate_symbols: extern "C" fn(u64, VisitSymbol, &mut Each) -> Status,
    symbol_info: Info,
    code_object_info: Info,
    pub demangler: Option<Demangler>,
}

/// Version 1.01 of the loader's extension.
#[derive(Default)]
#[repr(C)]
struct Loader {
    before: [usize; 2],
    executable_at: Option<extern "C" fn(u64, &mut u64) -> Status>,
    between: usize,
    code_object_info: Option<Info>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    /// On the host, and not cached by the GPU.
    Results,
    Commands,
    Device,
}

extern "C" fn visit(handle: u64, each: &mut Each) -> Status {
    each(handle);
    SUCCESS
}

extern "C" fn visit_symbol(_executable: u64, symbol: u64, each: &mut Each) -> Status {
    visit(symbol, each)
}

/// For an attribute of at most eight bytes. The spare room keeps a wrong one from doing harm.
fn number(info: Info, handle: u64, attribute: u32) -> Option<u64> {
    let mut room = [0u64; 32];
    (info(handle, attribute, room.as_mut_ptr().cast()) == SUCCESS).then_some(room[0])
}

impl Api {
    /// # Safety
    /// No other thread is using the runtime.
    pub unsafe fn read(tables: &Tables) -> Option<Self> {
        const LOADER: u16 = 0x201;
        // SAFETY: tables of the versions and sizes that were checked have these slots.
        unsafe {
            let extension: extern "C" fn(u16, u16, usize, *mut u8) -> Status = tables.core(800)?;
            let mut loader = Loader::default();
            extension(LOADER, 1, size_of::<Loader>(), (&raw mut loader).cast());
            Some(Self {
                iterate_agents: tables.core(56)?,
                agent_info: tables.core(64)?,
                copy: tables.core(296)?,
                destroy_executable: tables.core(DESTROY_EXECUTABLE)?,
                symbol_info: tables.core(760)?,
                iterate_symbols: tables.core(768)?,
                load_code_object: tables.core(LOAD_CODE_OBJECT)?,
                pool_info: tables.amd(104)?,
                iterate_pools: tables.amd(112)?,
                allocate: tables.amd(120)?,
                free: tables.amd(128)?,
                allow_access: tables.amd(if tables.is_after_insertion { 168 } else { 152 })?,
                extension,
                executable_at: loader.executable_at?,
                code_object_info: loader.code_object_info?,
                demangler: Demangler::find(),
            })
        }
    }

    pub fn agent_number(&self, agent: u64, attribute: u32) -> Option<u64> {
        number(self.agent_info, agent, attribute)
    }

    pub fn code_object_number(&self, code_object: u64, attribute: u32) -> Option<u64> {
        number(self.code_object_info, code_object, attribute)
    }

    /// Such as `gfx90a`.
    pub fn chip(&self, agent: u64) -> Text<65> {
        const NAME: u32 = 0;
        Text::filled(|room| _ = (self.agent_info)(agent, NAME, room))
    }

    /// The symbol of the kernel with this descriptor.
    pub fn kernel_name(&self, kernel_object: u64) -> Option<Owned> {
        const TYPE: u32 = 0;
        const NAME_LENGTH: u32 = 1;
        const NAME: u32 = 2;
        const KERNEL_OBJECT: u32 = 22;
        const KERNEL: u64 = 1;
        let (mut executable, mut found) = (0, None);
        ((self.executable_at)(kernel_object, &mut executable) == SUCCESS).then_some(())?;
        let mut each: Each = &mut |symbol| {
            let has = |attribute, value| number(self.symbol_info, symbol, attribute) == Some(value);
            if has(TYPE, KERNEL) && has(KERNEL_OBJECT, kernel_object) {
                found = Some(symbol);
            }
        };
        (self.iterate_symbols)(executable, visit_symbol, &mut each);
        let symbol = found?;
        let length = number(self.symbol_info, symbol, NAME_LENGTH)? as usize;
        let mut name = Owned::filled(length, |room| _ = (self.symbol_info)(symbol, NAME, room))?;
        name.strip_suffix(b".kd");
        Some(name)
    }

    fn pool(&self, gpu: u64, memory: Memory) -> Option<u64> {
        const DEVICE_TYPE: u32 = 17;
        const CPU: u64 = 0;
        const SEGMENT: u32 = 0;
        const GLOBAL: u64 = 0;
        const FLAGS: u32 = 1;
        const KERNEL_ARGUMENTS: u64 = 1;
        const COARSE_GRAINED: u64 = 4;
        let mut found = None;
        let mut each_pool: Each = &mut |pool| {
            let is_right = number(self.pool_info, pool, SEGMENT) == Some(GLOBAL)
                && number(self.pool_info, pool, FLAGS).is_some_and(|flags| match memory {
                    Memory::Results => flags & KERNEL_ARGUMENTS != 0,
                    Memory::Commands => flags & KERNEL_ARGUMENTS == 0,
                    Memory::Device => flags & COARSE_GRAINED != 0,
                });
            found = found.or(is_right.then_some(pool));
        };
        let mut each_agent: Each = &mut |agent| {
            let is_cpu = self.agent_number(agent, DEVICE_TYPE) == Some(CPU);
            if if memory == Memory::Device { agent == gpu } else { is_cpu } {
                (self.iterate_pools)(agent, visit, &mut each_pool);
            }
        };
        (self.iterate_agents)(visit, &mut each_agent);
        found
    }

    /// Memory that `gpu` can use. On the host it is zeroed: gfx11 writes half of some values.
    pub fn allocate(&self, gpu: u64, memory: Memory, bytes: usize) -> Option<usize> {
        const EXECUTABLE: u32 = 4;
        let (pool, mut address) = (self.pool(gpu, memory)?, 0);
        // Older runtimes refuse the flag, and make all such memory executable.
        let mut attempts = [EXECUTABLE, 0].into_iter();
        attempts.find(|&flags| (self.allocate)(pool, bytes, flags, &mut address) == SUCCESS)?;
        if memory != Memory::Device {
            if (self.allow_access)(1, &gpu, 0, address) != SUCCESS {
                (self.free)(address);
                return None;
            }
            // SAFETY: that many bytes of host memory were just allocated there.
            unsafe { (address as *mut u8).write_bytes(0, bytes) };
        }
        Some(address)
    }
}
