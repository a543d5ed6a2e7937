//! Tells the probes where a process's CPython keeps its frames.

use std::sync::LazyLock;

use npu_trace_common::stacks::PythonLayout;

use crate::inspect::AddressSpace;
use crate::inspect::stacks::python::Interpreter;
use crate::linux::btf::Btf;

/// Read only once a Python process is met.
static THREAD_POINTER: LazyLock<Option<u32>> =
    LazyLock::new(|| Btf::load().ok()?.member_offset("task_struct", "clear_child_tid"));

/// `Ok(None)` for a process without CPython, and the reason if its frames cannot be read.
pub fn layout(space: &AddressSpace) -> Result<Option<PythonLayout>, String> {
    let Some(found) = Interpreter::find(space) else { return Ok(None) };
    let interpreter =
        found.map_err(|what| format!("its Python is {what}, and only 3.10 to 3.13 are known"))?;
    let task_thread_pointer =
        THREAD_POINTER.ok_or("the kernel has no BTF, by which Python's threads are found")?;
    Ok(Some(PythonLayout { task_thread_pointer, ..interpreter.layout }))
}
