//! Traces the instructions of one compute unit in each shader engine, into a file for each engine.
//!
//! It uses aqlprofile's newer functions: the table's write no headers and hide a full buffer.

use core::ffi::CStr;

use super::CONTEXT;
use super::api::Memory;
use super::aqlprofile::Commands;
use super::folder::Folder;
use super::gpu::{Gpu, refuse};
use super::libc::function;
use super::settings::Settings;
use super::text::notice;
use crate::packet::{AFTER_ALL_EARLIER, Packet};
use crate::report;
use crate::runtime::{ERROR, SUCCESS, Status};

type Allocate = extern "C" fn(&mut usize, usize, u32, u64) -> Status;
type Free = extern "C" fn(usize, u64);
type Transfer = extern "C" fn(usize, usize, usize, u64) -> Status;
type Each<'a> = &'a mut dyn FnMut(u32, usize, usize);
type Visit = extern "C" fn(u32, usize, usize, &mut Each) -> Status;
type Create =
    extern "C" fn(&mut u64, &mut [Packet; 2], Profile, Allocate, Free, Transfer, u64) -> Status;
type Iterate = extern "C" fn(u64, Visit, &mut Each) -> Status;
type Mark = extern "C" fn(&mut Packet, &mut u64, Loaded, Allocate, Free, u64) -> Status;

#[repr(C)]
struct Profile {
    agent: u64,
    parameters: *const [u32; 2],
    parameter_count: u32,
}

/// Where a code object lies, for the decoder.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Loaded {
    pub id: u64,
    pub bias: u64,
    pub bytes: u64,
    pub agent: u64,
    pub flags: u32,
}

/// Commands, and the memory that aqlprofile holds for them.
#[derive(Clone, Copy)]
pub struct Handle {
    value: u64,
    delete: Option<extern "C" fn(u64)>,
}

impl Handle {
    pub fn is_live(&self) -> bool {
        self.delete.is_some()
    }

    pub fn release(&mut self) {
        if let Some(delete) = self.delete.take() {
            delete(self.value);
        }
    }
}

pub struct Tracing {
    handle: Handle,
    start_and_stop: [Packet; 2],
    iterate: Option<Iterate>,
    mark: Option<Mark>,
    has_failed: bool,
}

/// # Safety
/// As for [`function`].
unsafe fn find<F>(name: &CStr) -> Option<F> {
    let names = [c"libhsa-amd-aqlprofile64.so", c"libhsa-amd-aqlprofile64.so.1"];
    // SAFETY: passed on to the caller.
    names.into_iter().find_map(|library| unsafe { function(library, name) })
}

pub struct Functions {
    create: Create,
    delete: extern "C" fn(u64),
    iterate: Iterate,
    mark: Mark,
}

impl Functions {
    pub fn find() -> Option<Self> {
        // SAFETY: these are their types in aql_profile_v2.h.
        unsafe {
            Some(Self {
                create: find(c"aqlprofile_att_create_packets")?,
                delete: find(c"aqlprofile_att_delete_packets")?,
                iterate: find(c"aqlprofile_att_iterate_data")?,
                mark: find(c"aqlprofile_att_codeobj_marker")?,
            })
        }
    }
}

extern "C" fn allocate(output: &mut usize, bytes: usize, flags: u32, gpu: u64) -> Status {
    const HOST_ACCESS: u32 = 2;
    let memory = if flags & HOST_ACCESS != 0 { Memory::Results } else { Memory::Device };
    *output = CONTEXT.get().and_then(|(api, _)| api.allocate(gpu, memory, bytes)).unwrap_or(0);
    if *output != 0 { SUCCESS } else { ERROR }
}

extern "C" fn free(address: usize, _gpu: u64) {
    CONTEXT.get().filter(|_| address != 0).map(|(api, _)| (api.free)(address));
}

extern "C" fn transfer(to: usize, from: usize, bytes: usize, _gpu: u64) -> Status {
    CONTEXT.get().map_or(ERROR, |(api, _)| (api.copy)(to, from, bytes))
}

impl Tracing {
    pub fn prepare(gpu: &mut Gpu, settings: &Settings, functions: Option<Functions>) -> Option<()> {
        const COMPUTE_UNIT: u32 = 0;
        const SHADER_ENGINES: u32 = 5;
        const SIMDS: u32 = 8;
        const BUFFER_BYTES: u32 = 10;
        let is = |families: &[&str]| families.iter().any(|it| gpu.chip.as_str().starts_with(it));
        // A mask on gfx9, and an index after it.
        let simds = match () {
            () if is(&["gfx90a", "gfx94", "gfx95"]) => 0xf,
            () if is(&["gfx10", "gfx11", "gfx12"]) => 0,
            () => {
                return refuse!(gpu, "thread trace needs gfx90a, gfx94x, gfx950 or gfx10 to gfx12");
            }
        };
        let Some(Functions { create, delete, iterate, mark }) = functions else {
            return refuse!(gpu, "this aqlprofile is too old for thread trace; use ROCm 7.0's");
        };
        let list = [
            [COMPUTE_UNIT, 1],
            [SHADER_ENGINES, settings.trace_engines],
            [SIMDS, simds],
            [BUFFER_BYTES, settings.trace_bytes],
        ];
        let (agent, mut value, mut start_and_stop) = (gpu.agent, 0, [Packet::EMPTY; 2]);
        let profile =
            Profile { agent, parameters: list.as_ptr(), parameter_count: list.len() as u32 };
        if create(&mut value, &mut start_and_stop, profile, allocate, free, transfer, agent)
            != SUCCESS
        {
            return refuse!(
                gpu,
                "aqlprofile cannot set up a thread trace ({}); try a smaller --thread-trace-buffer, \
                 or a newer ROCm",
                gpu.library.error()
            );
        }
        let handle = Handle { value, delete: Some(delete) };
        gpu.tracing = Self {
            handle,
            start_and_stop,
            iterate: Some(iterate),
            mark: Some(mark),
            has_failed: false,
        };
        Some(())
    }

    /// Commands that put a code object's place into the trace.
    pub fn marker(&self, code: Loaded) -> Option<(Packet, Handle)> {
        let (mut packet, mut value) = (Packet::EMPTY, 0);
        (self.mark?(&mut packet, &mut value, code, allocate, free, code.agent) == SUCCESS)
            .then_some((packet, Handle { value, ..self.handle }))
    }

    pub fn commands(&self, marker: Option<Packet>) -> Commands {
        let [start, stop] = self.start_and_stop;
        let before = [Some(start), marker].map(|it| Some(it?.with(AFTER_ALL_EARLIER, 0)));
        Commands { before, read: None, stop }
    }

    pub fn collect(&mut self, root: &str, folder: &mut Folder, device: usize, dispatch: u64) {
        const BUFFER_WAS_FULL: Status = 0x1008;
        extern "C" fn visit(engine: u32, address: usize, bytes: usize, each: &mut Each) -> Status {
            each(engine, address, bytes);
            SUCCESS
        }
        let (mut files, mut total, mut failure) = (0u64, 0u64, None);
        let mut each: Each = &mut |engine, address, bytes| {
            let file = format_args!("{device}_shader_engine_{engine}_{dispatch}.att");
            match folder.write(root, file, address, bytes) {
                Ok(()) => {
                    (files, total) = (files.wrapping_add(1), total.wrapping_add(bytes as u64))
                }
                Err(error) => failure = Some(error),
            }
        };
        let status = self.iterate.map_or(ERROR, |it| it(self.handle.value, visit, &mut each));
        let is_full = status == BUFFER_WAS_FULL;
        let has_failed = failure.is_some() || (status != SUCCESS && !is_full);
        match failure {
            _ if self.has_failed || !has_failed => {}
            Some(error) => notice!("Thread traces are missing: cannot write to {root}: {error}"),
            None => notice!("A thread trace is damaged: aqlprofile gave the status {status:#x}"),
        }
        self.has_failed |= has_failed;
        report::npu_trace_hsa_thread_trace(dispatch, files, total, is_full.into());
    }

    pub fn release(&mut self) {
        self.handle.release();
    }
}
