//! What a trace consists of, as users and the exports see it.
//!
//! Times are nanoseconds on the traced host's `CLOCK_MONOTONIC`. What is not known is `None`.

pub(crate) mod fields;

use std::fmt;
use std::sync::Arc;

use fields::{Fields, Member, Visitor};
use serde::{Serialize, Serializer};

use super::counters::{Reading, by_name};
use super::frames::Stacks;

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

/// Declares structs whose fields reach every export, and to which later versions may add some.
///
/// Each gets `Serialize`, which is for the library's users, and [`Fields`], which is faster.
macro_rules! payloads {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[$field_attribute:meta])*
            $field_visibility:vis $field:ident $(as $exported:literal)?: $type:ty,
        )*}
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, Serialize)]
        #[non_exhaustive]
        $visibility struct $name {$(
            $(#[$field_attribute])*
            $(#[serde(rename = $exported)])?
            $field_visibility $field: $type,
        )*}

        impl Fields for $name {
            #[inline]
            fn visit<'a>(&'a self, visitor: &mut impl Visitor<'a>) {
                $(self.$field.visit_as([$($exported,)? stringify!($field)][0], visitor);)*
            }
        }
    )*};
}

payloads! {
    /// A call to a traced function.
    pub struct Call {
        /// The function's name.
        pub name: Arc<str>,
        /// The runtime or library that the function belongs to, such as `acl` or `cuda`.
        pub domain: Arc<str>,
        /// The correlation id of the traced call inside which this one was made.
        pub parent_id: Option<u64>,
        /// For an operator, the correlation id of its first phase, if that was traced.
        pub prepared_by: Option<u64>,
        /// When the function was entered.
        pub start_ns: u64,
        /// When it returned, or `None` if its return was not seen.
        pub end_ns: Option<u64>,
        /// What it returned.
        pub result: Value,
        /// The name of the error, if the result is one.
        pub error: Option<Arc<str>>,
        /// The arguments in order, under the names that `npu-trace list` gives them.
        #[serde(serialize_with = "as_object")]
        pub args: Vec<(Arc<str>, Value)>,
        /// The device that the call was for, as the process numbers it.
        pub device: Option<u32>,
        /// The stream that it was given.
        pub stream: Option<Handle>,
        /// Whether that stream was being captured into a graph, so that nothing ran.
        pub captured: bool,
        /// The native and Python stacks, where they were recorded.
        #[serde(flatten)]
        pub stacks: Option<Arc<Stacks>>,
    }

    /// An allocation or a free that succeeded.
    pub struct Memory {
        /// `"allocate"` or `"free"`.
        pub operation: &'static str,
        /// What sort of memory the block is.
        pub kind: MemoryKind,
        /// The block's address, or the handle of physical memory.
        pub address: Option<Handle>,
        /// The block's size. A free has none if the allocation was not seen.
        pub bytes: Option<u64>,
        /// The device that holds the block. Host memory has none.
        pub device: Option<u32>,
        /// The stream, for a call that is ordered on one.
        pub stream: Option<Handle>,
        /// When an allocation returned, or when a free was entered.
        pub time_ns: u64,
    }

    /// Where and when work on a stream was asked for, and when the device did it.
    pub struct Execution {
        /// The device, as the process numbers it.
        pub device: Option<u32>,
        /// The stream that the work was put on.
        pub stream: Option<Handle>,
        /// When the host's call was entered.
        pub start_ns: Option<u64>,
        /// When the host's call returned.
        pub end_ns: Option<u64>,
        /// When the device began. Only a profiler in the process or the HSA helper can tell.
        pub device_start_ns: Option<u64>,
        /// When the device finished.
        pub device_end_ns: Option<u64>,
        /// The id of the profiler's record that gave the device's times.
        pub profiler_correlation_id: Option<u64>,
        /// How that record was matched to the call: `"exact"`, or `"inferred"` from order and shape.
        pub join: Option<&'static str>,
    }

    /// A copy that was not captured into a graph.
    pub struct Memcpy {
        /// How much was copied.
        pub bytes: Option<u64>,
        /// From where to where.
        pub direction: Direction,
        /// Whether the call may return before the copy is done.
        pub asynchronous as "async": bool,
        /// Where and when it ran.
        #[serde(flatten)]
        pub execution: Execution,
    }

    /// A fill that was not captured into a graph.
    pub struct Memset {
        /// How much was filled.
        pub bytes: Option<u64>,
        /// What it was filled with.
        pub value: Value,
        /// Whether the call may return before the fill is done.
        pub asynchronous as "async": bool,
        /// Where and when it ran.
        #[serde(flatten)]
        pub execution: Execution,
    }

    /// One execution of a kernel or operator.
    pub struct Kernel {
        /// Its demangled name, or its address and caller where no name is known.
        pub name: Arc<str>,
        /// The size of the grid, in blocks.
        pub grid: Option<[u32; 3]>,
        /// The size of a block, in work-items.
        pub block: Option<[u32; 3]>,
        /// The size of the grid, in work-items.
        pub global_size: Option<[u64; 3]>,
        /// The shared memory that the launch asked for, for each block.
        pub shared_bytes: Option<u64>,
        /// Where and when it ran.
        #[serde(flatten)]
        pub execution: Execution,
        /// On AMD, what its dispatch packet says.
        #[serde(flatten)]
        pub dispatch: Option<Box<Dispatch>>,
    }

    /// What an AMD kernel's dispatch packet and descriptor add. Registers are those allocated.
    pub struct Dispatch {
        /// The id of the HSA queue.
        pub queue: u64,
        /// The packet's place among all that were written to the queue.
        pub queue_index: u64,
        /// The address of the kernel's descriptor.
        pub kernel_object: Option<Handle>,
        /// The private memory of each work-item.
        pub scratch_bytes: u32,
        /// Vector registers.
        pub arch_vgprs: Option<u32>,
        /// Accumulation registers.
        pub agprs: Option<u32>,
        /// Scalar registers.
        pub sgprs: Option<u32>,
        /// The number of work-items in a wavefront.
        pub wave_size: Option<u32>,
        /// The chip that the kernel was compiled for, such as `gfx942`.
        pub target: Option<Arc<str>>,
        #[serde(serialize_with = "by_name", skip_serializing_if = "Vec::is_empty")]
        pub(crate) counters: Vec<Reading>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(crate) thread_trace: Option<ThreadTrace>,
    }

    /// The files that the HSA helper wrote for a dispatch.
    #[derive(Copy)]
    pub(crate) struct ThreadTrace {
        /// The last number in their names.
        pub dispatch: u64,
        pub files: u64,
        pub bytes: u64,
        pub buffer_full: bool,
    }

    /// A collective, send or receive that was enqueued.
    pub struct Collective {
        /// The name of the function that enqueued it.
        pub name: Arc<str>,
        /// The communicator's handle in this process.
        pub communicator: Option<Handle>,
        /// An id of the communicator that is the same on every rank.
        pub communicator_id: Option<Handle>,
        /// The caller's rank.
        pub rank: Option<u32>,
        /// Its place among the communicator's collectives.
        pub sequence: Option<u64>,
        /// Since when `sequence` counts: `"init"`, `"attach"` or `"sampled"`. Only with `"init"`
        /// can ranks be compared.
        pub sequence_from: Option<&'static str>,
        /// The number of elements passed, times their width.
        pub bytes: Option<u64>,
        /// The number of elements passed.
        pub count: Option<u64>,
        /// The elements' type, as the library names it.
        pub data_type: Option<&'static str>,
        /// The other rank of a send or receive.
        pub peer: Option<u32>,
        /// The root rank, for a collective that has one.
        pub root: Option<u32>,
        /// Where and when it ran.
        #[serde(flatten)]
        pub execution: Execution,
    }

    /// A mark, whose two times are equal, or a range.
    pub struct Marker {
        /// The text that the program gave it.
        pub text: Option<Arc<str>>,
        /// When it began.
        pub start_ns: u64,
        /// When it ended, or `None` if the range was never seen to end.
        pub end_ns: Option<u64>,
    }

    /// A record of CUPTI or MSPTI.
    pub struct ProfilerRecord {
        /// The profiler's name.
        pub profiler: &'static str,
        /// The kind of activity that the record describes.
        pub kind: &'static str,
        /// Its start, moved to the clock of all other records.
        pub start_ns: Option<u64>,
        /// Its end, on the same clock.
        pub end_ns: Option<u64>,
        /// Its fields as the profiler wrote them.
        #[serde(serialize_with = "as_object")]
        pub fields: Vec<(&'static str, Value)>,
    }
}

fn as_object<S: Serializer>(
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
        self.grid = grid;
        self.block = block;
        let product = |(grid, block): ([u32; 3], [u32; 3])| {
            std::array::from_fn(|axis| u64::from(grid[axis]) * u64::from(block[axis]))
        };
        self.global_size = grid.zip(block).map(product);
    }

    /// For a grid that is given in work-items, whose last block may be a partial one.
    pub(crate) fn set_work_items(&mut self, items: [u32; 3], block: [u32; 3]) {
        let blocks = |axis: usize| items[axis].div_ceil(block[axis].max(1));
        self.grid = Some(std::array::from_fn(blocks));
        self.block = Some(block);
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
                formatter.write_str("[")?;
                for (index, value) in values.iter().enumerate() {
                    let separator = if index == 0 { "" } else { ", " };
                    write!(formatter, "{separator}{value}")?;
                }
                formatter.write_str("]")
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
            #[inline]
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
