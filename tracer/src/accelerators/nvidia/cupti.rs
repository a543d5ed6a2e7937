//! The layouts of CUPTI's activity records, from 11.8 to 13.x.

use super::enums;
use crate::catalog::Type::{Dim3, Pointer};
use crate::catalog::profiler::Field::{Byte, ByteEnum, Plain, Text};
use crate::catalog::profiler::{INT, LONG, Layout, Profiler, SHORT};

pub const PROFILER: Profiler = Profiler {
    name: "CUPTI",
    domain: "cupti",
    layouts: LAYOUTS,
    times_copies_on_device: true,
    shares_kernel_names: true,
};

#[rustfmt::skip]
const LAYOUTS: &[Layout] = &[
    Layout { ids: &[3, 10], kind: "kernel", fields: &[
        ("registers", SHORT, 6), ("start", LONG, 16), ("end", LONG, 24), ("device", INT, 40),
        ("context", INT, 44), ("stream", INT, 48), ("grid", Plain(Dim3), 52),
        ("block", Plain(Dim3), 64), ("static_shared_bytes", INT, 76),
        ("dynamic_shared_bytes", INT, 80), ("correlation_id", INT, 92), ("name", Text(1), 104),
        ("queued", LONG, 120), ("submitted", LONG, 128), ("graph_node_id", LONG, 144),
        ("graph_id", INT, 156),
    ]},
    Layout { ids: &[1], kind: "copy", fields: &[
        ("direction", ByteEnum(&enums::CUPTI_COPY), 4), ("copy_kind", Byte, 4),
        ("src_kind", Byte, 5), ("dst_kind", Byte, 6), ("bytes", LONG, 8), ("start", LONG, 16),
        ("end", LONG, 24), ("device", INT, 32), ("context", INT, 36), ("stream", INT, 40),
        ("correlation_id", INT, 44), ("runtime_correlation_id", INT, 48),
        ("graph_node_id", LONG, 64), ("graph_id", INT, 72),
    ]},
    Layout { ids: &[22], kind: "copy", fields: &[
        ("direction", ByteEnum(&enums::CUPTI_COPY), 4), ("copy_kind", Byte, 4),
        ("src_kind", Byte, 5), ("dst_kind", Byte, 6), ("bytes", LONG, 8), ("start", LONG, 16),
        ("end", LONG, 24), ("device", INT, 32), ("context", INT, 36), ("stream", INT, 40),
        ("src_device", INT, 44), ("dst_device", INT, 52), ("correlation_id", INT, 60),
    ]},
    Layout { ids: &[2], kind: "memset", fields: &[
        ("value", INT, 4), ("bytes", LONG, 8), ("start", LONG, 16), ("end", LONG, 24),
        ("device", INT, 32), ("context", INT, 36), ("stream", INT, 40),
        ("correlation_id", INT, 44), ("memory_kind", SHORT, 50), ("graph_id", INT, 72),
    ]},
    Layout { ids: &[49], kind: "memory", fields: &[
        ("operation", INT, 4), ("memory_kind", INT, 8), ("correlation_id", INT, 12),
        ("address", Plain(Pointer), 16), ("bytes", LONG, 24), ("timestamp", LONG, 32),
        ("process_id", INT, 48), ("device", INT, 52), ("context", INT, 56), ("stream", INT, 60),
        ("async", INT, 72),
    ]},
    Layout { ids: &[4, 5], kind: "api", fields: &[
        ("cbid", INT, 4), ("start", LONG, 8), ("end", LONG, 16), ("process_id", INT, 24),
        ("thread_id", INT, 28), ("correlation_id", INT, 32), ("return_value", INT, 36),
    ]},
    Layout { ids: &[12], kind: "marker", fields: &[
        ("flags", INT, 4), ("timestamp", LONG, 8), ("id", INT, 16), ("object_kind", INT, 20),
        ("name", Text(1), 40), ("domain", Text(2), 48),
    ]},
    Layout { ids: &[38], kind: "synchronization", fields: &[
        ("type", INT, 4), ("start", LONG, 8), ("end", LONG, 16), ("correlation_id", INT, 24),
        ("context", INT, 28), ("stream", INT, 32),
    ]},
    Layout { ids: &[39], kind: "external_correlation", fields: &[
        ("external_kind", INT, 4), ("external_id", LONG, 8), ("correlation_id", INT, 16),
    ]},
    Layout { ids: &[51], kind: "graph", fields: &[
        ("correlation_id", INT, 4), ("start", LONG, 8), ("end", LONG, 16), ("device", INT, 24),
        ("graph_id", INT, 28), ("context", INT, 32), ("stream", INT, 36),
    ]},
];
