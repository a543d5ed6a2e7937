//! The layouts of MSPTI's activity records.

use super::enums;
use crate::catalog::Type::{Enum, Pointer};
use crate::catalog::profiler::Field::{Byte, Plain, Text};
use crate::catalog::profiler::{INT, LONG, Layout, Profiler};

pub const PROFILER: Profiler = Profiler {
    name: "MSPTI",
    domain: "mspti",
    layouts: LAYOUTS,
    times_copies_on_device: false,
    shares_kernel_names: false,
};

#[rustfmt::skip]
const LAYOUTS: &[Layout] = &[
    Layout { ids: &[2], kind: "kernel", fields: &[
        ("start", LONG, 4), ("end", LONG, 12), ("device", INT, 20), ("stream", INT, 24),
        ("correlation_id", LONG, 28), ("name", Text(1), 44),
    ]},
    Layout { ids: &[9], kind: "communication", fields: &[
        ("data_type", Plain(Enum(&enums::HCCL_TYPE)), 4), ("count", LONG, 8), ("device", INT, 16),
        ("stream", INT, 20), ("start", LONG, 24), ("end", LONG, 32), ("name", Text(1), 48),
        ("communicator_name", Text(2), 56), ("correlation_id", LONG, 64),
    ]},
    Layout { ids: &[1], kind: "marker", fields: &[
        ("flags", INT, 4), ("source_kind", INT, 8), ("timestamp", LONG, 12), ("id", LONG, 20),
        ("name", Text(1), 36),
    ]},
    Layout { ids: &[3, 10, 11, 12], kind: "api", fields: &[
        ("start", LONG, 4), ("end", LONG, 12), ("process_id", INT, 20), ("thread_id", INT, 24),
        ("correlation_id", LONG, 28),
    ]},
    Layout { ids: &[5], kind: "memory", fields: &[
        ("operation", INT, 4), ("memory_kind", INT, 8), ("correlation_id", LONG, 12),
        ("start", LONG, 20), ("end", LONG, 28), ("address", Plain(Pointer), 36),
        ("bytes", LONG, 44), ("process_id", INT, 52), ("device", INT, 56), ("stream", INT, 60),
    ]},
    Layout { ids: &[6], kind: "memset", fields: &[
        ("value", INT, 4), ("bytes", LONG, 8), ("start", LONG, 16), ("end", LONG, 24),
        ("device", INT, 32), ("stream", INT, 36), ("correlation_id", LONG, 40), ("async", Byte, 48),
    ]},
    Layout { ids: &[7], kind: "copy", fields: &[
        ("direction", Plain(Enum(&enums::MSPTI_COPY)), 4), ("bytes", LONG, 8), ("start", LONG, 16),
        ("end", LONG, 24), ("device", INT, 32), ("stream", INT, 36), ("correlation_id", LONG, 40),
        ("async", Byte, 48),
    ]},
    Layout { ids: &[8], kind: "external_correlation", fields: &[
        ("external_kind", INT, 4), ("external_id", LONG, 8), ("correlation_id", LONG, 16),
    ]},
];
