//! An error that knows its remedy.

/// Reads "cause; remedy". Those who show the two apart get it back with `downcast_ref`.
#[derive(Debug, thiserror::Error)]
#[error("{cause}; {remedy}")]
pub struct Problem {
    pub cause: String,
    pub remedy: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }
}
