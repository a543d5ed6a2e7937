//! Always-on tracing: the stream of a trace, turned into metrics and incident recordings.
//!
//! The thread that runs the session owns the [`MetricsCollector`], and once a second publishes a
//! snapshot of it. A second thread runs a tokio runtime for the server, the pushes and the signals.
//! It sees only what was published, so neither thread ever waits for the other.

mod collector;
mod daemon;
mod http;
mod incidents;
mod labels;
mod network;
mod otlp;

use std::sync::Arc;
use std::time::Instant;

pub use collector::{CollectorConfig, MetricsCollector};
pub use daemon::{Service, Tracer};
pub use incidents::Folder;
pub use otlp::{Endpoint, PushConfig};

use crate::report::metrics::Snapshot;

/// What the tracing thread last gave the network thread.
#[derive(Clone)]
struct Published {
    snapshot: Arc<Snapshot>,
    /// It ages only if tracing has stalled.
    at: Instant,
    push: Option<PushConfig>,
    host: Arc<str>,
}
