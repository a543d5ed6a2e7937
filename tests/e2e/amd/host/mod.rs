//! Tests on AMD's real runtimes, over the stand-in thunk.

mod counters;
mod csv;
mod hazards;
mod helper;
mod hip;
mod hsa;
mod measuring;
mod registers;
mod returns;
mod rig;
mod rows;
mod thread_trace;
mod unmeasured;
