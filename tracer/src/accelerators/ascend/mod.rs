//! Huawei Ascend: CANN's runtime, its operators, HCCL and MSPTI.

mod enums;
mod mspti;
pub mod structs;

use crate::catalog::results::ErrorTable;
use crate::catalog::{Operators, Vendor};

static ERRORS: [ErrorTable; 3] = [
    ErrorTable::new("acl", include_str!("errors/acl.txt")),
    ErrorTable::new("hccl", include_str!("errors/hccl.txt")),
    ErrorTable::new("mspti", include_str!("errors/mspti.txt")),
];

pub static VENDOR: Vendor = Vendor {
    name: "Ascend",
    rows: &[
        include_str!("rows/acl.apis"),
        include_str!("rows/hccl.apis"),
        include_str!("rows/heap.apis"),
        include_str!("rows/tools.apis"),
    ],
    domains: &["acl", "aclnn", "hccl", "mstx", "mspti", "shmem", "hybm"],
    errors: &ERRORS,
    enums: &[
        enums::ACL_COPY,
        enums::ACL_LOCATION,
        enums::HCCL_TYPE,
        enums::HCCL_OP,
        enums::MSPTI_KIND,
    ],
    elements: &[structs::HCCL_ITEM, structs::ACL_COPY_ATTRIBUTE],
    operators: Some(Operators {
        prefix: "aclnn",
        first_phase_suffix: "GetWorkspaceSize",
        domain: "aclnn",
        first_phase_row: "(workspace_bytes: *u64, executor: *ptr) prepare hot",
        row: "(workspace: ptr, workspace_bytes: u64, executor: ptr, stream: ptr) operator",
        result: "acl",
    }),
    profiler: Some(&mspti::PROFILER),
    queue: None,
    device_file: "/dev/davinci",
    visible_devices_variable: "ASCEND_RT_VISIBLE_DEVICES",
};

/// A preloaded MSPTI defines the runtime's names too, and is not the runtime.
pub const INTERPOSER: (&str, &str) = ("msptiActivityGetNextRecord", "mspti");

/// The library that runs Ascend's operators, and launches their kernels through the public runtime.
pub const OPERATOR_EXECUTOR: &str = "libnnopbase.so";
