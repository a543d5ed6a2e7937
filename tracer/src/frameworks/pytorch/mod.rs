//! PyTorch, and torch_npu.

use crate::model::frames::Frame;

/// Whether a direct caller is a framework's caching allocator, which hides who holds its memory.
pub fn is_pool_allocator(caller: &Frame) -> bool {
    let libraries = ["libtorch_npu.", "libc10_cuda.", "libc10_hip."];
    caller
        .library
        .as_ref()
        .is_some_and(|name| libraries.iter().any(|start| name.starts_with(start)))
        || caller.function.as_ref().is_some_and(|name| name.contains("CachingAllocator"))
}
