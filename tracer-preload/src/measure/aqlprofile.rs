//! AMD's library that writes a chip's commands for counters, as the runtime hands it out.

use core::ffi::c_char;

use super::api::Api;
use super::libc::borrow;
use crate::packet::Packet;
use crate::runtime::{SUCCESS, Status};

/// One event in one instance of a block.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Event {
    pub block: u32,
    pub instance: u32,
    pub id: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Buffer {
    pub address: usize,
    pub bytes: u32,
}

#[derive(Default)]
#[repr(C)]
pub struct Profile {
    pub agent: u64,
    pub kind: u32,
    pub events: usize,
    pub event_count: u32,
    pub parameters: usize,
    pub parameter_count: u32,
    pub output: Buffer,
    pub commands: Buffer,
}

#[repr(C)]
pub struct Sample {
    number: u64,
    pub event: Event,
    pub value: u64,
}

#[repr(C)]
struct BlockQuery {
    name: *const c_char,
    block: u32,
    instances: u32,
}

type Each<'a> = &'a mut dyn FnMut(&Sample);
type Visit = extern "C" fn(u32, &Sample, &mut Each) -> Status;
type Build = extern "C" fn(&mut Profile, Option<&mut Packet>) -> Status;

/// The first ten slots. Some runtimes put garbage in the later ones.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Library {
    versions: [usize; 2],
    error_string: Option<extern "C" fn(&mut *const c_char) -> Status>,
    validate_event: usize,
    pub start: Option<Build>,
    pub stop: Option<Build>,
    pub read: Option<Build>,
    legacy: usize,
    info: Option<extern "C" fn(&Profile, u32, &mut BlockQuery) -> Status>,
    iterate: Option<extern "C" fn(&Profile, Visit, &mut Each) -> Status>,
}

/// What goes around a dispatch.
pub struct Commands {
    pub before: [Option<Packet>; 2],
    pub read: Option<Packet>,
    pub stop: Packet,
}

impl Library {
    /// The library aborts if it is called although this failed.
    pub fn load(api: &Api) -> Option<Self> {
        const AQLPROFILE: u16 = 0x202;
        let mut library = Self::default();
        let status = (api.extension)(AQLPROFILE, 1, size_of::<Self>(), (&raw mut library).cast());
        (status == SUCCESS).then_some(library)
    }

    /// Why the last call on this thread failed.
    pub fn error(&self) -> &str {
        let mut text = core::ptr::null();
        self.error_string.map(|error_string| error_string(&mut text));
        // SAFETY: it is a C string until the library's next failure, and callers use it at once.
        let reason = unsafe { borrow(text) }.map(str::trim_ascii);
        reason.filter(|it| !it.is_empty()).unwrap_or("no reason given")
    }

    /// A block's number, and how many instances of it the chip has.
    pub fn block(&self, agent: u64, name: *const c_char) -> Option<(u32, u32)> {
        const BLOCK_ID: u32 = 5;
        let mut query = BlockQuery { name, block: 0, instances: 0 };
        let status = self.info?(&Profile { agent, ..Profile::default() }, BLOCK_ID, &mut query);
        (status == SUCCESS).then_some((query.block, query.instances))
    }

    pub fn samples(&self, profile: &Profile, mut each: Each) -> Option<()> {
        extern "C" fn visit(kind: u32, sample: &Sample, each: &mut Each) -> Status {
            const COUNTER_DATA: u32 = 2;
            if kind == COUNTER_DATA {
                each(sample);
            }
            SUCCESS
        }
        (self.iterate?(profile, visit, &mut each) == SUCCESS).then_some(())
    }
}
