//! The budget, the daemon, and what is deployed with it.

mod budget;
mod host;
mod support;
