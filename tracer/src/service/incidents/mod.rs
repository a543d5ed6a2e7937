//! Recordings of what a process did just before something went wrong.

mod folder;
mod history;
mod triggers;

pub use folder::Folder;
pub use history::History;
pub use triggers::{Reason, Triggers};
