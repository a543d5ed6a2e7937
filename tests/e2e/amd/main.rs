//! AMD: HSA, HIP, RCCL and ROCTx from outside, and the helper that gives device times.

mod host;
mod portable;
mod support;
