//! The part of Perfetto's schema that is used. Names and tags are those of `perfetto_trace.proto`.

use prost::Message;

pub const STATE_CLEARED: u32 = 1;
pub const NEEDS_STATE: u32 = 2;

pub const SLICE_BEGIN: i32 = 1;
pub const SLICE_END: i32 = 2;
pub const INSTANT: i32 = 3;
pub const COUNTER: i32 = 4;

pub const UNIT_SIZE_BYTES: i32 = 3;

/// The schema is proto2, in which each single field is optional.
macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = ($($encoding:tt)*)),* $(,)? })*) => {$(
        #[derive(Message)]
        pub struct $name { $(#[prost($($encoding)*)] pub $field: $type),* }
    )*};
}

messages! {
    // Traces that follow each other are one trace, so each packet is written as one.
    Trace { packet: Option<TracePacket> = (message, optional, tag = "1") }
    TracePacket {
        timestamp: Option<u64> = (uint64, optional, tag = "8"),
        trusted_packet_sequence_id: Option<u32> = (uint32, optional, tag = "10"),
        track_event: Option<TrackEvent> = (message, optional, tag = "11"),
        interned_data: Option<InternedData> = (message, optional, tag = "12"),
        sequence_flags: Option<u32> = (uint32, optional, tag = "13"),
        track_descriptor: Option<TrackDescriptor> = (message, optional, tag = "60"),
    }
    TrackDescriptor {
        uuid: Option<u64> = (uint64, optional, tag = "1"),
        name: Option<String> = (string, optional, tag = "2"),
        process: Option<ProcessDescriptor> = (message, optional, tag = "3"),
        thread: Option<ThreadDescriptor> = (message, optional, tag = "4"),
        parent_uuid: Option<u64> = (uint64, optional, tag = "5"),
        counter: Option<CounterDescriptor> = (message, optional, tag = "8"),
    }
    ProcessDescriptor {
        pid: Option<i32> = (int32, optional, tag = "1"),
        process_name: Option<String> = (string, optional, tag = "6"),
    }
    ThreadDescriptor {
        pid: Option<i32> = (int32, optional, tag = "1"),
        tid: Option<i64> = (int64, optional, tag = "2"),
        thread_name: Option<String> = (string, optional, tag = "5"),
    }
    CounterDescriptor { unit: Option<i32> = (int32, optional, tag = "3") }
    TrackEvent {
        category_iids: Vec<u64> = (uint64, repeated, packed = "false", tag = "3"),
        debug_annotations: Vec<DebugAnnotation> = (message, repeated, tag = "4"),
        kind: Option<i32> = (int32, optional, tag = "9"),
        name_iid: Option<u64> = (uint64, optional, tag = "10"),
        track_uuid: Option<u64> = (uint64, optional, tag = "11"),
        counter_value: Option<i64> = (int64, optional, tag = "30"),
        flow_ids: Vec<u64> = (fixed64, repeated, packed = "false", tag = "47"),
    }
    DebugAnnotation {
        name_iid: Option<u64> = (uint64, optional, tag = "1"),
        bool_value: Option<bool> = (bool, optional, tag = "2"),
        uint_value: Option<u64> = (uint64, optional, tag = "3"),
        int_value: Option<i64> = (int64, optional, tag = "4"),
        double_value: Option<f64> = (double, optional, tag = "5"),
        string_value: Option<String> = (string, optional, tag = "6"),
        pointer_value: Option<u64> = (uint64, optional, tag = "7"),
        dict_entries: Vec<DebugAnnotation> = (message, repeated, tag = "11"),
    }
    InternedData {
        event_categories: Vec<InternedName> = (message, repeated, tag = "1"),
        event_names: Vec<InternedName> = (message, repeated, tag = "2"),
        debug_annotation_names: Vec<InternedName> = (message, repeated, tag = "3"),
    }
    InternedName {
        iid: Option<u64> = (uint64, optional, tag = "1"),
        name: Option<String> = (string, optional, tag = "2"),
    }
}
