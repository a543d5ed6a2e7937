//! The part of Perfetto's schema that is used. Names and tags are those of `perfetto_trace.proto`.
//!
//! Rare messages are structs. Those that every call needs are written field by field, since to
//! build, measure and drop their structs would take longer than all the rest of the export.

use prost::Message;
use prost::encoding::{self, WireType};

/// Traces that follow each other are one trace, so each packet is written as a trace of its own.
pub mod trace {
    pub const PACKET: u32 = 1;
}

pub mod trace_packet {
    pub const TIMESTAMP: u32 = 8;
    pub const TRUSTED_PACKET_SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const TRACK_DESCRIPTOR: u32 = 60;
}

pub mod track_event {
    pub const CATEGORY_IIDS: u32 = 3;
    pub const DEBUG_ANNOTATIONS: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const COUNTER_VALUE: u32 = 30;
    pub const FLOW_IDS: u32 = 47;
}

pub mod debug_annotation {
    pub const NAME_IID: u32 = 1;
    pub const BOOL_VALUE: u32 = 2;
    pub const UINT_VALUE: u32 = 3;
    pub const INT_VALUE: u32 = 4;
    pub const DOUBLE_VALUE: u32 = 5;
    pub const STRING_VALUE: u32 = 6;
    pub const POINTER_VALUE: u32 = 7;
    pub const DICT_ENTRIES: u32 = 11;
}

/// The sequence flags of a packet.
pub const STATE_CLEARED: u64 = 1;
pub const NEEDS_STATE: u64 = 2;

pub const UNIT_SIZE_BYTES: i32 = 3;

#[derive(Clone, Copy)]
pub enum EventType {
    SliceBegin = 1,
    SliceEnd = 2,
    Instant = 3,
    Counter = 4,
}

/// The schema is proto2, in which each single field is optional.
macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = ($($encoding:tt)*)),* $(,)? })*) => {$(
        #[derive(Message)]
        pub struct $name { $(#[prost($($encoding)*)] pub $field: $type),* }
    )*};
}

messages! {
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

/// Appends a field that is an unsigned integer or a bool, or a signed one that was cast.
#[inline(always)]
pub fn integer(out: &mut Vec<u8>, tag: u32, value: u64) {
    encoding::uint64::encode(tag, &value, out);
}

/// Appends a field that is a string or a message, whose content `write` appends.
#[inline(always)]
pub fn delimited(out: &mut Vec<u8>, tag: u32, write: impl FnOnce(&mut Vec<u8>)) {
    encoding::encode_key(tag, WireType::LengthDelimited, out);
    // The length comes before the content. It is not known yet, but mostly fits into one byte.
    out.push(0);
    let start = out.len();
    write(out);
    let length = out.len() - start;
    if length < 0x80 {
        out[start - 1] = length as u8;
    } else {
        widen_length(out, start);
    }
}

/// Writes the length of what follows `start` in place of the one byte that was left for it.
fn widen_length(out: &mut Vec<u8>, start: usize) {
    let end = out.len();
    let length = end - start;
    let extra_bytes = prost::length_delimiter_len(length) - 1;
    out.resize(end + extra_bytes, 0);
    out.copy_within(start..end, start + extra_bytes);
    encoding::encode_varint(length as u64, &mut &mut out[start - 1..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delimited_field_of_any_length_is_what_prost_writes() {
        for length in [0, 1, 127, 128, 129, 16383, 16384, 100_000] {
            let name: String = ('a'..='z').cycle().take(length).collect();
            let mut written = Vec::new();
            integer(&mut written, 1, 300);
            delimited(&mut written, 2, |out| out.extend_from_slice(name.as_bytes()));
            assert_eq!(written, InternedName { iid: Some(300), name: Some(name) }.encode_to_vec());
        }
    }
}
