//! Unwinding native stacks and reading Python's, in another process.

mod debug_file;
mod dwarf;
mod metered_reader;
pub mod native;
pub mod python;
mod signed_returns;
mod symbolizer;
