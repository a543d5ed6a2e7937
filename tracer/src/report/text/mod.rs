//! Results as text for a terminal.

pub mod diff;
mod histogram;
pub mod lines;
pub mod memory;
pub mod screen;
pub mod stuck;
pub mod table;
