//! The enums of CUDA, NCCL and CUPTI.

use crate::catalog::enums::{D2D, D2H, EnumType, H2D, H2H};

pub const CUDA_COPY: EnumType = EnumType::new("cuda_copy", &[H2H, H2D, D2H, D2D, "default"]);

pub const CUDA_LOCATION: EnumType =
    EnumType::new("cuda_location", &["", "device", "host", "host_numa", "host_numa_current"]);

pub const CUDA_MEMORY_TYPE: EnumType =
    EnumType::new("cuda_memory_type", &["", "host", "device", "array", "unified"]);

#[rustfmt::skip]
pub const NCCL_TYPE: EnumType = EnumType::new("nccl_type", &[
    "int8", "uint8", "int32", "uint32", "int64", "uint64", "fp16", "fp32", "fp64",
    "bf16", "fp8e4m3", "fp8e5m2",
]);

pub const NCCL_OP: EnumType = EnumType::new("nccl_op", &["sum", "prod", "max", "min", "avg"]);

#[rustfmt::skip]
pub const CUPTI_KIND: EnumType = EnumType::new("cupti_kind", &[
    "", "memcpy", "memset", "kernel", "driver", "runtime", "event", "metric", "device",
    "context", "concurrent_kernel", "name", "marker", "marker_data", "source_locator",
    "global_access", "branch", "overhead", "cdp_kernel", "preemption", "environment",
    "event_instance", "memcpy2", "metric_instance", "instruction_execution",
    "unified_memory_counter", "function", "module", "device_attribute", "shared_access",
    "pc_sampling", "pc_sampling_record_info", "instruction_correlation", "openacc_data",
    "openacc_launch", "openacc_other", "cuda_event", "stream", "synchronization",
    "external_correlation", "nvlink", "instantaneous_event",
    "instantaneous_event_instance", "instantaneous_metric",
    "instantaneous_metric_instance", "memory", "pcie", "openmp", "internal_launch_api",
    "memory2", "memory_pool", "graph_trace", "jit",
]);

pub const CUPTI_COPY: EnumType =
    EnumType::new("cupti_copy", &["", H2D, D2H, H2D, D2H, D2D, D2D, D2D, D2D, H2H, D2D]);
