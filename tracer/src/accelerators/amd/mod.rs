//! AMD: HIP, the HSA runtime under it, and hardware counters. RCCL has NCCL's rows.

pub mod aql;
pub mod code_object;
pub mod counters;

use crate::catalog::results::ErrorTable;
use crate::catalog::{Api, Vendor};

static ERRORS: [ErrorTable; 2] = [
    ErrorTable::new("hsa", include_str!("errors/hsa.txt")),
    ErrorTable::new("hip", include_str!("errors/hip.txt")),
];

pub static VENDOR: Vendor = Vendor {
    name: "AMD",
    rows: &[include_str!("rows/hsa.apis"), include_str!("rows/hip.apis")],
    domains: &["hsa", "hip", "roctx"],
    errors: &ERRORS,
    enums: &[],
    elements: &[],
    operators: None,
    profiler: None,
    queue: Some(aql::QUEUE_LAYOUT),
    // All devices are behind this one file, so it never has a number.
    device_file: "/dev/kfd",
    visible_devices_variable: "HIP_VISIBLE_DEVICES",
};

/// The domain whose calls are what a program sees of a dispatch.
pub const LAUNCHER_DOMAIN: &str = "hip";

/// RCCL has the names of this domain, so in a process with a sign of AMD they are AMD's.
pub const BORROWED_DOMAIN: &str = "nccl";

/// Whether only a process on AMD's devices has this API.
pub fn is_own(api: &Api) -> bool {
    VENDOR.domains.contains(&&*api.domain) || &*api.name == "ncclAllToAllv"
}
