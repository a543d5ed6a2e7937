//! The tests that need the tools which `scripts/setup` installs.

mod hosts;
mod kineto;
mod perfetto;
mod sqlite;
mod tools;
