//! Small tools that know nothing of tracing: units, bounded tables and safe text.

pub mod arch;
pub mod bounded;
pub mod by_slot;
pub mod bytes;
pub mod cache;
pub mod clock;
pub mod digest;
pub mod problem;
pub mod secrets;
pub mod sync;
pub mod text;
pub mod units;
