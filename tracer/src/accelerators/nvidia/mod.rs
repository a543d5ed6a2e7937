//! NVIDIA: CUDA's driver and runtime, NCCL and CUPTI.

mod cupti;
mod enums;

use crate::catalog::Vendor;
use crate::catalog::results::ErrorTable;

static ERRORS: [ErrorTable; 4] = [
    ErrorTable::new("cuda_driver", include_str!("errors/cuda_driver.txt")),
    ErrorTable::new("cuda_runtime", include_str!("errors/cuda_runtime.txt")),
    ErrorTable::new("cupti", include_str!("errors/cupti.txt")),
    ErrorTable::new("nccl", include_str!("errors/nccl.txt")),
];

pub static VENDOR: Vendor = Vendor {
    name: "NVIDIA",
    rows: &[
        include_str!("rows/cuda.apis"),
        include_str!("rows/cudart.apis"),
        include_str!("rows/cupti.apis"),
        include_str!("rows/nccl.apis"),
    ],
    domains: &["cuda", "cudart", "cupti", "nccl"],
    errors: &ERRORS,
    enums: &[
        enums::CUDA_COPY,
        enums::CUDA_LOCATION,
        enums::CUDA_MEMORY_TYPE,
        enums::NCCL_TYPE,
        enums::NCCL_OP,
        enums::CUPTI_KIND,
    ],
    elements: &[],
    operators: None,
    profiler: Some(&cupti::PROFILER),
    queue: None,
    device_file: "/dev/nvidia",
    visible_devices_variable: "CUDA_VISIBLE_DEVICES",
};

/// What a null stream means in a `_ptsz` call. Each thread has its own stream under this handle.
pub const PER_THREAD_STREAM: u64 = 2;
