//! What a vendor's folder tells the rest of the tracer.

use npu_trace_common::QueueLayout;

use super::Element;
use super::enums::EnumType;
use super::profiler::Profiler;
use super::results::ErrorTable;

pub struct Vendor {
    /// As the summary shows it.
    pub name: &'static str,
    /// The text of each file of rows. docs/catalog.md has the grammar.
    pub rows: &'static [&'static str],
    /// The domains whose presence in a process shows that it uses this vendor's devices.
    pub domains: &'static [&'static str],
    pub errors: &'static [ErrorTable],
    pub enums: &'static [EnumType],
    pub elements: &'static [Element],
    pub operators: Option<Operators>,
    pub profiler: Option<&'static Profiler>,
    /// The queue that a `doorbell` row announces packets in.
    pub queue: Option<QueueLayout>,
    /// The device file, without its number.
    pub device_file: &'static str,
    /// Lists the physical devices that a process may see, in its own order.
    pub visible_devices_variable: &'static str,
}

/// A family of functions too large for rows, which is recognised by its names: a function with the
/// prefix is an operator if its file also defines its first phase, the same name with the suffix.
pub struct Operators {
    pub prefix: &'static str,
    pub first_phase_suffix: &'static str,
    pub domain: &'static str,
    /// The name of their error table.
    pub result: &'static str,
    /// The row of each phase, from its arguments to its kind and flags.
    pub first_phase_row: &'static str,
    pub row: &'static str,
}
