//! NVIDIA: the CUDA driver and runtime, NCCL, and the records that pass through CUPTI.

mod collectives;
mod cuda;
mod host;
mod profiler;
mod support;
