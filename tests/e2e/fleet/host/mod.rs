mod config;
mod deploy;
mod incidents;
mod metrics;
mod otlp;
mod prometheus;
