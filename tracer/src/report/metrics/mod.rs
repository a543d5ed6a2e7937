//! The metrics of a host.
//!
//! One thread adds to a [`Registry`], and from time to time takes a [`Snapshot`] of it. A snapshot
//! never changes, so any thread can encode it without a lock.

mod buckets;
mod families;
pub mod prometheus;
mod registry;
mod snapshot;

use std::sync::Arc;

use buckets::Buckets;
pub use buckets::bounds_in_seconds;
pub use families::{Family, Type};
pub use registry::Registry;
pub use snapshot::{Series, Snapshot};

use crate::base::text::printable;

const MAX_LABEL_CHARS: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label {
    pub name: &'static str,
    pub value: Arc<str>,
}

pub type Labels = Vec<Label>;

/// A job chooses many of the values, so they are cut short and their control characters escaped.
pub fn label(name: &'static str, value: impl ToString) -> Label {
    let shortened: String = value.to_string().chars().take(MAX_LABEL_CHARS).collect();
    Label { name, value: printable(&shortened).into() }
}
