//! The whole path, from a command line to a summary, over the stand-in ACL runtime.

mod calls;
mod errors;
mod following;
mod full;
mod host;
mod keeping;
mod memory;
mod options;
mod recording;
mod released;
mod screen;
mod sites;
mod snapshots;
mod support;
