//! One record that the target's profiler read.

use std::sync::Arc;

use super::clock::{Clock, Clocks};
use crate::base::bytes::{little_endian, text};
use crate::catalog::call::{Call, decode_plain};
use crate::catalog::profiler::{Field, Layout, Profiler, RecordBlobs};
use crate::model::record::{
    Activity, Collective, Direction, Kernel, Memcpy, Memset, ProfilerRecord, Value,
};

pub struct Harvested {
    pub layout: &'static Layout,
    pub blobs: RecordBlobs,
    /// It came through an interface that lets the client choose its own layouts.
    pub may_be_custom: bool,
    /// Who read it, and when.
    pub tid: u32,
    pub read_ns: u64,
    pub start_ns: Option<u64>,
    pub end_ns: Option<u64>,
}

impl Harvested {
    /// The record that a call of the profiler's iterator gave, if it is of a kind that we read.
    pub fn of(call: Call, profiler: &Profiler) -> Option<Self> {
        let exit = call.exit?;
        Some(Self {
            layout: profiler.layout(exit.blobs[0].as_ref()?)?,
            blobs: exit.blobs.clone(),
            may_be_custom: call.api().name.ends_with("_v2"),
            tid: exit.tid,
            read_ns: exit.time_ns,
            start_ns: None,
            end_ns: None,
        })
    }

    fn decode(&self, field: Field, offset: usize) -> Option<Value> {
        let bytes = self.blobs[0].as_ref()?.get(offset..)?;
        match field {
            Field::Plain(value_type) => decode_plain(value_type, bytes),
            Field::Byte => little_endian(bytes, 0, 1).map(Value::Unsigned),
            Field::ByteEnum(names) => {
                Some(Value::Text(names.name((*bytes.first()?).into())?.into()))
            }
            Field::Text(blob) => Some(Value::Text(text(self.blobs[blob].as_ref()?))),
        }
    }

    fn value(&self, name: &str) -> Option<Value> {
        let &(_, field, offset) = self.layout.fields.iter().find(|field| field.0 == name)?;
        self.decode(field, offset)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        let Value::Unsigned(number) = self.value(name)? else { return None };
        Some(number)
    }

    pub fn text(&self, name: &str) -> Option<Arc<str>> {
        let Value::Text(text) = self.value(name)? else { return None };
        Some(text)
    }

    pub fn dim3(&self, name: &str) -> Option<[u32; 3]> {
        let Value::List(sizes) = self.value(name)? else { return None };
        let size = |axis: usize| match sizes.get(axis) {
            Some(Value::Unsigned(size)) => *size as u32,
            _ => 0,
        };
        Some(std::array::from_fn(size))
    }

    /// In another layout our offsets read nonsense. The times must have been converted.
    pub fn is_plausible(&self) -> bool {
        let is_timed = self.start_ns.is_some() || self.number("start").unwrap_or(0) == 0;
        let is_sized = |name| self.dim3(name).is_none_or(|sizes| !sizes.contains(&0));
        is_timed
            && self.number("start") <= self.number("end")
            && is_sized("grid")
            && is_sized("block")
    }

    /// Sets the two times, and gives the clock that they were on. Zero means "not timed".
    pub fn convert_times(&mut self, clocks: &Clocks) -> Option<Clock> {
        let time = |name| self.number(name).or(self.number("timestamp")).filter(|&time| time != 0);
        let start = time("start")?;
        let end = time("end")?;
        let clock = clocks.guess(start, self.read_ns)?;
        self.start_ns = clocks.convert(clock, start);
        self.end_ns = clocks.convert(clock, end).max(self.start_ns);
        Some(clock)
    }

    pub fn to_record(&self, profiler: &Profiler) -> ProfilerRecord {
        let named = |&(name, field, offset)| (name, self.decode(field, offset).unwrap_or_default());
        ProfilerRecord {
            profiler: profiler.name,
            kind: self.layout.kind,
            start_ns: self.start_ns,
            end_ns: self.end_ns,
            fields: self.layout.fields.iter().map(named).collect(),
        }
    }

    /// The work as far as the record alone describes it.
    pub fn to_activity(
        &self,
        demangled: &mut impl FnMut(Arc<str>) -> Arc<str>,
    ) -> Option<Activity> {
        let bytes = self.number("bytes");
        Some(match self.layout.kind {
            "kernel" => {
                let name = self.text("name").map_or_else(|| "(no name)".into(), demangled);
                let shared_bytes = self.number("dynamic_shared_bytes");
                let mut kernel = Kernel { name, shared_bytes, ..Default::default() };
                kernel.set_shape(self.dim3("grid"), self.dim3("block"));
                Activity::Kernel(kernel)
            }
            "copy" => {
                let direction = self.text("direction").and_then(|name| Direction::from_name(&name));
                let direction = direction.unwrap_or_default();
                Activity::Copy(Memcpy {
                    bytes,
                    direction,
                    asynchronous: true,
                    ..Default::default()
                })
            }
            "memset" => {
                let value = self.value("value").unwrap_or_default();
                Activity::Memset(Memset { bytes, value, asynchronous: true, ..Default::default() })
            }
            "communication" => Activity::Collective(Collective {
                name: self.text("name").unwrap_or_default(),
                count: self.number("count"),
                ..Default::default()
            }),
            _ => return None,
        })
    }
}
