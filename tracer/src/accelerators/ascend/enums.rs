//! The enums of CANN.

use crate::catalog::enums::{D2D, D2H, EnumType, H2D, H2H};

pub const ACL_COPY: EnumType =
    EnumType::new("acl_copy", &[H2H, H2D, D2H, D2D, "default", H2D, D2D, D2D]);

pub const ACL_LOCATION: EnumType =
    EnumType::new("acl_location", &["host", "device", "unregistered", "managed", "host_numa"]);

#[rustfmt::skip]
pub const HCCL_TYPE: EnumType = EnumType::new("hccl_type", &[
    "int8", "int16", "int32", "fp16", "fp32", "int64", "uint64", "uint8", "uint16",
    "uint32", "fp64", "bf16", "int128", "", "hif8", "fp8e4m3", "fp8e5m2", "fp8e8m0",
]);

pub const HCCL_OP: EnumType = EnumType::new("hccl_op", &["sum", "prod", "max", "min"]);

#[rustfmt::skip]
pub const MSPTI_KIND: EnumType = EnumType::new("mspti_kind", &[
    "", "marker", "kernel", "api", "hccl", "memory", "memset", "memcpy",
    "external_correlation", "communication", "acl_api", "node_api", "runtime_api",
]);

pub const MSPTI_COPY: EnumType = EnumType::new("mspti_copy", &["", H2H, H2D, D2H, D2D]);
