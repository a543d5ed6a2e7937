//! Saves the code that a thread trace refers to, and knows where it is loaded.

use super::api::Api;
use super::folder::Folder;
use super::gpu::Gpu;
use super::text::notice;
use super::thread_trace::{Handle, Loaded};
use crate::packet::Packet;

const MAX_LOADED: usize = 8192;

#[derive(Clone, Copy)]
struct CodeObject {
    /// Zero for a free place.
    executable: u64,
    base: u64,
    loaded: Loaded,
    /// Made for the first traced dispatch.
    marker: (Packet, Handle),
}

pub struct CodeObjects {
    all: [CodeObject; MAX_LOADED],
    used: usize,
    last_id: u64,
    has_failed: bool,
}

impl CodeObjects {
    /// The file is written now, because the application may free its copy as soon as we return.
    pub fn add(
        &mut self,
        api: &Api,
        (root, folder): (&str, &mut Folder),
        executable: u64,
        agent: u64,
        handle: u64,
    ) -> Option<()> {
        const IMAGE: u32 = 5;
        const IMAGE_BYTES: u32 = 6;
        const BIAS: u32 = 8;
        const BASE: u32 = 9;
        const BYTES: u32 = 10;
        const LOADED_BEFORE_THE_TRACE: u32 = 2;
        let number = |attribute| api.code_object_number(handle, attribute);
        self.last_id = self.last_id.wrapping_add(1);
        let (id, chip) = (self.last_id, api.chip(agent));
        let file = format_args!("{}_code_object_id_{id}.out", chip.as_str());
        if let Err(error) =
            folder.write(root, file, number(IMAGE)? as usize, number(IMAGE_BYTES)? as usize)
            && !core::mem::replace(&mut self.has_failed, true)
        {
            notice!("Code objects are missing: cannot write to {root}: {error}");
        }
        let (bias, bytes, flags) = (number(BIAS)?, number(BYTES)?, LOADED_BEFORE_THE_TRACE);
        let (position, place) =
            self.all.iter_mut().enumerate().find(|(_, it)| it.executable == 0)?;
        (place.base, place.loaded) = (number(BASE)?, Loaded { id, bias, bytes, agent, flags });
        place.executable = executable;
        self.used = self.used.max(position.wrapping_add(1));
        Some(())
    }

    /// That of the code object which holds this kernel.
    pub fn marker(&mut self, gpu: &Gpu, kernel_object: u64) -> Option<Packet> {
        let mut live = self.all.iter_mut().take(self.used).filter(|it| it.executable != 0);
        let code = live.find(|it| kernel_object.wrapping_sub(it.base) < it.loaded.bytes)?;
        if !code.marker.1.is_live() {
            code.marker = gpu.tracing.marker(code.loaded)?;
        }
        Some(code.marker.0)
    }

    /// Those of one executable, or all.
    pub fn forget(&mut self, executable: Option<u64>) {
        for code in self.all.iter_mut().take(self.used) {
            if executable.is_none_or(|it| it == code.executable) {
                code.executable = 0;
                code.marker.1.release();
            }
        }
    }
}
