//! What a trace consists of, as users and the exports see it.
//!
//! Times are nanoseconds on the traced host's `CLOCK_MONOTONIC`. What is not known is `None`.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::counters::{Reading, by_name};

/// One call, or something that a call caused.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Record {
    /// What happened.
    #[serde(flatten)]
    pub activity: Activity,
    /// The process, as the tracer's PID namespace numbers it.
    pub pid: u32,
    /// The thread that made the call.
    pub tid: Option<u32>,
    /// Unique to a call within a trace. An activity has that of the call that caused it.
    pub correlation_id: Option<u64>,
}

/// The kinds of [`Record`]. The fields of each are those of docs/formats.md.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activity {
    /// A call that has ended.
    Call(Call),
    /// An allocation or a free.
    Memory(Memory),
    /// A copy.
    Copy(Memcpy),
    /// A fill.
    Memset(Memset),
    /// One execution of a kernel or operator.
    Kernel(Kernel),
    /// A collective, send or receive.
    Collective(Collective),
    /// A mark or range that the program set.
    Marker(Marker),
    /// A record that the target's own profiler read.
    Profiler(ProfilerRecord),
}

/// Declares the payload of an [`Activity`], which later versions may add fields to.
/// Fields after a semicolon are exported, and are no part of the library's interface.
macro_rules! payloads {
    ($($(#[$doc:meta])* $name:ident {
        $($(#[$serde:meta])* $field:ident: $type:ty),* $(,)?
        $(; $($(#[$inner_serde:meta])* $inner:ident: $inner_type:ty,)*)?
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, Serialize)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "docs/formats.md describes the fields")]
        pub struct $name {
            $($(#[$serde])* pub $field: $type,)*
            $($($(#[$inner_serde])* pub(crate) $inner: $inner_type,)*)?
        }
    )*};
}

payloads! {
    /// A call to a traced function. `end_ns` is `None` if its return was not seen.
    Call {
        name: Arc<str>, domain: Arc<str>, parent_id: Option<u64>, prepared_by: Option<u64>,
        start_ns: u64, end_ns: Option<u64>, result: Value, error: Option<Arc<str>>,
        #[serde(serialize_with = "as_object")] args: Vec<(Arc<str>, Value)>,
        device: Option<u32>, stream: Option<Handle>, captured: bool,
        #[serde(flatten)] stacks: Option<Arc<crate::model::frames::Stacks>>,
    }
    /// An allocation or a free that succeeded.
    Memory {
        operation: &'static str, kind: MemoryKind, address: Option<Handle>, bytes: Option<u64>,
        device: Option<u32>, stream: Option<Handle>, time_ns: u64,
    }
    /// Where and when work on a stream was asked for, and when the device did it.
    Execution {
        device: Option<u32>, stream: Option<Handle>, start_ns: Option<u64>, end_ns: Option<u64>,
        device_start_ns: Option<u64>, device_end_ns: Option<u64>,
        profiler_correlation_id: Option<u64>, join: Option<&'static str>,
    }
    /// A copy that was not captured into a graph.
    Memcpy {
        bytes: Option<u64>, direction: Direction, #[serde(rename = "async")] asynchronous: bool,
        #[serde(flatten)] execution: Execution,
    }
    /// A fill that was not captured into a graph.
    Memset {
        bytes: Option<u64>, value: Value, #[serde(rename = "async")] asynchronous: bool,
        #[serde(flatten)] execution: Execution,
    }
    /// One execution. `grid` is in blocks and `global_size` in work-items.
    Kernel {
        name: Arc<str>, grid: Option<[u32; 3]>, block: Option<[u32; 3]>,
        global_size: Option<[u64; 3]>, shared_bytes: Option<u64>,
        #[serde(flatten)] execution: Execution, #[serde(flatten)] dispatch: Option<Box<Dispatch>>,
    }
    /// What an AMD kernel's dispatch packet and descriptor add. Registers are those allocated.
    Dispatch {
        queue: u64, queue_index: u64, kernel_object: Option<Handle>, scratch_bytes: u32,
        arch_vgprs: Option<u32>, agprs: Option<u32>, sgprs: Option<u32>, wave_size: Option<u32>,
        target: Option<Arc<str>>;
        #[serde(serialize_with = "by_name", skip_serializing_if = "Vec::is_empty")]
        counters: Vec<Reading>,
        #[serde(skip_serializing_if = "Option::is_none")] thread_trace: Option<ThreadTrace>,
    }
    /// A collective, send or receive that was enqueued.
    Collective {
        name: Arc<str>, communicator: Option<Handle>, communicator_id: Option<Handle>,
        rank: Option<u32>, sequence: Option<u64>, sequence_from: Option<&'static str>,
        bytes: Option<u64>, count: Option<u64>, data_type: Option<&'static str>,
        peer: Option<u32>, root: Option<u32>, #[serde(flatten)] execution: Execution,
    }
    /// A mark, whose two times are equal, or a range.
    Marker { text: Option<Arc<str>>, start_ns: u64, end_ns: Option<u64> }
    /// A record of CUPTI or MSPTI, with its fields as they were and its times on our clock.
    ProfilerRecord {
        profiler: &'static str, kind: &'static str, start_ns: Option<u64>, end_ns: Option<u64>,
        #[serde(serialize_with = "as_object")] fields: Vec<(&'static str, Value)>,
    }
}

/// The files that the HSA helper wrote for a dispatch.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct ThreadTrace {
    /// The last number in their names.
    pub dispatch: u64,
    pub files: u64,
    pub bytes: u64,
    pub buffer_full: bool,
}

pub(crate) fn as_object<S: Serializer>(
    pairs: &[(impl Serialize, Value)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}

impl Activity {
    /// The record's `type` in exports, such as `"kernel"`.
    pub fn kind(&self) -> &'static str {
        Self::KINDS[match self {
            Self::Call(_) => 0,
            Self::Memory(_) => 1,
            Self::Copy(_) => 2,
            Self::Memset(_) => 3,
            Self::Kernel(_) => 4,
            Self::Collective(_) => 5,
            Self::Marker(_) => 6,
            Self::Profiler(_) => 7,
        }]
    }

    pub(crate) const KINDS: [&str; 8] =
        ["call", "memory", "copy", "memset", "kernel", "collective", "marker", "profiler"];

    pub(crate) fn execution(&self) -> Option<&Execution> {
        match self {
            Self::Copy(Memcpy { execution, .. })
            | Self::Memset(Memset { execution, .. })
            | Self::Kernel(Kernel { execution, .. })
            | Self::Collective(Collective { execution, .. }) => Some(execution),
            _ => None,
        }
    }

    pub(crate) fn execution_mut(&mut self) -> Option<&mut Execution> {
        match self {
            Self::Copy(Memcpy { execution, .. })
            | Self::Memset(Memset { execution, .. })
            | Self::Kernel(Kernel { execution, .. })
            | Self::Collective(Collective { execution, .. }) => Some(execution),
            _ => None,
        }
    }
}

impl Kernel {
    pub(crate) fn counters(&self) -> &[Reading] {
        self.dispatch.as_ref().map_or(&[], |dispatch| &dispatch.counters)
    }

    pub(crate) fn set_shape(&mut self, grid: Option<[u32; 3]>, block: Option<[u32; 3]>) {
        (self.grid, self.block) = (grid, block);
        let product = |(grid, block): ([u32; 3], [u32; 3])| {
            std::array::from_fn(|axis| u64::from(grid[axis]) * u64::from(block[axis]))
        };
        self.global_size = grid.zip(block).map(product);
    }

    /// For a grid that is given in work-items, whose last block may be a partial one.
    pub(crate) fn set_work_items(&mut self, items: [u32; 3], block: [u32; 3]) {
        let blocks = |axis: usize| items[axis].div_ceil(block[axis].max(1));
        (self.grid, self.block) = (Some(std::array::from_fn(blocks)), Some(block));
        self.global_size = Some(items.map(u64::from));
    }
}

/// An address or an opaque handle in the target, shown in hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(pub u64);

impl fmt::Display for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:#x}", self.0)
    }
}

impl Serialize for Handle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// An argument or a result.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Value {
    /// It could not be read, or the call did not set it.
    #[default]
    Unknown,
    /// A signed integer.
    Signed(i64),
    /// An unsigned integer.
    Unsigned(u64),
    /// A floating-point number.
    Float(f32),
    /// An address, a handle, or the digest of an id.
    Handle(Handle),
    /// A string from the target, or the name of an enum's value.
    Text(Arc<str>),
    /// An array, or the three sizes of a grid or block.
    List(Vec<Value>),
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown => formatter.write_str("?"),
            Self::Signed(number) => number.fmt(formatter),
            Self::Unsigned(number) => number.fmt(formatter),
            Self::Float(number) => number.fmt(formatter),
            Self::Handle(handle) => handle.fmt(formatter),
            Self::Text(text) => formatter.write_str(text),
            Self::List(values) => {
                let values: Vec<_> = values.iter().map(Self::to_string).collect();
                write!(formatter, "[{}]", values.join(", "))
            }
        }
    }
}

/// Declares an enum that has the same names in rows and in outputs.
macro_rules! vocabulary {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $variant:ident = $text:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        #[non_exhaustive]
        pub enum $name { $(#[doc = $text] $(#[$note])* #[serde(rename = $text)] $variant),* }

        impl $name {
            pub(crate) fn from_name(name: &str) -> Option<Self> {
                match name { $($text => Some(Self::$variant),)* _ => None }
            }

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.pad(self.name())
            }
        }
    };
}

vocabulary! {
    /// What sort of memory a block is. `Reserved` is address space only. `Pool` is from HSA,
    /// whose handles do not say where it lies.
    MemoryKind {
        #[default] Device = "device", Host = "host", Managed = "managed",
        Reserved = "reserved", Imported = "imported", Pool = "pool",
    }
}

vocabulary! {
    /// Which way a copy goes.
    Direction {
        HostToDevice = "host_to_device", DeviceToHost = "device_to_host",
        DeviceToDevice = "device_to_device", HostToHost = "host_to_host",
        #[default] Unknown = "unknown",
    }
}

impl Direction {
    pub(crate) fn between(from_device: Option<bool>, to_device: Option<bool>) -> Self {
        match from_device.zip(to_device) {
            Some((false, true)) => Self::HostToDevice,
            Some((true, false)) => Self::DeviceToHost,
            Some((true, true)) => Self::DeviceToDevice,
            Some((false, false)) => Self::HostToHost,
            None => Self::Unknown,
        }
    }
}
