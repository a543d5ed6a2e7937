//! Unwinding native stacks and reading Python's, in another process.

pub mod native;
pub mod python;
mod signed_returns;
