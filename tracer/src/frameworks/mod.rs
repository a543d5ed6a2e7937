//! What the tracer knows of the frameworks above the runtimes, one folder each.

pub mod pytorch;
