//! Ascend above the ACL basics: operators, HCCL, the symmetric heap, mstx and MSPTI.

mod collectives;
mod heap;
mod operators;
mod own_functions;
mod runtime;
mod support;
mod tools;
mod torch;
