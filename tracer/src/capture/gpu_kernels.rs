//! Tells the stream what each dispatched kernel object is, the first time and when that changes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::accelerators::amd::aql::Packet;
use crate::base::cache::Cache;
use crate::catalog::{Api, Kind, Step};
use crate::inspect::AddressSpace;
use crate::model::event::{Metadata, ProbeEvent, ProcessId};
use crate::model::gpu_kernel::GpuKernel;

const MAX_CACHED: usize = 65536;

#[derive(Default)]
pub struct GpuKernels {
    told: FxHashMap<u64, Arc<GpuKernel>>,
    /// Those looked up since code was last loaded or unloaded.
    checked: Cache<u64, (), MAX_CACHED>,
    last_unload_ns: u64,
}

impl GpuKernels {
    pub fn explain(
        &mut self,
        process: ProcessId,
        space: &AddressSpace,
        api: &Api,
        event: &ProbeEvent,
    ) -> Vec<Metadata> {
        if api.kind == Kind::Code {
            self.checked.clear();
            if api.step == Some(Step::Unload) {
                self.last_unload_ns = self.last_unload_ns.max(event.time_ns);
            }
            // The buffer that it came from may be freed soon.
            if event.is_exit && space.gpu_code.scanned_ns() < event.time_ns {
                space.gpu_code.scan(space);
            }
        }
        let mut metadata = |packet: Packet| {
            let address = packet.kernel_object();
            let kernel =
                packet.is_dispatch().then(|| self.news(space, address, event.time_ns))??;
            Some(Metadata::GpuKernel { process, address, kernel })
        };
        match api.kind {
            Kind::Doorbell => {
                Packet::announced(event).filter_map(|(_, packet)| metadata(packet)).collect()
            }
            Kind::Report => Packet::reported(event).and_then(metadata).into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// `None` if the stream knows all there is to know.
    fn news(
        &mut self,
        space: &AddressSpace,
        address: u64,
        time_ns: u64,
    ) -> Option<Option<Arc<GpuKernel>>> {
        if self.checked.contains(&address) {
            return None;
        }
        self.checked.put(address, ());
        let code = &space.gpu_code;
        let find = || code.kernel_at(address, time_ns, self.last_unload_ns);
        let rescan = || (code.scanned_ns() < time_ns).then(|| code.scan(space))?;
        let found = find().or_else(|| rescan().and_then(|()| find()));
        let earlier = self.told.remove(&address);
        let found = found.filter(|_| self.told.len() < MAX_CACHED);
        self.told.extend(found.clone().map(|kernel| (address, kernel)));
        (found != earlier).then_some(found)
    }
}
