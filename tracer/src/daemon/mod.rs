//! Always-on tracing: the stream of a trace, turned into metrics and incident recordings.

pub mod http;
pub mod incidents;
mod labels;
pub mod metrics;
pub mod otlp;
mod watcher;

pub use watcher::{Watcher, Watching};
