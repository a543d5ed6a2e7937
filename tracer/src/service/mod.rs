//! Always-on tracing: the stream of a trace, turned into metrics and incident recordings.

mod collector;
pub mod http;
pub mod incidents;
mod labels;
pub mod otlp;

pub use collector::{CollectorConfig, MetricsCollector};
