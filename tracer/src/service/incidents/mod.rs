//! Recordings of what a process did just before something went wrong.

mod folder;
mod history;

pub use folder::Folder;
pub use history::History;
