//! The one type for a distribution of durations.
