//! The exports, read by the tools that they are for, and the merging of recordings.

mod commands;
mod folded;
mod full;
mod host;
mod outputs;
mod support;
mod windows;
