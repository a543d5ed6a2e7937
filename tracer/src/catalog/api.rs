//! One traced function, as its row describes it.

use std::sync::Arc;

use npu_trace_common::Plan;

use super::enums::EnumType;
use super::profiler::Profiler;
use super::results::ResultType;
use crate::model::record::{Direction, MemoryKind, Value};

/// Declares an enum whose variants are written by name in rows.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
        pub enum $name { $($variant),* }

        impl $name {
            #[allow(dead_code, reason = "not every vocabulary is printed")]
            pub const NAMES: &[&str] = &[$($text),*];

            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($text => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

named! {
    /// What a successful call does.
    Kind {
        Call = "call", Sync = "sync",
        Allocate = "allocate", Free = "free", Map = "map", Unmap = "unmap", Export = "export",
        Copy = "copy", Memset = "memset",
        Launch = "launch", Name = "name", Prepare = "prepare", Operator = "operator",
        SetDevice = "set_device", CreateContext = "create_context", SetContext = "set_context",
        PushContext = "push_context", PopContext = "pop_context",
        Create = "create", Destroy = "destroy",
        RecordEvent = "record_event", WaitEvent = "wait_event",
        BeginCapture = "begin_capture", EndCapture = "end_capture", Replay = "replay",
        Collective = "collective", Join = "join", Query = "query", Leave = "leave",
        Mark = "mark", RangeStart = "range_start", RangeEnd = "range_end",
        Heap = "heap", Profiler = "profiler", Records = "records",
        Doorbell = "doorbell", Code = "code", Report = "report",
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Whether a call of this kind already stands for what a call of kind `inner` does inside it,
    /// as a runtime's call does for the driver's.
    pub fn covers(self, inner: Self) -> bool {
        use Kind::*;
        match (self, inner) {
            (Launch | Operator | Replay, Launch | Operator)
            | (EndCapture, Create)
            | (Copy, Sync) => true,
            (Allocate | Free, Allocate | Free | Map | Unmap) => true,
            (_, Name | SetDevice | CreateContext | SetContext | Heap | Query | Doorbell) => false,
            _ => self == inner,
        }
    }

    /// Whether the call changes which memory is live.
    pub fn changes_memory(self) -> bool {
        matches!(self, Self::Allocate | Self::Free | Self::Map | Self::Unmap)
    }

    /// Whether the call is a collective, or changes a communicator.
    pub fn uses_communicator(self) -> bool {
        matches!(self, Self::Collective | Self::Join | Self::Leave)
    }

    /// Whether the call gives the device work to do.
    pub fn enqueues_work(self) -> bool {
        use Kind::*;
        matches!(self, Launch | Operator | Copy | Memset | Collective | Replay | Doorbell)
    }

    /// Whether a graph capture on the call's stream would take the call, so that nothing runs.
    pub fn is_stream_ordered(self) -> bool {
        self.enqueues_work() || matches!(self, Self::Allocate | Self::Free)
    }
}

named! {
    /// The argument names that mean something to an analysis.
    Role {
        Address = "address", Handle = "handle", Key = "key", Shareable = "shareable",
        Bytes = "bytes", Pitch = "pitch", Width = "width", Height = "height", Depth = "depth",
        Sizes = "sizes", Attributes = "attributes", AttributeStarts = "attribute_starts",
        Dst = "dst", Src = "src", DstType = "dst_type", SrcType = "src_type",
        Direction = "direction", Value = "value", Location = "location",
        Device = "device", Context = "context", Stream = "stream", Event = "event",
        Graph = "graph", Source = "source",
        Function = "function", Name = "name", Executor = "executor",
        Grid = "grid", GridX = "grid_x", GridY = "grid_y", GridZ = "grid_z",
        Block = "block", BlockX = "block_x", BlockY = "block_y", BlockZ = "block_z",
        SharedBytes = "shared_bytes",
        Count = "count", Counts = "counts", Items = "items", Type = "type",
        Peer = "peer", Root = "root", Communicator = "communicator",
        Ranks = "ranks", Rank = "rank", Id = "id", Parent = "parent", Color = "color",
        Text = "text", Range = "range", Entity = "entity", Slice = "slice",
        Kind = "kind", Dropped = "dropped", Record = "record",
    }
}

named! {
    /// The object that a call makes or destroys.
    Resource { Stream = "stream", Event = "event", Graph = "graph", Queue = "queue" }
}

impl Resource {
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

named! {
    /// What a call does, where its kind covers a whole protocol.
    Step {
        // A symmetric heap.
        Init = "init", Create = "create", Reserve = "reserve", Allocate = "allocate",
        Register = "register", Export = "export", Import = "import",
        RemoveImported = "remove_imported", SetContext = "set_context", Map = "map",
        Unmap = "unmap", Free = "free", Unreserve = "unreserve", Destroy = "destroy",
        Finalize = "finalize",
        // A profiler.
        Subscribe = "subscribe", Unsubscribe = "unsubscribe", Enable = "enable",
        Disable = "disable", Dropped = "dropped", Clock = "clock",
        // A device's code.
        Load = "load", Unload = "unload",
        // Ranges that are pushed and popped.
        Nested = "nested",
        // The reports of the HSA helper.
        State = "state", Dispatch = "dispatch", Copy = "copy", Done = "done", Counter = "counter",
        ThreadTrace = "thread_trace", Notice = "notice",
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Type {
    U8,
    U16,
    I32,
    U32,
    U64,
    F32,
    Pointer,
    Enum(&'static EnumType),
    Dim3,
    Text,
    /// Bytes that are shown only as a digest.
    Id,
    Array(&'static Element),
}

/// The type of an array's elements.
#[derive(Debug)]
pub struct Element {
    /// What rows call the type.
    pub spelling: &'static str,
    pub bytes: usize,
    pub decode: fn(&[u8]) -> Option<Value>,
}

/// Where an argument's value is in the events.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Source {
    Words { first: usize, count: usize },
    Output(usize),
    Blob { index: usize, offset: usize },
}

#[derive(Debug)]
pub struct Argument {
    pub name: Arc<str>,
    /// The type as the row spells it.
    pub spelling: String,
    pub value_type: Type,
    pub source: Source,
    /// It would let another process join or read the job, so only its digest is kept.
    pub is_secret: bool,
}

#[derive(Debug)]
pub struct Api {
    pub name: Arc<str>,
    pub domain: Arc<str>,
    /// The whole description, which is what a recording stores.
    pub row: Arc<str>,
    pub kind: Kind,
    pub result: ResultType,
    pub arguments: Vec<Argument>,
    /// For each role, the index of its argument.
    pub roles: [u8; Role::NAMES.len()],
    pub plan: Plan,
    /// The first word that comes from the stack.
    pub register_words: usize,
    pub memory: Option<MemoryKind>,
    pub direction: Option<Direction>,
    pub resource: Option<Resource>,
    pub step: Option<Step>,
    /// A symbol that the file must define too, where the name alone is ambiguous.
    pub requires_symbol: Option<String>,
    /// The domain of a runtime whose own use of this API is not the program's.
    pub parent_runtime: Option<String>,
    /// The profiler that the API belongs to.
    pub profiler: Option<&'static Profiler>,
    pub element_bytes: u64,
    pub asynchronous: bool,
    pub hot: bool,
    /// It asks whether work is done, as a loop that waits for the work would.
    pub polls: bool,
    pub loads_tools: bool,
    pub has_secrets: bool,
    pub host_stub: bool,
    /// It submits work by ringing a doorbell, where the work is seen a second time.
    pub rings_doorbell: bool,
    pub work_items: bool,
    pub not_current: bool,
    pub per_thread_stream: bool,
}

impl Api {
    pub fn argument(&self, role: Role) -> Option<&Argument> {
        self.arguments.get(usize::from(self.roles[role as usize]))
    }

    /// Whether the caller waits for the device.
    pub fn waits(&self) -> bool {
        self.kind == Kind::Sync || (self.kind == Kind::Copy && !self.asynchronous)
    }

    /// Whether a call of it means just what a call of `other` does.
    pub fn is_alias_of(&self, other: &Self) -> bool {
        self.row[self.name.len()..] == other.row[other.name.len()..]
            && self.per_thread_stream == other.per_thread_stream
    }

    pub fn has_outputs(&self) -> bool {
        self.plan.output_bytes[0] != 0
    }

    pub fn has(&self, role: Role) -> bool {
        self.argument(role).is_some()
    }
}
