//! How a vendor describes the activity records of its profiler.

use std::sync::Arc;

use npu_trace_common::{MAX_BLOBS, RecordText};

use super::Type;
use super::enums::EnumType;

#[derive(Debug)]
pub struct Profiler {
    pub name: &'static str,
    /// The domain of its own APIs.
    pub domain: &'static str,
    pub layouts: &'static [Layout],
    /// If not, the times of its copies and fills are the host's.
    pub times_copies_on_device: bool,
    /// All records of one kernel have the same name pointer, so the name is read only once.
    pub shares_kernel_names: bool,
}

#[derive(Debug)]
pub struct Layout {
    /// The values of the `u32` that a record starts with.
    pub ids: &'static [u8],
    pub kind: &'static str,
    /// The name, type and offset of each field.
    pub fields: &'static [(&'static str, Field, usize)],
}

#[derive(Clone, Copy, Debug)]
pub enum Field {
    Plain(Type),
    Byte,
    ByteEnum(&'static EnumType),
    /// A pointer to a string, which the probes send as the blob with this index.
    Text(usize),
}

pub const SHORT: Field = Field::Plain(Type::U16);
pub const INT: Field = Field::Plain(Type::U32);
pub const LONG: Field = Field::Plain(Type::U64);

impl Profiler {
    pub fn layout(&self, record: &[u8]) -> Option<&'static Layout> {
        let id = u8::try_from(crate::base::bytes::little_endian(record, 0, 4)?).ok()?;
        self.layouts.iter().find(|layout| layout.ids.contains(&id))
    }

    /// Whether records of this kind hold the device's times.
    pub fn has_device_times(&self, kind: &str) -> bool {
        matches!(kind, "kernel" | "communication" | "graph")
            || (self.times_copies_on_device && matches!(kind, "copy" | "memset"))
    }

    pub fn shares_texts(&self, layout: &Layout) -> bool {
        self.shares_kernel_names && layout.kind == "kernel"
    }

    pub fn record_texts(&self) -> [RecordText; 4] {
        let texts = self.layouts.iter().flat_map(|layout| {
            let shared = self.shares_texts(layout).into();
            layout.ids.iter().flat_map(move |&record_kind| {
                layout.texts().map(move |(blob, offset)| RecordText {
                    record_kind,
                    offset: offset as u8,
                    blob: blob as u8,
                    shared,
                })
            })
        });
        let mut texts = texts.chain(std::iter::repeat(RecordText::default()));
        std::array::from_fn(|_| texts.next().unwrap_or_default())
    }
}

impl Layout {
    /// The blob and the offset of each string.
    pub fn texts(&self) -> impl Iterator<Item = (usize, usize)> {
        self.fields.iter().filter_map(|&(_, field, offset)| match field {
            Field::Text(blob) => Some((blob, offset)),
            _ => None,
        })
    }
}

/// A record as the probes sent it: its bytes, then its strings.
pub type RecordBlobs = [Option<Arc<[u8]>>; MAX_BLOBS];
