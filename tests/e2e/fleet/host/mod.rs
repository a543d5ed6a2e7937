mod config;
mod deploy;
mod http;
mod incidents;
mod metrics;
mod otlp;
mod prometheus;
