//! Puts probes into processes and takes them out.
//!
//! Reading a library can take seconds, and the budget must switch probes within milliseconds. So
//! the work is split between three locks, which are always taken in this order:
//!
//! 1. The [`inspector::Inspector`]'s. Files are parsed and code is analysed under it, and the
//!    budget never takes it.
//! 2. The [`state::ProbeState`]'s. What an inspection found is linked and entered in the BPF maps
//!    under it. Nothing is parsed there.
//! 3. That of one process's sampled sites, under which a window opens and shuts.

mod attacher;
mod budget;
pub mod cost;
mod explain;
pub mod host;
mod inspector;
mod link;
mod link_reaper;
mod maps;
mod outbox;
mod policy;
mod probed_file;
mod python;
mod slot_table;
mod state;
mod tables;
mod traced;
mod tracefs;

pub use attacher::{AttachReason, Attacher, Extent};
pub use budget::BudgetController;
pub use budget::sampled_sites::Sample;
pub use link::Linker;
pub use maps::BpfMaps;
pub use outbox::{Inbox, Message, Outbox, mailbox};
pub use policy::{Policy, StackPolicy};
pub use tables::FreedSlots;
