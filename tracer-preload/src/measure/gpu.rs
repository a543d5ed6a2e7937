//! One GPU: whether it can be measured, and what was set up for that.

use super::api::Api;
use super::aqlprofile::Library;
use super::counters::Counting;
use super::libc::read_file;
use super::settings::Settings;
use super::text::{Text, notice};
use super::thread_trace::{Functions, Tracing};

pub struct Gpu {
    /// Zero before its first queue.
    pub agent: u64,
    pub device: i32,
    pub chip: Text<65>,
    pub is_usable: bool,
    /// How many dispatches it has admitted.
    pub turns: u64,
    pub library: Library,
    pub counting: Counting,
    pub tracing: Tracing,
}

/// What there is of aqlprofile.
pub enum Loaded {
    Now(Option<Library>, Option<Functions>),
    BeforeARestart,
}

/// Says why a GPU gives only times, and is `None`.
macro_rules! refuse {
    ($gpu:expr, $($reason:tt)*) => {{
        let (device, chip) = ($gpu.device, $gpu.chip.as_str());
        let reason = format_args!($($reason)*);
        $crate::measure::text::notice!("GPU {device} ({chip}) gives only times: {reason}");
        None
    }};
}
pub(super) use refuse;

impl Gpu {
    pub fn prepare(
        &mut self,
        api: &Api,
        settings: &Settings,
        agent: u64,
        device: i32,
        loaded: Loaded,
    ) {
        (self.agent, self.device, self.chip) = (agent, device, api.chip(agent));
        self.is_usable = self.set_up(api, settings, loaded).is_some();
        let passes = self.counting.pass_count;
        if self.is_usable && passes > 1 {
            notice!(
                "The counters need {passes} passes on {}, which rotate over successive dispatches \
                 of each kernel. No kernel is run twice",
                self.chip.as_str()
            );
        }
    }

    fn set_up(&mut self, api: &Api, settings: &Settings, loaded: Loaded) -> Option<()> {
        let Loaded::Now(library, functions) = loaded else {
            return refuse!(
                self,
                "the program restarted the runtime, which aqlprofile does not survive"
            );
        };
        self.library = library.or_else(|| {
            refuse!(
                self,
                "the runtime cannot load libhsa-amd-aqlprofile64.so; install the package \
                 hsa-amd-aqlprofile, or link that name to the .so.1 in a folder on LD_LIBRARY_PATH"
            )
        })?;
        self.check_power_level(api)?;
        match settings.trace_folder {
            Some(_) => Tracing::prepare(self, settings, functions),
            None => Counting::prepare(self, api, settings),
        }
    }

    fn check_power_level(&self, api: &Api) -> Option<()> {
        const LOCATION: u32 = 0xA006;
        const DOMAIN: u32 = 0xA00F;
        if !["gfx11", "gfx12"].iter().any(|family| self.chip.as_str().starts_with(family)) {
            return Some(());
        }
        let [domain, at] =
            [DOMAIN, LOCATION].map(|it| api.agent_number(self.agent, it).unwrap_or(0));
        let (bus, slot, function) = (at >> 8 & 0xff, at >> 3 & 0x1f, at & 7);
        let path = format_args!(
            "/sys/bus/pci/devices/{domain:04x}:{bus:02x}:{slot:02x}.{function}/\
             power_dpm_force_performance_level"
        );
        if read_file(path).as_str().trim_ascii() != "auto" {
            return Some(());
        }
        refuse!(
            self,
            "at the power level auto, counters read zero and traces are empty; as root, write \
             profile_standard to {path}"
        )
    }

    pub fn release(&mut self, api: &Api) {
        self.counting.release(api);
        self.tracing.release();
        (self.agent, self.is_usable) = (0, false);
    }
}
