//! Tests on AMD's real runtimes, over the stand-in thunk.

mod csv;
mod helper;
mod hip;
mod hsa;
mod registers;
mod rig;
mod rows;
